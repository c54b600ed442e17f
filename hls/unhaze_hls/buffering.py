"""Sizes every FIFO from a schedule, with no simulation.

Each layer is a row of steps, of which some take a pixel and some give one. The source is paced
at the slowest layer's rate, and each step is timed as early as its inputs allow. Layers that
widen the data then move as late as their reader allows, so that pixels wait where they are
narrowest. A FIFO holds the most pixels that ever wait on its stream.

That schedule fits those FIFOs, and in a network of blocking streams whether it ends does not
depend on timing. So no pattern of stalls can deadlock it.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .library import kind, operator

# isort: split
from finn.transformation.fpgadataflow.insert_fifo import InsertFIFO
from qonnx.core.modelwrapper import ModelWrapper

from unhaze.program.isa import round_up

from .folding import BLOCK_RAM_DEPTH, PADDING, WINDOW, pixels

FRAMES = 2  # the second meets what the first leaves behind
SPARE_PIXELS = 2  # one on its way in, and one on its way out
LATENCY = {"MVAU": 16, "Thresholding": 20}  # at most; four cycles cover any other layer
CONVERTER, UPSAMPLE = "StreamingDataWidthConverter", "UpsampleNearestNeighbour"
ULTRA_RAM_WORDS, ULTRA_RAM_BITS = 4096, 72


@dataclass(frozen=True)
class Schedule:
    waiting: dict[str, int]  # the most pixels, by stream
    cycles: int  # from a lone frame's first pixel in to its last pixel out


@dataclass
class _Steps:
    cycles: np.ndarray
    takes: np.ndarray  # a pixel from each input
    gives: np.ndarray  # a pixel to each output
    latency: int
    starts: np.ndarray

    @property
    def given(self) -> np.ndarray:
        return (self.starts + self.cycles)[self.gives] + self.latency


def _beats(shape: Any, folded: Any) -> int:
    return prod(folded[:-1]) // pixels(shape)


def _pace(model: ModelWrapper, node: Any) -> int:
    """Cycles for each pixel that it gives. A window leaves no faster than it is used."""
    layer = operator(node)
    shape = layer.get_normal_output_shape()
    own = _beats(shape, layer.get_folded_output_shape())
    if kind(node) == WINDOW:
        reader = model.find_consumer(node.output[0])
        reader = model.find_consumer(reader.output[0]) if kind(reader) == CONVERTER else reader
        return max(own, _pace(model, reader))
    if kind(node) == "MVAU":
        return layer.get_exp_cycles() // pixels(shape)
    return max(own, _beats(layer.get_normal_input_shape(), layer.get_folded_input_shape()))


def _steps(model: ModelWrapper, node: Any) -> _Steps:
    layer = operator(node)
    source, result = layer.get_normal_input_shape(), layer.get_normal_output_shape()
    takes = np.ones((source if kind(node) == WINDOW else result)[1:3], bool)
    gives, some = takes.copy(), ~takes
    if kind(node) == WINDOW:
        kernel, stride, gap = (layer.get_nodeattr(name) for name in ("ConvKernelDim", "Stride", "Dilation"))
        some[(kernel[0] - 1) * gap[0] :: stride[0], (kernel[1] - 1) * gap[1] :: stride[1]] = True
        gives = some
    elif kind(node) == PADDING:
        top, left, _, _ = layer.get_nodeattr("Padding")
        some[top : top + source[1], left : left + source[2]] = True
        takes = some
    elif kind(node) == UPSAMPLE:
        some[:: result[1] // source[1], :: result[2] // source[2]] = True
        takes = some
    takes, gives = np.tile(takes.ravel(), FRAMES), np.tile(gives.ravel(), FRAMES)
    cycles = np.where(gives, _pace(model, node), _beats(source, layer.get_folded_input_shape()))
    return _Steps(cycles, takes, gives, LATENCY.get(kind(node), 4), np.zeros(len(cycles), np.int64))


def _runs_late(node: Any) -> bool:
    """A converter that only fills a RAM's word runs early, so that pixels wait in whole words."""
    if kind(node) == CONVERTER:
        return (
            not operator(node).get_instream_width() < operator(node).get_outstream_width() <= ULTRA_RAM_BITS
        )
    return kind(node) in (PADDING, UPSAMPLE, "StreamingConcat")


def schedule(model: ModelWrapper) -> Schedule:
    layers = [(node, _steps(model, node)) for node in model.graph.node]
    makers = {stream: steps for node, steps in layers for stream in node.output}
    readers = {stream: steps for node, steps in layers for stream in node.input}
    first, last = model.graph.input[0].name, model.graph.output[0].name
    count = int(readers[first].takes.sum())
    arrivals = np.arange(count) * max(int(steps.cycles.sum()) for _, steps in layers) // count

    for node, steps in layers:
        for stream in (each for each in node.input if each in makers or each == first):
            ready = arrivals if stream == first else makers[stream].given
            starts = steps.starts[steps.takes]
            steps.starts[steps.takes] = np.maximum(starts, ready)
        before = steps.cycles.cumsum() - steps.cycles
        steps.starts = np.maximum.accumulate(steps.starts - before) + before
    cycles = int(makers[last].given[makers[last].gives.sum() // FRAMES - 1])

    for node, steps in reversed(layers):
        if _runs_late(node) and (reader := readers.get(node.output[0])) is not None:
            ends = steps.cycles.cumsum()
            slack = np.full(len(ends), np.iinfo(np.int64).max)
            slack[steps.gives] = reader.starts[reader.takes] - steps.latency - ends[steps.gives]
            steps.starts = np.minimum.accumulate(slack[::-1])[::-1] + ends - steps.cycles

    def most_waiting(maker: _Steps, reader: _Steps) -> int:
        taken = np.searchsorted(reader.starts[reader.takes], maker.given, side="right")
        return int((np.arange(1, len(taken) + 1) - taken).max())

    return Schedule(
        {name: most_waiting(makers[name], readers[name]) for name in makers if name != last}, cycles
    )


def with_fifos(model: ModelWrapper, ultra_ram: bool) -> ModelWrapper:
    """Also picks the kind of RAM for FIFOs and windows, and records the property `frame_cycles`."""
    planned = schedule(model)
    for node in model.graph.node:
        layer = operator(node)
        beats = _beats(layer.get_normal_output_shape(), layer.get_folded_output_shape())
        waiting = (planned.waiting.get(stream, 0) for stream in node.output)
        layer.set_nodeattr(
            "outFIFODepths", [(count + SPARE_PIXELS) * beats if count else 0 for count in waiting]
        )
        layer.set_nodeattr("inFIFODepths", [0] * len(node.input))
    model = model.transform(InsertFIFO(), make_deepcopy=False)
    for node in model.graph.node:
        layer = operator(node)
        if kind(node) == "StreamingFIFO" and (depth := layer.get_nodeattr("depth")) > BLOCK_RAM_DEPTH:
            layer.set_nodeattr("ram_style", _ram(depth, layer.get_instream_width(), ultra_ram))
        elif kind(node) == WINDOW and not layer.get_nodeattr("parallel_window"):
            layer.set_nodeattr(
                "ram_style", _ram(layer.get_buffer_depth(), layer.get_instream_width(), ultra_ram)
            )
    model.set_metadata_prop("frame_cycles", str(planned.cycles))
    return model


def _ram(depth: int, bits: int, ultra_ram: bool) -> str:
    """UltraRAM for what fills a quarter of it."""
    room = round_up(depth, ULTRA_RAM_WORDS) * round_up(bits, ULTRA_RAM_BITS)
    return "ultra" if ultra_ram and 4 * depth * bits >= room else "block"
