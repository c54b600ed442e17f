"""The four engines and the scratchpad between them."""

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa
from unhaze.program.isa import Engine, Opcode
from unhaze.program.target import CoreConfig

from ..bursts import BLOCK, BUFFER
from ..dma import piece_layout
from ..parts import delayed, delayed_flag, select, struct
from .convolver import Convolver
from .dispatcher import Dispatcher, Issuer
from .loader import Loader
from .reducer import Reducer
from .scratchpad import Scratchpad
from .storer import Storer
from .weights import Filler, WeightMemory

STALLS = (Engine.LOAD, Engine.WEIGHTS, Engine.STORE)
_WRITABLE = (isa.Region.OUTPUT, isa.Region.WORK)  # to a store, the others are empty


class Engines(wiring.Component):
    """Runs the program from reset. The DMAs are outside, since a reset must never cut a burst short.

    A DMA takes a `block` only while idle, so `ready` also says that its last one is complete.
    `stalls` has a bit for the first of `STALLS` that the idle array is waiting for.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        piece_bytes = isa.words_per_cycle(config.bus_bytes) * isa.LANES
        beats = stream.Signature(8 * config.bus_bytes)
        blocks = {
            f"{name}_block": Out(stream.Signature(BLOCK)) for name in ("fetch", "load", "weight", "store")
        }
        super().__init__(
            {
                "buffers": In(BUFFER).array(len(isa.Region)),
                **blocks,
                "fetch_data": In(beats),
                "load_data": In(stream.Signature(piece_layout(piece_bytes))),
                "weight_data": In(beats),
                "store_data": Out(stream.Signature(8 * piece_bytes)),
                "finished": Out(1),
                "illegal": Out(1),
                "deadlocked": Out(1),
                "stalls": Out(len(STALLS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.dispatcher = dispatcher = Dispatcher(self.config)
        m.submodules.scratchpad = scratchpad = Scratchpad(self.config)
        m.submodules.convolver = convolver = Convolver(self.config)
        load, weights, compute, store = dispatcher.issuers
        wiring.connect(m, dispatcher.block, wiring.flipped(self.fetch_block))
        wiring.connect(m, wiring.flipped(self.fetch_data), dispatcher.beats)
        wiring.connect(m, convolver.result, scratchpad.result)
        wiring.connect(m, convolver.side, scratchpad.side)
        waits = [compute.blocked[engine] & ~compute.running & ~compute.hungry for engine in STALLS]
        m.d.comb += [
            dispatcher.program.eq(self.buffers[isa.Region.PROGRAM]),
            self.finished.eq(dispatcher.finished),
            self.illegal.eq(dispatcher.illegal),
            self.deadlocked.eq(dispatcher.deadlocked),
            self.stalls.eq(Mux(waits[0], 1, Mux(waits[1], 2, waits[2] << 2))),
            convolver.instruction.eq(compute.instruction),
            convolver.start.eq(compute.start),
            compute.busy.eq(convolver.busy),
            scratchpad.address.eq(convolver.address),
            *(sink.eq(word) for sink, word in zip(convolver.words, scratchpad.words, strict=True)),
        ]
        self._load(m, load, scratchpad, convolver, self._weights(m, weights, convolver))
        self._store(m, store, convolver)
        return m

    def _transfer(self, m: Module, issuer: Issuer, block: stream.Interface, wanted: ValueLike = 1) -> Value:
        """Hands an instruction's DRAM side to a DMA. Returns whether that is still under way."""
        job = _job(issuer)
        offered, preparing = Signal(), delayed_flag(m, issuer.start)
        regions = _WRITABLE if issuer.engine == Engine.STORE else tuple(isa.Region)
        buffers = [self.buffers[region] if region in regions else Signal(BUFFER) for region in isa.Region]
        buffer = BUFFER(delayed(m, select(m, buffers, job.region)))
        m.d.comb += [block.p[name].eq(job[name]) for name, _ in BLOCK if name not in ("address", "buffer")]
        m.d.comb += [block.p.address.eq(delayed(m, buffer.address + job.address)), block.p.buffer.eq(buffer)]
        m.d.comb += block.valid.eq(offered)
        m.d.sync += offered.eq(preparing & wanted | offered & ~block.ready)
        return preparing | offered | ~block.ready

    def _load(
        self, m: Module, issuer: Issuer, scratchpad: Scratchpad, convolver: Convolver, filler: Filler | None
    ) -> None:
        m.submodules.loader = loader = Loader(isa.words_per_cycle(self.config.bus_bytes))
        wiring.connect(m, wiring.flipped(self.load_data), loader.i)
        wiring.connect(m, loader.o, scratchpad.load)
        m.d.comb += [
            loader.instruction.eq(issuer.instruction),
            loader.start.eq(issuer.start),
            convolver.table.eq(loader.table),
            issuer.busy.eq(self._transfer(m, issuer, self.load_block) | loader.busy | scratchpad.loading),
        ]
        if filler is not None:
            m.d.comb += [
                filler.instruction.eq(issuer.instruction),
                filler.start.eq(issuer.start),
                filler.beats.payload.eq(self.load_data.p.data),
            ]
            with m.If(delayed(m, _job(issuer).opcode == Opcode.LOAD_WEIGHTS)):
                m.d.comb += [
                    loader.i.valid.eq(0),
                    filler.beats.valid.eq(self.load_data.valid),
                    self.load_data.ready.eq(filler.beats.ready),
                ]

    def _weights(self, m: Module, issuer: Issuer, convolver: Convolver) -> Filler | None:
        """Returns the load engine's way into the weight memory, if it has one."""
        m.submodules.weights = weights = WeightMemory(self.config, convolver.weight_delays)
        filler, *others = weights.fillers
        wiring.connect(m, wiring.flipped(self.weight_data), filler.beats)
        m.d.comb += [
            filler.instruction.eq(issuer.instruction),
            filler.start.eq(issuer.start),
            weights.row.eq(convolver.row),
            convolver.tied.eq(weights.tied),
            convolver.control.eq(weights.control),
            *(sink.eq(row) for sink, row in zip(convolver.weights, weights.weights, strict=True)),
            issuer.busy.eq(self._transfer(m, issuer, self.weight_block)),
        ]
        return others[0] if others else None

    def _store(self, m: Module, issuer: Issuer, convolver: Convolver) -> None:
        m.submodules.storer = storer = Storer(self.config)
        m.submodules.reducer = reducer = Reducer()
        wiring.connect(m, storer.borrow, convolver.borrow)
        opcode = _job(issuer).opcode
        reduces, resolves = (delayed(m, opcode == kind) for kind in (Opcode.REDUCE, Opcode.RESOLVE))
        start = delayed_flag(m, issuer.start)
        writing = self._transfer(m, issuer, self.store_block, wanted=~reduces)
        # The reducer's last update must land before another instruction changes what it does.
        counting = delayed_flag(m, storer.busy, 4) & reduces
        m.d.comb += [
            storer.instruction.eq(issuer.instruction),
            storer.start.eq(start & ~resolves),
            storer.o.ready.eq(reduces & reducer.i.ready | self.store_data.ready),
            reducer.instruction.eq(issuer.instruction),
            reducer.start.eq(start & resolves),
            reducer.i.valid.eq(storer.o.valid & reduces),
            reducer.i.p.word.eq(storer.o.p.data),
            reducer.i.p.plane.eq(storer.o.p.plane),
            reducer.o.ready.eq(self.store_data.ready),
            self.store_data.valid.eq(reducer.o.valid | storer.o.valid & ~reduces),
            self.store_data.payload.eq(Mux(resolves, reducer.o.payload, storer.o.p.data)),
            issuer.busy.eq(writing | storer.busy | counting | reducer.busy & resolves),
        ]


def _job(issuer: Issuer) -> data.View:
    return struct(isa.TRANSFER)(issuer.instruction[: isa.TRANSFER.bits])
