"""The `pynq` back end, unchanged, on the stand-in of conftest.py."""

import gc
import json
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

from unhaze import Dehazer, Session, compiler
from unhaze.errors import UnhazeError
from unhaze.registers import OFFSETS
from unhaze_boards import self_test
from unhaze_boards.bundle import BITSTREAM, HANDOFF, MANIFEST, Compiled, write_bundle
from unhaze_boards.pynq_device import PynqDevice
from unhaze_hw import tools

GRID = self_test.grid_network()

# Run by the Python that has the real package.
CHECK_CALLS = """
import inspect, json, sys
from operator import attrgetter
import numpy, pynq
from pynq.pl_server.xrt_device import _xrt_allocate
import unhaze_boards.pynq_backend

assert numpy.__version__ < "2"
for name, count, keywords in json.load(sys.stdin):
    bound = inspect.signature(attrgetter(name)(pynq)).bind(*[None] * count, **dict.fromkeys(keywords))
    if name == "allocate":
        inspect.signature(_xrt_allocate).bind_partial(**bound.kwargs)
    else:
        assert "kwargs" not in bound.arguments, name
assert pynq.buffer.PynqBuffer((4,), "u1", device_address=64).device_address == 64
assert type(pynq.Clocks).fclk0_mhz.fset and pynq.ps.CPU_ARCH
assert {pynq.ps.ZYNQ_ARCH, pynq.ps.ZU_ARCH} == set(unhaze_boards.pynq_device.ARCHITECTURES.values())
assert "self.clock_dict" in inspect.getsource(pynq.Overlay.download)
assert "self.write = self.write_mm" in inspect.getsource(pynq.MMIO)
"""


def exact(dehazer, frames):
    """Alone and as a video."""
    golden = Dehazer(dehazer.graph)
    alone = np.array_equal(dehazer(frames[0]), golden(frames[0]))
    return alone and np.array_equal(list(dehazer.stream(frames)), list(golden.stream(frames)))


def test_models_share_one_bitstream(zynq, plain, noise):
    with Dehazer(GRID, "pynq") as grid, Dehazer(plain, "pynq") as other:
        assert (
            exact(grid, noise(3, 33, 37)) and exact(other, noise(3, 9, 11)) and exact(grid, noise(2, 7, 40))
        )
        assert other.statistics["cycles"] > 0 and other.statistics["clock_mhz"] == 150
    assert zynq.downloads == 1


def test_one_session_works_on_anothers_stream(zynq, plain, noise):
    frames = noise(3, 9, 11)
    with Session(plain, "pynq") as session, Dehazer(plain, "pynq") as dehazer:
        results = [session.run(frame)["result"] for frame in dehazer.stream(frames)]
    assert np.array_equal(results, [Session(plain).run(Dehazer(plain)(frame))["result"] for frame in frames])


def test_an_idle_program_makes_room(zynq, plain, noise):
    with Dehazer(plain, "pynq") as first, Dehazer(plain, "pynq") as second:
        first(frame := noise(64, 64))
        zynq.contiguous_bytes = sum(len(buffer.bytes) for buffer in first.backend.driver.idle[0]._allocated)
        assert np.array_equal(second(frame), first(frame))


@pytest.mark.parametrize("version", ["3.0.1", "4.0.0"])
def test_calls_fit_the_real_package(zynq, noise, board_python, version):
    with Dehazer(GRID, "pynq") as dehazer:
        assert exact(dehazer, noise(1, 32, 32))
    assert len({name for name, _, _ in zynq.calls}) == 10

    def install(folder):
        subprocess.run([board_python, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
        subprocess.run([*pip, "install", "-q", "--no-compile", *packages], check=True)

    packages = [f"pynq=={version}", "numpy<2", "pillow", "setuptools<81"]
    python = tools.cached_build("pynq", [str(board_python), *packages], install) / "bin" / "python"
    ours = ":".join(str(Path(__file__).parents[2] / folder) for folder in ("sw", "hls", "boards"))
    calls = json.dumps(list(zynq.calls))
    subprocess.run([python, "-c", CHECK_CALLS], input=calls, text=True, env={"PYTHONPATH": ours}, check=True)


def test_the_bundles_program_is_used(zynq, z2, plain, noise, monkeypatch):
    program = compiler.compile_graph(plain, (8, 12), z2)
    write_bundle(Path(), z2, "core", Path(".."), [Compiled("plain", program)])
    with Dehazer(plain, "pynq") as dehazer:
        monkeypatch.delattr(compiler, "schedule")
        assert exact(dehazer, noise(2, 8, 12))


@pytest.mark.parametrize("name", [BITSTREAM, HANDOFF])
def test_a_changed_file_never_reaches_the_fabric(zynq, plain, name):
    Path(name).write_text("another design")
    with pytest.raises(UnhazeError, match=f"{name} is missing or not the one in its manifest"):
        Dehazer(plain, "pynq")
    assert not zynq.downloads


@pytest.mark.parametrize(
    ("register", "cause"), [("id", "not unhaze's"), ("configuration", "another core.*build it again")]
)
def test_a_wrong_bitstream_is_refused(zynq, plain, noise, monkeypatch, register, cause):
    read = zynq.fabric.read
    with monkeypatch.context() as patch, pytest.raises(UnhazeError, match=cause):
        patch.setattr(zynq.fabric, "read", lambda offset: read(offset) ^ (offset == OFFSETS[register]))
        Dehazer(plain, "pynq")
    with Dehazer(plain, "pynq") as dehazer:
        assert exact(dehazer, noise(1, 8, 8))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (lambda text: text[:200], "cannot load"),
        (lambda text: "[]", "not a bundle's manifest"),
        (lambda text: text.replace('"zynq"', '"zynq-ultrascale"'), "this machine is of another kind"),
        (lambda text: text.replace('"design": "core"', '"design": "other"'), "holds the design 'other'"),
    ],
)
def test_a_wrong_manifest_is_refused(zynq, plain, change, cause):
    Path(MANIFEST).write_text(change(Path(MANIFEST).read_text()))
    with pytest.raises(UnhazeError, match=cause):
        Dehazer(plain, "pynq")
    assert not zynq.downloads


def test_off_a_board_it_says_so(zynq, plain, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(UnhazeError, match="runs on a board"):
        Dehazer(plain, "pynq")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UnhazeError, match="no bundle here; run `make bitstream`"):
        Dehazer(plain, "pynq")


def test_a_board_in_use_is_left_alone(zynq, plain, noise, tmp_path):
    with Dehazer(plain, "pynq") as first:
        with pytest.raises(UnhazeError, match="the board is in use"):
            Dehazer(plain, "pynq", board=copytree(Path(), tmp_path / "other"))
        assert exact(first, noise(1, 8, 8)) and zynq.downloads == 1


@pytest.mark.parametrize("skipped", ["flush", "invalidate"])
def test_the_self_test_sees_a_stale_cache(zynq, plain, monkeypatch, skipped):
    real = getattr(PynqDevice, skipped)
    seen = []

    def only_at_first(device, buffer):
        if buffer.address not in seen:
            seen.append(buffer.address)
            real(device, buffer)

    monkeypatch.setattr(PynqDevice, skipped, only_at_first)
    with pytest.raises(UnhazeError, match="the self-test failed"):
        Dehazer(plain, "pynq")


def test_a_missing_interrupt_is_named(zynq, plain):
    zynq.interrupt_wired = False
    with pytest.raises(UnhazeError, match="its interrupt never came"):
        Dehazer(plain, "pynq")


@pytest.mark.parametrize("frames", [0.5, 1.5, 2.5, 3.5])
def test_too_little_contiguous_memory(zynq, plain, noise, frames):
    """It runs out at each of the two slots' buffers in turn."""
    with Dehazer(plain, "pynq") as dehazer:
        video = noise(2, 160, 160)
        dehazer(video[0])
        needed = sum(len(buffer.bytes) for buffer in dehazer.backend.driver.idle[0].buffers.values())
        dehazer(noise(4, 4))
        zynq.contiguous_bytes = needed + frames * video[0].nbytes
        with pytest.raises(UnhazeError, match=r"no 76,800 bytes of contiguous memory left"):
            list(dehazer.stream(video))
        assert exact(dehazer, noise(2, 8, 8))


@pytest.mark.parametrize("video", [False, True])
def test_a_hung_core_is_reset(zynq, noise, video):
    frames = noise(2, 32, 32)
    with Dehazer(GRID, "pynq") as dehazer:
        zynq.frozen = True
        with pytest.raises(UnhazeError, match="the core hung"):
            list(dehazer.stream(frames)) if video else dehazer(frames[0])
        assert exact(dehazer, frames)


@pytest.mark.parametrize("video", [False, True])
def test_ctrl_c_in_mid_frame(zynq, noise, video):
    def interrupt():
        zynq.while_waiting = lambda: None
        zynq.fabric.wait(700)
        assert zynq.busy()
        raise KeyboardInterrupt

    frames = noise(2, 32, 32)
    with Dehazer(GRID, "pynq") as dehazer:
        zynq.while_waiting = interrupt
        with pytest.raises(KeyboardInterrupt):
            list(dehazer.stream(frames)) if video else dehazer(frames[0])
        assert not zynq.busy() and exact(dehazer, frames) and zynq.downloads == 1


def test_a_bitstream_with_no_length_registers_is_refused(zynq, plain, monkeypatch):
    read = zynq.fabric.read
    monkeypatch.setattr(
        zynq.fabric, "read", lambda offset: read(offset) if offset < OFFSETS["program_bytes"] else 0
    )
    with pytest.raises(UnhazeError, match=r"0\.2 or before.*build it again"):
        Dehazer(plain, "pynq")


@pytest.mark.parametrize("right", [True, False])
def test_a_recorded_result_is_part_of_the_self_test(zynq, z2, plain, right):
    program = compiler.compile_graph(plain, (8, 12), z2)
    recorded = self_test.record(program if right else replace(program, frame=(12, 8)))
    write_bundle(Path(), z2, "core", Path(".."), [Compiled("plain", program, recorded=recorded)])
    with nullcontext() if right else pytest.raises(UnhazeError, match="the self-test failed"):
        Dehazer(plain, "pynq").close()


def test_a_forgotten_dehazer_stops_the_hardware(zynq, noise):
    results = Dehazer(GRID, "pynq").stream(noise(4, 32, 32))
    next(results)
    assert zynq.busy()
    del results
    gc.collect()
    assert not zynq.busy() and not zynq.buffers
