"""The board's code, from the wheel, with only the packages that PYNQ 3 and the bundle have."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image

from unhaze import Dehazer
from unhaze_boards.bundle import write_bundle
from unhaze_hw import verilog

ON_THE_BOARD = """
import runpy, sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

# The fabric's Verilog comes ready made, since a board has no Amaranth.
stand_in, design, interrupt = sys.argv[1:]
sys.modules["unhaze_hw.verilog"] = SimpleNamespace(accelerator=lambda core: Path(design))
sys.modules["unhaze_hw.top"] = SimpleNamespace(NAME="unhaze")

from unhaze import Dehazer, Session
from unhaze_boards import load_board, notebook, pynq_device, self_test
from unhaze_boards.hdmi import PassThrough
from unhaze_boards.video_modes import Scan, VideoMode
from unhaze_cli.main import main

zynq = runpy.run_path(stand_in)["Zynq"](load_board("pynq-z2"), interrupt)
sys.modules["pynq"] = pynq_device.time = pynq_device.select = zynq
frames = np.load("frames.npy")
with Dehazer("realtime", "pynq") as dehazer:
    assert main(["run", "hazy.png", "-o", "clear.png", "--backend", "pynq"]) == 0
    assert main(["run", "hazy.png", "-o", "clear.jpg"]) == 0
    assert notebook.side_by_side(frames[0], np.asarray(dehazer(Image.open("hazy.png")))).width == 80
    np.save("video.npy", list(dehazer.stream(frames)))
    with Session("realtime", "pynq") as session:
        assert session.run(frames[0])
with Dehazer(self_test.grid_network(), "pynq") as dehazer:
    zynq.fabric.plug(VideoMode("small", 0, 74.25, Scan(40, 8, 8, 300), Scan(32, 2, 2, 12)), frames)
    with PassThrough(dehazer.backend) as link:
        assert any(status.showing for _, status in zip(range(4), link.watch()))
"""


def test_pictures_video_and_hdmi(z2, noise, board_python, tmp_path):
    here, site, bundle = Path(__file__).parent, tmp_path / "site", tmp_path / "bundle"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, here.parents[1]], check=True
    )
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    for name in ("unhaze.bit", "unhaze.hwh"):
        (tmp_path / name).write_text(name)
    write_bundle(bundle, z2, "core", tmp_path, [], video="hdmi")
    np.save(bundle / "frames.npy", frames := noise(2, 32, 40))
    Image.fromarray(frames[0]).save(bundle / "hazy.png")
    os.mkfifo(interrupt := tmp_path / "uio0")

    command = [
        board_python,
        "-s",
        "-c",
        ON_THE_BOARD,
        here / "pynq_stand_in.py",
        verilog.accelerator(z2.core),
        interrupt,
    ]
    subprocess.run(command, cwd=bundle, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    dehazer = Dehazer("realtime")
    assert np.array_equal(Image.open(bundle / "clear.png"), dehazer(frames[0]))
    assert np.array_equal(np.load(bundle / "video.npy"), list(dehazer.stream(frames)))
