from dataclasses import replace

import numpy as np
import pytest

from unhaze import model_store
from unhaze.errors import UnsupportedError
from unhaze.graph import Graph, Input, Linear, Supplied, Term
from unhaze.graph.grid import BlockStats, Correct
from unhaze.graph.working_size import at_full_size
from unhaze.program.executable import Stage, partition
from unhaze.program.front import identity, obstacles


def test_the_front_of_temhrm_lite_is_its_whole_tem():
    graph = model_store.load("temhrm-lite")
    front, rest = partition(graph, [Stage.FRONT]).stages.values()
    in_tem = [node for node in graph.nodes if node.name.startswith("tem.")]
    assert list(front.nodes) == [graph.input, *in_tem]
    assert [node.name for node in rest.nodes if isinstance(node, Supplied)] == [in_tem[-1].name]
    assert front.macs((32, 48)) + rest.macs((32, 48)) == graph.macs((32, 48))
    assert {"equalise.layer", "hrm.pools.0.layer"} < {node.name for node in obstacles(graph)}


@pytest.mark.parametrize(
    ("model", "reason"), [("temhrm", "transposed convolution"), ("realtime", "BlockStats")]
)
def test_a_network_with_no_front_is_refused_by_node(model, reason):
    with pytest.raises(UnsupportedError, match=f"{reason}.*--design core"):
        partition(at_full_size(model_store.load(model)), [Stage.FRONT])


def test_a_fronts_identity_follows_weights_and_size():
    layer = partition(network()).core.output
    graph, other = Graph(layer), Graph(replace(layer, bias=layer.bias + 1))
    assert len({identity(graph, (32, 48)), identity(graph, (48, 32)), identity(other, (32, 48))}) == 3


def network(read_frame=False, high=32767):
    frame = Input(name="frame", channels=3, low=0, high=255)
    terms = (Term(BlockStats(name="grid", source=frame), np.ones((6, 9, 1, 1), int)),)
    terms += (Term(frame, np.ones((6, 3, 1, 1), int)),) * read_frame
    zeros = np.zeros(6, int)
    head = Linear(name="head", channels=6, low=0, high=high, terms=terms, bias=zeros, shift=zeros)
    return Graph(Correct(name="out", source=frame, coefficients=head))


def test_a_grid_network_runs_between_the_pipelines_halves():
    executable = partition(network())
    assert list(executable.stages) == [Stage.POOL, Stage.CORE, Stage.CORRECT]
    assert [node.name for node in executable.core.nodes] == ["grid", "head"]
    assert executable.core.input.channels == 9 and executable.core_size((97, 131)) == (24, 32)
    assert [layout.size for layout in executable.outputs((7, 131))] == [(32, 131)]
    assert list(partition(executable.core).stages) == [Stage.CORE]


@pytest.mark.parametrize("graph", [network(read_frame=True), network(high=255), Graph(network().nodes[2])])
def test_partition_refuses_what_the_pipeline_cannot_run(graph):
    with pytest.raises(UnsupportedError):
        partition(graph)
