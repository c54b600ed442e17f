import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unhaze import golden, model_store
from unhaze.compiler import compile_graph, estimate, schedule
from unhaze.compiler.blocks import term_blocks
from unhaze.errors import UnhazeError, UnsupportedError
from unhaze.graph import Graph, Input, Linear, Term, Window
from unhaze.program import VERSION, Program, isa
from unhaze.program.executable import partition
from unhaze.program.tensor_layout import TensorLayout
from unhaze_boards import load_board
from unhaze_sim.random_graphs import RandomGraph

Z2 = load_board("pynq-z2")
seeded = settings(derandomize=True, deadline=None, max_examples=50)


def layer(weight, window=None, shift=8, **others):
    source = Input(name="frame", channels=weight.shape[1], low=0, high=255)
    term = Term(source, weight, window or Window(weight.shape[2:]))
    zeros = np.zeros(len(weight), np.int64)
    values = {"channels": len(weight), "low": -128, "high": 127, "bias": zeros, "shift": zeros + shift}
    return Linear(name="culprit", terms=(term,), **values | others)


@seeded
@given(st.integers(0, 2**32), st.integers(1, 20))
def test_digits_are_safe_to_pack_and_add_up(seed, bits):
    weight = np.random.default_rng(seed).integers(-(2**bits), 2**bits, (9, 9, 1, 1))
    total = np.zeros((9, 9), np.int64)
    for _, level, _, block in term_blocks(layer(weight).terms[0], slice(None), broadcast=False):
        assert abs(block).max() <= 127 and abs(block).sum(axis=0).max() <= isa.LANE_LIMIT
        total += block.astype(np.int64) << isa.DIGIT_BITS * level
    np.testing.assert_array_equal(total, weight[:, :, 0, 0].T)


def test_weights_past_the_packing_bound_cost_twice_the_steps():
    direct = replace(Z2, core=replace(Z2.core, winograd=False))
    cycles = [estimate(Graph(layer(np.full((36, 36, 3, 3), w))), (64, 64), direct).cycles for w in (56, 57)]
    assert cycles[1] / cycles[0] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (layer(np.full((9, 9, 1, 1), 2**20)), "overflows a 32-bit accumulator"),
        (layer(np.full((9, 9, 1, 1), 2**14), shift=-8), "overflows a 32-bit accumulator"),
        (layer(np.ones((9, 9, 1, 1), int), shift=30, leak=3), "shifts by more"),
        (layer(np.ones((9, 9, 1, 1), int), low=-40000), "instructions cannot describe it"),
        (layer(np.ones((9, 9, 1, 2), int), Window((1, 2), dilation=(1, 70))), "reaches past"),
        (layer(np.ones((9, 9, 1, 2), int), Window((1, 2), dilation=(1, 200))), "nothing is left"),
    ],
)
def test_a_refusal_names_the_node_and_a_remedy(node, cause):
    with pytest.raises(UnsupportedError, match=f"node 'culprit': .*{cause}.*; use"):
        compile_graph(Graph(node), (8, 100), Z2)


@pytest.mark.parametrize("model", ["temhrm", "g2d"])
def test_fusion_saves_traffic_and_counts_no_extra_macs(model):
    graph = model_store.load(model)
    fused, apart = (schedule(partition(graph), (128, 128), Z2, keep) for keep in (False, True))
    stored = [
        sum(t.layout.bytes for one in each.tilings for t in one.group.stored) for each in (fused, apart)
    ]
    assert stored[0] < 0.65 * stored[1]
    assert estimate(graph, (128, 128), Z2).macs == graph.macs((128, 128))


@seeded
@given(
    st.integers(1, 30), st.integers(1, 5), st.integers(1, 40), st.sampled_from([np.uint8, np.int8, np.int16])
)
def test_a_tensor_survives_its_layout(channels, height, width, dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max + 1, (channels, height, width))
    layout = TensorLayout(channels, height, width, wide=dtype == np.int16, signed=limits.min < 0)
    memory = np.zeros(layout.bytes, np.uint8)
    layout.write(memory, values.astype(dtype))
    np.testing.assert_array_equal(layout.read(memory), values)


@seeded
@given(st.data(), st.sampled_from([isa.TRANSFER, isa.CONVOLVE, isa.STEP, isa.PASS]))
def test_fields_survive_packing(data, layout):
    lowest = {f.name: -(2 ** (f.bits - 1)) * f.signed for f in layout.fields}
    values = {f.name: lowest[f.name] + data.draw(st.integers(0, 2**f.bits - 1)) for f in layout.fields}
    assert layout.unpack(layout.pack(**values)) == values
    assert layout.bits <= 8 * (isa.INSTRUCTION_BYTES - 4 if "opcode" in values else isa.CONTROL_BYTES)
    with pytest.raises(OverflowError):
        layout.pack(**{layout.fields[0].name: 2 ** layout.fields[0].bits})


def test_a_program_file(tmp_path):
    case, path = RandomGraph(1), tmp_path / "a.uhz"
    program = compile_graph(case.graph, case.frame.shape[1:], Z2)
    program.save(path)
    loaded = Program.load(path)
    np.testing.assert_array_equal(loaded.code, program.code)
    blank = {"code": None, "executable": None}
    assert vars(replace(loaded, **blank)) == vars(replace(program, **blank))
    np.testing.assert_array_equal(golden.run(loaded.graph, case.frame), case.values[case.graph.output])

    arrays = dict(np.load(path))
    newer = json.loads(arrays["program"].tobytes()) | {"version": VERSION + 1}
    with path.open("wb") as file:
        np.savez(file, **arrays | {"program": np.frombuffer(json.dumps(newer).encode(), np.uint8)})
    with pytest.raises(UnhazeError, match="upgrade unhaze"):
        Program.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UnhazeError, match="damaged"):
        Program.load(path)
