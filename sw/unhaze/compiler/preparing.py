"""Before lowering: the graph with the same values, in the nodes that this core runs fastest at this size."""

from collections.abc import Callable

from ..graph import Graph, Linear, Node
from ..graph.means import Mean
from ..graph.resampling import Resize
from ..program.target import CoreConfig
from ..sizes import Size
from .repacking import with_smaller_shuffles
from .small_means import without_transposes
from .stretching import as_stretches
from .strides import Phases


def prepared(graph: Graph, frame: Size, core: CoreConfig) -> Graph:
    graph = _rewritten(graph, frame, Mean, without_transposes)
    graph = _rewritten(graph, frame, Resize, as_stretches).expanded(frame)
    graph = _rewritten(graph, frame, Linear, Phases(core).without_stride)
    return graph.rewritten(lambda _, node: with_smaller_shuffles(node, core))


def _rewritten(graph: Graph, frame: Size, kind: type[Node], rule: Callable[..., Node]) -> Graph:
    """Applies `rule(node, the size of its first source)` to the nodes of one kind."""
    sizes = graph.sizes(frame)
    return graph.rewritten(
        lambda original, node: rule(node, sizes[original.sources[0]]) if isinstance(node, kind) else node
    )
