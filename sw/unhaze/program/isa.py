"""The instruction set: the one definition that the compiler, the core and the manual share.

Four engines each follow their own chain of instructions, and wait for one another by counts.
A word is nine bytes, one pixel of nine channels. A plane is those channels over a tile.
"""

from enum import IntEnum

from .bitfields import Field, Layout

VERSION = 3

LANES = 9
OUTPUTS = 2 * LANES  # of one pass
NEIGHBOURS = 3  # pixels along a row that one step can combine
DIGIT_BITS = 4  # of a weight that takes several steps
SUM_PLANES = 4  # that nine whole accumulators take, a byte in each

# One multiplier makes two products, LANE_SHIFT bits apart. Nine products of int8 activations fit
# that many bits while their weights' magnitudes sum to LANE_LIMIT.
LANE_SHIFT = 17
LANE_LIMIT = 511
DIFFERENCE_LIMIT = 257  # likewise, for differences of two activations
WEIGHT_LIMIT = 127

INSTRUCTION_BYTES = 64
CHECKSUM = 0x555A4831  # the exclusive or of an instruction's sixteen 32-bit words
ROW_ALIGNMENT = 32  # of rows in DRAM, in bytes
TABLE_ENTRIES = 256
REDUCER_SLOTS = 512
ADDRESS_BITS = 18  # of a scratchpad word; addresses wrap at the scratchpad's size


class Engine(IntEnum):
    """An engine's first instruction is the program's nth, n being its number here."""

    LOAD = 0
    WEIGHTS = 1
    COMPUTE = 2
    STORE = 3


class Opcode(IntEnum):
    END = 1
    LOAD = 2
    TRANSPOSE = 3
    TABLE = 4
    WEIGHTS = 5
    CONVOLVE = 6
    STORE = 7
    REDUCE = 8
    RESOLVE = 9
    LOAD_WEIGHTS = 10


class Region(IntEnum):
    """The buffer whose base register a DRAM address is added to."""

    PROGRAM = 0
    INPUT = 1
    OUTPUT = 2
    WORK = 3


class Reduction(IntEnum):
    MEAN = 0
    MAX = 1
    HISTOGRAM = 2


class Inputs(IntEnum):
    """What a step multiplies, for each pixel."""

    CHANNELS = 0  # its nine channels
    DEPTHWISE = 1  # for output n, channel n mod 9 of it and the next two pixels
    FIRST_THREE = 2  # channels 0-2 of those three pixels
    SECOND_THREE = 3  # channels 3-5


class Action(IntEnum):
    """What a step does with its 18 sums of products."""

    ADD = 0  # to the accumulators
    SHIFT_ADD = 1  # after moving the accumulators one digit up
    OPERAND = 2  # sets the operands of one plane
    OPERAND_MAX = 3  # keeps the larger


class Role(IntEnum):
    """A step's part in Winograd's F(2,3). Four steps that read `a`, `b`, `c` and `d` multiply `a − b`,
    `b + c`, `c − b` and `d − c`. If their sums are `p`, `q`, `r` and `s`, they add `p`, `(q − r) / 2`,
    `(q + r) / 2` and `s`. The first or the fourth may be left out.
    """

    PLAIN = 0
    FIRST = 1
    SECOND = 2
    THIRD = 3
    FOURTH = 4


HEADER = (
    Field("opcode", 8, "What to do."),
    Field("next", 24, "Index in the program of this engine's next instruction."),
    *(
        Field(f"after_{engine.name.lower()}", 24, f"Starts once {engine.name} has finished this many.")
        for engine in Engine
    ),
)

TRANSFER = Layout(
    *HEADER,
    Field("region", 2, "Buffer in DRAM."),
    Field("address", 32, "First byte in that buffer."),
    Field("run_bytes", 18, "Bytes in one row of one plane."),
    Field("planes", 12, "Runs in a row."),
    Field("plane_stride", 20, "Bytes between them."),
    Field("rows", 14, "Rows."),
    Field("row_stride", 28, "Bytes between them."),
    Field("piece_bytes", 5, "Bytes moved in a cycle: one pixel, or two of nine bytes on a 128-bit bus."),
    Field("pad", ADDRESS_BITS, "First word in the scratchpad; first counter for RESOLVE; row for WEIGHTS."),
    Field("pad_plane", ADDRESS_BITS, "Words between planes."),
    Field("pad_row", ADDRESS_BITS, "Words between rows."),
    Field("pad_lane", ADDRESS_BITS, "TRANSPOSE: words between the source's channels."),
    Field("pad_chunk", ADDRESS_BITS, "TRANSPOSE: words between groups of nine source columns."),
    Field("columns", 14, "Words in a run; counters for RESOLVE."),
    Field("reduction", 2, "REDUCE, RESOLVE: mean, maximum or histogram."),
    Field("slot", 9, "REDUCE: counter of the first plane."),
    Field("is_signed", 1, "REDUCE, RESOLVE: the bytes are int8."),
    Field("divisor", 27, "RESOLVE: pixels counted, or 1 for a maximum."),
)

CONVOLVE = Layout(
    *HEADER,
    Field("weight_row", 12, "Row of the first pass's header. Passes follow one another."),
    Field("passes", 10, "Each makes up to two planes over the whole tile."),
    Field("rows", 14, "Of the tile, before any shuffle; or pairs of them."),
    Field("columns", 14, "Likewise."),
    Field("block", 6, "Pixels computed side by side."),
    Field("chunks", 5, "Cycles that the epilogue needs for one plane of a block."),
    Field("source", ADDRESS_BITS, "Word that the steps' offsets are added to, for the first block."),
    Field("source_row", ADDRESS_BITS, "Words from one output row's source to the next."),
    Field("origin", ADDRESS_BITS, "Stands for `source` in broadcast steps."),
    Field("x", 14, "Column of `source` in its frame."),
    Field("y", 14, "Its row."),
    Field("x_step", 8, "Source columns from block to block."),
    Field("y_step", 8, "Source rows from row to row."),
    Field("width", 14, "Of the source's frame. Steps read padding outside it."),
    Field("height", 14, "Likewise."),
    Field("gather", 1, "A block reads every second word."),
    Field("wrap", 1, "Blocks run on from one row into the next. Rows must be whole and contiguous."),
    Field("odd", 1, "For passes that make two rows at once: the last time, the second is not written."),
    Field("target", ADDRESS_BITS, "Word that the passes' offsets are added to, for the first block."),
    Field("target_step", 8, "Words from block to block."),
    Field("target_row", ADDRESS_BITS, "Words from row to row."),
    Field("target_plane", ADDRESS_BITS, "Words from plane to plane."),
    Field("scatter", 1, "A block writes every second word."),
    Field("low", 16, "Results are clipped to this.", signed=True),
    Field("high", 16, "And to this.", signed=True),
    Field("wide", 1, "Each result takes two planes: high bytes, then low bytes."),
    Field("lookup", 1, "Results go through the table."),
    Field("gated", 1, "Sums are multiplied by the operands before the shift."),
    Field("unsigned_operands", 1, "The operands are uint8."),
    Field("side", 1, "The epilogue reads its operands itself. Unless `gated`, it scales and adds them."),
    Field("side_offset", ADDRESS_BITS, "Words from a result to its operand, in the first pass."),
    Field("side_pass", ADDRESS_BITS, "What each further pass adds to that."),
    Field("side_plane", ADDRESS_BITS, "Words from the operands of outputs 0-8 to those of 9-17."),
    Field("carry", 1, "With `wide` and no shifts: each sum takes four planes, unclipped, high bytes first."),
    Field("paired", 1, "A block is two rows, `target_row` apart. The next lies twice that further on."),
)

# Each opcode's engine (None: any), layout and meaning.
INSTRUCTIONS: dict[Opcode, tuple[Engine | None, Layout, str]] = {
    Opcode.END: (None, Layout(*HEADER), "The engine stops. The frame is done when all four have."),
    Opcode.LOAD: (Engine.LOAD, TRANSFER, "Copies a tile from DRAM to the scratchpad."),
    Opcode.TRANSPOSE: (Engine.LOAD, TRANSFER, "Loads a tile, turning nine columns into nine channels."),
    Opcode.TABLE: (Engine.LOAD, TRANSFER, "Loads 256 pixels into the table; each lane has its own bytes."),
    Opcode.WEIGHTS: (Engine.WEIGHTS, TRANSFER, "Copies rows from DRAM to the weight memory."),
    Opcode.LOAD_WEIGHTS: (Engine.LOAD, TRANSFER, "Does the same, on a core with a `second_weight_port`."),
    Opcode.CONVOLVE: (Engine.COMPUTE, CONVOLVE, "Runs passes of steps over a tile."),
    Opcode.STORE: (Engine.STORE, TRANSFER, "Copies a tile from the scratchpad to DRAM."),
    Opcode.REDUCE: (Engine.STORE, TRANSFER, "Adds a tile to the reducer's counters."),
    Opcode.RESOLVE: (Engine.STORE, TRANSFER, "Divides counters, stores the quotients and clears them."),
}

# A row of the weight memory is LANES × OUTPUTS bytes and a control word, padded to the bus.
WEIGHT_BYTES = LANES * OUTPUTS
CONTROL_BYTES = 6

# A pass's header holds, for each output, its bias in inputs 0-3, two shifts, and the operands' factor.
SHIFT_INPUT = 4
NEGATIVE_SHIFT_INPUT = 5
FACTOR_INPUT, FACTOR_BITS = 6, 16

PASS = Layout(
    Field("offset", ADDRESS_BITS, "Of the first plane that it writes."),
    Field("steps", 12, "Rows that follow; every block runs them all."),
    Field("period", 8, "Cycles that the epilogue needs for a block."),
    Field("both", 1, "Outputs 9-17 are written too."),
)

STEP = Layout(
    Field("offset", ADDRESS_BITS, "Of the words that it reads."),
    Field("dx", 8, "Columns that this lies from `source`.", signed=True),
    Field("dy", 8, "Rows likewise.", signed=True),
    Field("action", 2, "Add, shift and add, set operands, or keep the larger operands."),
    Field("upper", 1, "The operands are those of outputs 9-17. They come from sums 0-8 all the same."),
    Field("is_unsigned", 1, "The bytes are uint8, and are read less 128."),
    Field("inputs", 2, "Nine channels of one pixel; or of three pixels: one channel, channels 0-2, or 3-5."),
    Field("broadcast", 1, "Every pixel reads the same word."),
    Field("unpadded", 1, "No pixel is padding, wherever it lies."),
    Field("role", 3, "Its part in a run of steps that share their reads and their products."),
    Field("below", 1, "It adds to the second row of a pair. A step that changes rows does not shift."),
    Field(
        "hands_over", 1, "The second row is complete: at least `period` steps from either end of the pass."
    ),
)


def weight_row_bytes(bus_bytes: int) -> int:
    return round_up(WEIGHT_BYTES + CONTROL_BYTES, bus_bytes)


def words_per_cycle(bus_bytes: int) -> int:
    """Whole words that a load or store moves in a cycle: enough to fill the bus."""
    return ceil_div(bus_bytes, LANES)


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
