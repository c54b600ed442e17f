"""A dataflow graph as one component: FINN's RTL layers, with our blocks where it has only HLS."""

from typing import Any, NamedTuple

from amaranth import ClockSignal, Instance, Module, ResetSignal, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unhaze.errors import UnsupportedError

from . import blocks
from .library import kind, operator
from .system import stream_pins

_IDLE_BUS = {f"i_s_axilite_{pin}": 0 for pin in ("AWVALID", "WVALID", "BREADY", "ARVALID", "RREADY")}


class _Link(NamedTuple):
    payload: Signal
    valid: Signal
    ready: Signal


def _link(name: str, width: int) -> _Link:
    return _Link(
        Signal(width, name=f"{name}_data"), Signal(name=f"{name}_valid"), Signal(name=f"{name}_ready")
    )


def _shape(datatype: Any) -> Shape:
    return Shape(datatype.bitwidth(), datatype.signed())


def _block(node: Any) -> Any:
    layer = operator(node)
    value, (*_, beats, lanes) = _shape(layer.get_output_datatype()), layer.get_folded_output_shape()
    match kind(node):
        case "DuplicateStreams":
            return blocks.Fork(value, lanes, len(node.output))
        case "StreamingConcat":
            return blocks.Concat(
                value, lanes, [each // lanes for each in layer.get_nodeattr("ChannelsPerStream")]
            )
        case "ElementwiseAdd":
            left, right = (_shape(layer.get_input_datatype(side)) for side in (0, 1))
            return blocks.Add(left, right, value, lanes)
        case "Pool":
            return blocks.MaxPool(value, lanes, layer.get_folded_input_shape()[-2] // beats)
        case "UpsampleNearestNeighbour":
            width = layer.get_nodeattr("WI")
            return blocks.Upsample(value, lanes, beats, width, layer.get_nodeattr("WO") // width)
    raise UnsupportedError(node.name, "FINN has it only in HLS", "use FINN's own Vivado build")


def _join(m: Module, source: Any, sink: Any) -> None:
    """Unlike `wiring.connect`, it pads or trims: FINN's ports are whole bytes wide."""
    m.d.comb += [sink.payload.eq(source.payload), sink.valid.eq(source.valid), source.ready.eq(sink.ready)]


class Stitched(wiring.Component):
    """Frames pass row by row, a pixel's channels lowest first, with nothing to mark their ends.

    Ready may follow valid within a cycle. A reset drops whatever is under way.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        first, last = (operator(model.graph.node[end]) for end in (0, -1))
        widths = first.get_instream_width(), last.get_outstream_width()
        members: dict[str, wiring.Member] = {}
        for prefix, width, along, back in (("s_axis", widths[0], In, Out), ("m_axis", widths[1], Out, In)):
            members |= {
                f"{prefix}_tdata": along(width),
                f"{prefix}_tvalid": along(1),
                f"{prefix}_tready": back(1),
            }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        graph = self.model.graph
        links = {
            graph.input[0].name: _Link(self.s_axis_tdata, self.s_axis_tvalid, self.s_axis_tready),
            graph.output[0].name: _Link(self.m_axis_tdata, self.m_axis_tvalid, self.m_axis_tready),
        }
        for node in graph.node:
            layer = operator(node)
            for index, name in enumerate(node.output):
                links.setdefault(name, _link(f"{node.name}_{index}", layer.get_outstream_width_padded()))
            sources, sinks = (
                [links[name] for name in names if name in links] for names in (node.input, node.output)
            )
            if node.op_type.endswith("_rtl"):
                self._instantiate(m, node, *sources, *sinks)
                continue
            m.submodules[node.name] = block = _block(node)
            for source, sink in zip([*sources, *block.o], [*block.i, *sinks], strict=True):
                _join(m, source, sink)
        return m

    def _instantiate(self, m: Module, node: Any, source: Any, sink: Any) -> None:
        layer = operator(node)
        clocking = {"i_ap_clk": ClockSignal(), "i_ap_rst_n": ~ResetSignal()}
        pins = stream_pins("in0_V_T", source, In) | stream_pins("out0_V_T", sink, Out)
        if kind(node) == "MVAU":
            clocking["i_ap_clk2x"] = ClockSignal()  # FINN ties it so, where nothing is pumped
            weights = _link(f"{node.name}_weights", layer.get_instream_width_padded(1))
            pins |= stream_pins("in1_V_T", weights, In)
            stored = stream_pins("m_axis_0_t", weights, Out) | _IDLE_BUS | {"i_s_axis_0_tvalid": 0}
            m.submodules[f"{node.name}_memory"] = Instance(
                f"{node.name}_memstream_wrapper", **clocking, **stored
            )
        elif kind(node) in ("Thresholding", "FMPadding"):
            pins |= _IDLE_BUS
        m.submodules[node.name] = Instance(layer.get_verilog_top_module_name(), **clocking, **pins)
