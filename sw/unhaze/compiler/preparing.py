"""Before lowering: the graph with the same values, in the nodes that this core runs fastest at this size."""

from ..graph import Composite, Graph, Linear, Node
from ..graph.means import Mean
from ..graph.resampling import Resize
from ..program.target import CoreConfig
from ..sizes import Size
from .repacking import with_smaller_shuffles
from .small_means import without_transposes
from .stretching import as_stretches
from .strides import Phases


def prepared(graph: Graph, frame: Size, core: CoreConfig) -> Graph:
    graph = graph.expanded(frame, _expanded)
    sizes, phases = graph.sizes(frame), Phases(core)

    def without_stride(original: Node, node: Node) -> Node:
        return phases.without_stride(node, sizes[original.sources[0]]) if isinstance(node, Linear) else node

    return graph.rewritten(without_stride).rewritten(lambda _, node: with_smaller_shuffles(node, core))


def _expanded(node: Composite, sizes: dict[Node, Size]) -> Node:
    """With no transposes, where there is a way."""
    faster = None
    if isinstance(node, Mean):
        faster = without_transposes(node, sizes[node.source])
    elif isinstance(node, Resize):
        faster = as_stretches(node, sizes[node.source])
    return faster or node.expand(sizes)
