"""A board under the stand-in for PYNQ, and small networks to run on it."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from unhaze.graph import Graph, Input, Linear, Term, Window
from unhaze_boards import load_board, pynq_device
from unhaze_boards.bundle import BITSTREAM, HANDOFF, write_bundle
from unhaze_hw import tools

PYNQ_3 = {"python": "3.10", "numpy": "1.21", "pillow": "9.0.1", "tomli": "2"}
Zynq = runpy.run_path(Path(__file__).with_name("pynq_stand_in.py"))["Zynq"]


@pytest.fixture(scope="session")
def board_python():
    """With only the packages that PYNQ 3 and the bundle have."""
    folder = tools.cached_build("pynq-3", [str(PYNQ_3)], lambda folder: tools.fetch(PYNQ_3, folder))
    return folder / "bin" / "python"


@pytest.fixture(scope="session")
def z2():
    return load_board("pynq-z2")


@pytest.fixture(scope="session")
def plain():
    """Three convolutions from a picture to a picture. Every weight of the middle one is 53."""
    random = np.random.default_rng(0)
    node = Input(name="frame", channels=3, low=0, high=255)
    layers = (
        ("first", random.integers(-50, 51, (9, 3, 3, 3)), 0, 9, -128),
        ("middle", np.full((9, 9, 1, 1), 53), 0, 8, -128),
        ("last", random.integers(-20, 21, (3, 9, 3, 3)), 128 << 7, 7, 0),
    )
    for name, weight, bias, shift, low in layers:
        side, channels = weight.shape[-1], len(weight)
        term = Term(node, weight, Window((side, side), before=(side // 2,) * 2, after=(side // 2,) * 2))
        scaling = {"bias": np.full(channels, bias), "shift": np.full(channels, shift), "macs": weight.size}
        node = Linear(name=name, channels=channels, low=low, high=low + 255, terms=(term,), **scaling)
    return Graph(node)


@pytest.fixture(scope="session")
def noise():
    return lambda *shape: np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


@pytest.fixture
def zynq(z2, tmp_path, monkeypatch):
    """Also leaves a bundle in the current folder."""
    folder = tmp_path / "bundle"
    for name in (BITSTREAM, HANDOFF):
        (tmp_path / name).write_text(name)
    write_bundle(folder, z2, "core", tmp_path, [])
    os.mkfifo(interrupt := tmp_path / "uio0")
    zynq = Zynq(z2, str(interrupt))
    monkeypatch.chdir(folder)
    monkeypatch.setitem(sys.modules, "pynq", zynq)
    monkeypatch.setattr(pynq_device, "time", zynq)
    monkeypatch.setattr(pynq_device, "select", zynq)
    yield zynq
    assert not zynq.buffers, "contiguous memory leaked"
    zynq.fabric.close()
