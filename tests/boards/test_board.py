from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unhaze.errors import UnhazeError
from unhaze_boards import Board, load_board
from unhaze_boards.board import FOLDER, from_table, shipped

TEXT = (FOLDER / "pynq-z2.toml").read_text()


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    path = tmp_path_factory.mktemp("boards") / "my board.toml"

    def load(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return load_board(path)

    return load


def test_limits_of_the_shipped_boards():
    limits = {name: load_board(name).limits for name in shipped()}
    assert {
        name: [limit[key] for key in ("lut", "bram36", "uram", "dsp")] for name, limit in limits.items()
    } == {
        "kv260": [87_840, 129, 57, 1185],
        "pynq-z2": [39_900, 126, 0, 209],
        "ultra96": [52_920, 194, 0, 342],
    }


@pytest.mark.parametrize("name", shipped())
def test_a_board_survives_a_manifest(name):
    assert from_table(Board, asdict(load_board(name))) == load_board(name)


def test_a_copy_saved_on_windows_is_a_new_board(edited, z2):
    assert edited(TEXT.replace("\n", "\r\n"), "utf-8-sig") == replace(z2, name="my board")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "version 2.*upgrade"),
        ("version = 1", "", "must begin with its format's version"),
        ("version = 1", "version = 1\nname = '../x'", "named after its file"),
        ("clock_mhz = 150", "clock_mhz = '150'", "'clock_mhz' must be a positive number, not '150'"),
        ("clock_mhz = 150", "clock_mhz = nan", "'clock_mhz' must be a positive number"),
        ("clock_mhz = 150", "clock_mhz = 150_000_000", "'clock_mhz' must be at most"),
        ("clock_mhz = 150", "clock_mhz = ", "line 3"),
        ("latency = 40", "latency = 4.5", "'memory.latency' must be a positive whole number"),
        ("latency = 40", "latency = true", "'memory.latency' must be a positive whole number"),
        ("latency = 40", "latancy = 40", "'memory.latancy' is unknown.*latency"),
        ("latency = 40", "", "'memory.latency' is missing"),
        ("bytes_per_cycle = 10", "bytes_per_cycle = 0", "must be a positive"),
        ('family = "zynq"', 'family = "artix"', "'zynq' or 'zynq-ultrascale'"),
        ("bus_bytes = 8", "bus_bytes = 12", "power of two"),
        ("bus_bytes = 8", "bus_bytes = 16", "bus_bytes must be 8"),
        ("burst_beats = 16", "burst_beats = 32", "burst_beats"),
        ("burst_beats = 16", "burst_beats = 12", "burst_beats"),
        ("ultra_ram = false", "ultra_ram = true", "capacity.uram is 0"),
        ("clock_mhz = 150", "clock_mhz = 150000", "in megahertz, and must be from 10 to 450"),
        ("clock_mhz = 150", "clock_mhz = 0.15", "in megahertz"),
        ("pipeline_pixels = 2", "pipeline_pixels = 3", "pipeline_pixels must be a power of two"),
        ("pipeline_pixels = 2", "pipeline_pixels = 8", "pipeline_pixels must be from 1 to 4"),
        ("weight_rows = 1024", "weight_rows = 8192", "weight_rows must be from 32 to 4096"),
        ("weight_rows = 1024", "weight_rows = 1", "weight_rows must be from"),
        ("scratchpad_words = 32768", "scratchpad_words = 524288", "scratchpad_words must be from"),
        ("scratchpad_words = 32768", "scratchpad_words = 4", "scratchpad_words must be from"),
        (
            "pixels = 4\nepilogue_pixels = 4\nbanks = 8",
            "pixels = 64\nepilogue_pixels = 4\nbanks = 128",
            "1 to 63",
        ),
        (
            "pixels = 4\nepilogue_pixels = 4\nbanks = 8",
            "pixels = 32\nepilogue_pixels = 1\nbanks = 64",
            "31 times",
        ),
        ("dsp = 95", "dsp = 220", "percentages"),
    ],
)
def test_a_mistake_is_named_in_one_line(edited, old, new, cause):
    assert old in TEXT
    with pytest.raises(UnhazeError, match=f"^cannot load .*my board.toml: .*{cause}[^\n]*$"):
        edited(TEXT.replace(old, new))


def test_other_files_are_refused(edited, tmp_path):
    with pytest.raises(UnhazeError, match="not UTF-8"):
        edited(TEXT, "utf-16")
    for board in ("pynq-z3", "", tmp_path):
        with pytest.raises(UnhazeError, match="one of kv260, pynq-z2, ultra96"):
            load_board(board)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from([line for line in TEXT.splitlines() if " = " in line]),
    st.sampled_from(["0", "-1", "3", "1e9", "inf", "[]", "{}", "{a = 1}", "''", "false", "1979-05-27"]),
)
def test_any_value_loads_or_is_refused(edited, line, value):
    try:
        board = edited(TEXT.replace(line, f"{line.split(' = ')[0]} = {value}"))
    except UnhazeError as error:
        assert "\n" not in str(error)
    else:
        assert board.clock_mhz > 0 and board.core.pixels > 0 and board.memory.bytes_per_cycle > 0
