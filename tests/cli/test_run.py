import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from unhaze import Dehazer, model_store, video


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_picture_comes_out_as_python_gives_it(unhaze, scene):
    result = unhaze("run", "hazy.png", "-o", "new/Clair à l'aube.PNG", "--strength", 0.5, "--json").json
    assert (result["width"], result["height"]) == (66, 49)
    assert result["seconds"] > 0
    np.testing.assert_array_equal(Image.open(result["output"]), Dehazer()(scene[0], 0.5))


def test_a_picture_goes_into_a_folder_under_its_name(unhaze):
    assert unhaze("run", "hazy.png", "-o", "out/").out.startswith("out/hazy.png: 66×49")


@pytest.mark.parametrize("output", ["hazy.png", ".", "absent/../hazy.png", "soft.png", "hard.png"])
def test_an_input_is_never_overwritten(output, unhaze):
    os.symlink("hazy.png", "soft.png")
    os.link("hazy.png", "hard.png")
    before = files()
    assert unhaze("run", "hazy.png", "-o", output).refused("would overwrite the input")
    assert unhaze("run", ".", "-o", ".").refused("would overwrite the input")
    assert files() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.png"], "no file or folder"),
        (["cut.png"], "truncated"),
        (["notes.mp4", "-o", "out.mp4"], "cannot read notes.mp4"),
        (["notes.mp4"], "cannot write a video"),
        (["hazy.png", "-o", "out.xyz"], "end its name with"),
        (["hazy.png", "-o", "cut.png/out.png"], "cannot write"),
        (["empty"], "the output must be one too"),
        (["empty", "-o", "out"], "holds no pictures"),
        (["hazy.png", "--strength", 2], "between 0 and 1"),
        (["hazy.png", "--waveform", "out.fst"], "--backend rtl"),
        (["hazy.png", "--model", "notes.mp4"], "a model's name ends with"),
        *((["hazy.png", "--model", f"cut{end}"], "damaged") for end in (".npz", ".uhz", ".onnx")),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(words, cause, unhaze):
    Path("out.png").write_text("an earlier result")
    Path("cut.png").write_bytes(Path("hazy.png").read_bytes()[:900])
    Path("notes.mp4").write_text("fog")
    Path("empty").mkdir()
    for suffix in (".npz", ".uhz", ".onnx"):
        Path("cut" + suffix).write_bytes(model_store.locate("realtime").read_bytes()[:5000])
    before = files()
    outcome = unhaze("run", "-o", "out.png", *words)
    assert outcome.refused(cause), outcome
    assert files() == before


@pytest.mark.parametrize("output", ["out.png", "out.jpg"])
def test_a_write_that_runs_out_of_room_keeps_the_earlier_file(output, unhaze):
    Path(output).write_text("an earlier result")
    before = files()
    process = subprocess.run(
        [sys.executable, "-B", "-m", "unhaze_cli", "run", "hazy.png", "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (1, f"unhaze: cannot write {output}: File too large\n")
    assert files() == before


def test_a_folder_goes_on_past_a_bad_file_and_keeps_outputs_apart(unhaze):
    Path("in").mkdir()
    for name in ("a.png", "a.JPG", "a.jpg", "a.gif", "a.gif.png"):
        Image.open("hazy.png").save(f"in/{name}")
    for name in ("0 bad.png", "._a.png", "notes.txt"):
        Path("in", name).write_text("fog")
    outcome = unhaze("run", "in", "-o", "out")
    assert outcome.status == 1
    assert [line.split(":")[1] for line in outcome.err.splitlines()] == [" cannot read in/0 bad.png"]
    assert sorted(os.listdir("out")) == ["a-2.jpg", "a.JPG", "a.gif-2.png", "a.gif.png", "a.png"]
    assert Path("out/a.gif.png").read_bytes() == Path("out/a.png").read_bytes()

    os.remove("in/0 bad.png")
    summary = unhaze("run", "in", "-o", "out", "--json").json
    assert (summary["images"], len(summary["results"]), summary["failed"]) == (5, 5, [])


def test_a_name_that_is_not_utf8_works(unhaze):
    shutil.copy("hazy.png", name := os.fsdecode(b"caf\xe9.png"))
    command = [sys.executable, "-m", "unhaze_cli", "run", name, "-o", "out/"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "utf-8"})
    assert os.listdir("out") == [name]


def test_a_video_is_dehazed_throughout(unhaze, scene):
    images = [Image.fromarray(np.roll(scene[0], step, axis=1)) for step in range(5)]
    images[0].save("in.gif", save_all=True, append_images=images[1:], duration=40)
    assert unhaze("run", "in.gif", "-o", "out.mkv", "--frames", 4, "--json").json["frames"] == 4
    means = [frame.mean() for frame in video.frames(Path("out.mkv"))]
    assert means == pytest.approx([Dehazer()(scene[0]).mean()] * 4, abs=8)
    assert max(means) < scene[0].mean() - 16


def test_the_rtl_gives_the_same_file_and_its_counts(unhaze):
    unhaze("run", "hazy.png", "-o", "cpu.png")
    result = unhaze("run", "hazy.png", "-o", "rtl.png", "--backend", "rtl", "--json").json
    assert Path("rtl.png").read_bytes() == Path("cpu.png").read_bytes()
    predicted = unhaze("report", "--size", "66x49", "--json").json
    assert (result["mismatches"], result["macs"]) == (0, predicted["macs"])
    assert result["cycles"] == pytest.approx(predicted["cycles"], rel=0.15)
    assert result["dram_bytes"] == pytest.approx(predicted["dram_bytes"], rel=0.15)
