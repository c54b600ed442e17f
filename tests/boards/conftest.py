"""A stand-in for PYNQ, with the RTL for a fabric, and small networks to run on it."""

import os
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from unhaze.graph import Graph, Input, Linear, Term, Window
from unhaze_boards import load_board, pynq_device
from unhaze_boards.bundle import BITSTREAM, CORE_ADDRESSES, HANDOFF, WINDOW_BYTES, write_bundle
from unhaze_boards.device import Raster
from unhaze_sim.board import SimulatedBoard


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


class CachedBuffer(np.ndarray):
    """The processor's side of a cache that writes back and refills only when it is told to."""

    shared = False

    def flush(self):
        self.zynq.note("buffer.PynqBuffer.flush", self)
        self.dram.bytes[:], self.shared = self, True

    def invalidate(self):
        self.zynq.note("buffer.PynqBuffer.invalidate", self)
        self[:] = self.dram.bytes

    def freebuffer(self):
        self.zynq.note("buffer.PynqBuffer.freebuffer", self)
        assert not (self.shared and self.zynq.busy()), "memory was freed under the running hardware"
        self.zynq.fabric.free(self.dram)
        del self.zynq.buffers[self.device_address]


class VideoDma:
    """The registers of PG020 that a frame at a time needs. It counts a frame as that starts."""

    def __init__(self, zynq):
        self.zynq, self.words, self.armed, self.error = zynq, {0x04: 1, 0x34: 1}, set(), 0

    def read(self, offset):
        return self.words.get(offset, 0) | (self.error if offset == 0x34 else 0)

    def write(self, offset, word):
        if offset in (0x04, 0x34):
            self.words[offset] &= ~(word & 0xFFF0)
        elif offset in (0x00, 0x30) and word & 4:
            self.__init__(self.zynq)
            self.zynq.fabric.stop_video()
        elif offset in (0x00, 0x30):
            assert word == 0x1_0011, "run for one frame, parked"
            self.words[offset + 4] &= ~1
        else:
            self.words[offset] = word
        if offset in (0x50, 0xA0):
            status = 0x04 if offset == 0x50 else 0x34
            assert not self.words[status] & 1, "a halted channel does not start"
            assert offset == 0xA0 or self.armed, "the writer would miss the frame's start"
            self.words[status] |= 1 << 12
            self.armed.add(offset)
        if offset == 0x50:
            source, sink = (self.zynq.buffers[self.words[at]].dram for at in (0x5C, 0xAC))
            rasters = {Raster(*(self.words[at + 4 * n] for n in range(3))) for at in (0x50, 0xA0)}
            self.zynq.fabric.start_video(source, sink, *rasters)

    def run(self):
        if len(self.armed) == 2 and self.zynq.fabric.wait_video(500_000):
            self.armed.clear()
            self.words[0x04] |= 1
            self.words[0x34] |= 1


class Zynq:
    """`pynq`, and the clock and `select` of Linux. Time passes only while the driver sleeps."""

    def __init__(self, board, interrupt):
        self.board, self.fabric, self.video_dma = board, SimulatedBoard(board), VideoDma(self)
        self.calls, self.buffers, self.overlays = set(), {}, []
        self.contiguous_bytes, self.downloads, self.seconds = 128 << 20, 0, 0.0
        self.frozen = False  # until the next download
        self.interrupt_wired = True
        self.while_waiting = lambda: None
        self.ps, self.Clocks = SimpleNamespace(CPU_ARCH="armv7l"), SimpleNamespace(fclk0_mhz=50)
        self.uio = SimpleNamespace(get_uio_device=self.noted("uio.get_uio_device", {"fabric": interrupt}.get))
        self.allocate = self.noted("allocate", self._allocate)
        self.Overlay, self.MMIO = self.noted("Overlay", self._overlay), self.noted("MMIO", self._mmio)

    def note(self, name, *positional, **named):
        self.calls.add((name, len(positional), tuple(named)))

    def noted(self, name, function, *instance):
        def call(*positional, **named):
            self.note(name, *instance, *positional, **named)
            return function(*positional, **named)

        return call

    def busy(self):
        return self.fabric.read(0x0C) & 1 or self.video_dma.armed

    def _allocate(self, shape, dtype, cacheable):
        if shape + sum(map(len, self.buffers.values())) > self.contiguous_bytes:
            raise RuntimeError("Allocate failed: 4294967295")
        buffer = np.zeros(shape, dtype).view(CachedBuffer)
        buffer.zynq, buffer.dram = self, self.fabric.allocate(shape, writable=True)
        buffer.device_address = buffer.dram.address
        self.buffers[buffer.device_address] = buffer
        return buffer

    def _overlay(self, bitfile_name, download):
        assert isinstance(bitfile_name, str) and not download

        def load():
            assert self.Clocks.fclk0_mhz == 100 and not overlay.clock_dict
            self.downloads, self.frozen = self.downloads + 1, False
            self.fabric.reset()
            self.video_dma.__init__(self)

        overlay = SimpleNamespace(clock_dict={0: {}}, download=self.noted("Overlay.download", load, None))
        return overlay

    def _mmio(self, address, length):
        assert self.downloads, "an empty fabric would hang the bus"
        core = CORE_ADDRESSES["zynq"]
        slave = {core: self.fabric, core + WINDOW_BYTES: self.video_dma}[address]

        def write(offset, word):
            assert type(word) is int
            slave.write(offset, word)

        read = self.noted("MMIO.read", lambda offset: slave.read(offset), None)
        return SimpleNamespace(read=read, write=self.noted("MMIO.write_mm", write, None))

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds
        if self.video_dma.armed and not self.frozen:
            self.while_waiting()
            self.video_dma.run()

    def select(self, readers, writers, errors, seconds):
        (descriptor,) = readers
        assert os.read(descriptor, 8) == struct.pack("I", 1), "the interrupt is masked"
        self.while_waiting()
        if not self.frozen and self.fabric.wait(500_000) and self.interrupt_wired:
            os.write(descriptor, struct.pack("I", 7))
            return readers, [], []
        self.seconds += seconds + 1e-6
        return [], [], []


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
