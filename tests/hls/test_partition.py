from dataclasses import replace

import pytest

from unhaze import model_store
from unhaze.errors import UnsupportedError
from unhaze.graph import Graph, Supplied
from unhaze_hls.partition import identity, obstacles, partition


def test_the_front_of_temhrm_lite_is_its_whole_tem():
    graph = model_store.load("temhrm-lite")
    parts = partition(graph)
    in_tem = [node for node in graph.nodes if node.name.startswith("tem.")]
    assert list(parts.front.nodes) == [graph.input, *in_tem]
    assert [node.name for node in parts.rest.nodes if isinstance(node, Supplied)] == [in_tem[-1].name]
    assert parts.front.macs((32, 48)) + parts.rest.macs((32, 48)) == graph.macs((32, 48))
    assert {"equalise.layer", "hrm.pools.0.layer"} < {node.name for node in obstacles(graph)}


@pytest.mark.parametrize(
    ("model", "reason"), [("temhrm", "transposed convolution"), ("realtime", "BlockStats")]
)
def test_a_network_with_no_front_is_refused_by_node(model, reason):
    with pytest.raises(UnsupportedError, match=f"{reason}.*--design core"):
        partition(model_store.load(model))


def test_identity_follows_weights_and_size(small_network):
    other = Graph(replace(small_network.output, bias=small_network.output.bias + 1), small_network.multiple)
    cases = (small_network, (32, 48)), (small_network, (48, 32)), (other, (32, 48))
    assert len({identity(*case) for case in cases}) == 3
