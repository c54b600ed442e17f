"""Goes through the network once, in float and rounded side by side, and fixes each node as it comes.

So each layer is rounded for the inputs that it will really get, and its bias undoes the drift so far.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import UnsupportedError
from ..graph import Node
from ..graph.terms import per_row
from . import grids as choose
from .grids import Grid, Grids, pixel_grid, scaled_weight
from .network import Layer, Network, mixes
from .pairing import paired_units, within_bounds
from .rounding import finest_units, rounded_term, stretches
from .simulation import Arrays, Simulation

LONGEST_SHIFT = 24


@dataclass
class Calibrated:
    network: Network
    pairs: bool = False  # layers may give up a little of their weights' precision, for Winograd's method
    paired: list[Node] = field(default_factory=list)  # those that did
    grids: Grids = field(default_factory=dict)
    # Each layer with whole weights and biases, and with shifts. Its sources are still the float nodes.
    layers: dict[Node, Layer] = field(default_factory=dict)
    inherited: dict[Node, np.ndarray] = field(default_factory=dict)  # the bias for earlier drift
    ends: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # in float, and rounded

    def output_scales(self, layer: Layer) -> np.ndarray:
        """For each row of its sum, the real value that adds 1 to the result, under a gate of 1."""
        scales = self.grids[layer].scale.repeat(layer.shuffle**2)
        return scales / self.grids[layer.gate].scale if layer.gate else scales

    def in_real_units(self, layer: Layer) -> Layer:
        """The float layer that computes what the rounded one does."""
        whole = self.layers[layer]
        units = self.output_scales(layer) * 2.0**-whole.shift

        def real(weight: np.ndarray, source: Grid, depthwise: bool) -> np.ndarray:
            inverse = replace(source, scale=1 / source.scale)
            return scaled_weight(weight * per_row(units).astype(np.float32), inverse, depthwise)

        terms = (
            replace(term, weight=real(term.weight, self.grids[term.source], term.depthwise))
            for term in whole.terms
        )
        return replace(layer, terms=tuple(terms), bias=whole.bias * units + self.grids[layer].offset)

    def result(self, simulation: Simulation, node: Node, arrays: Arrays) -> np.ndarray:
        """What the core makes of these inputs, in real units."""
        variant = self.in_real_units(node) if isinstance(node, Layer) else node
        return self.grids[node].rounded(simulation.result(variant, arrays))

    def own_error(self, simulation: Simulation, node: Node, exact: Arrays) -> np.ndarray:
        """What rounding this node alone adds to its float result."""
        if isinstance(node, Layer):
            layer = self.in_real_units(node)
            alone = replace(layer, bias=layer.bias - self.inherited.get(node, 0))
            return self.grids[node].rounded(simulation.result(alone, exact)) - exact[node]
        inputs = {source: self.grids[source].rounded(exact[source]) for source in node.sources}
        unrounded = np.nan_to_num(simulation.result(node, inputs), posinf=0, neginf=0)
        return self.grids[node].rounded(unrounded) - unrounded


def calibrate(
    simulation: Simulation,
    frames: np.ndarray,
    precise: Collection[Node],
    progress: Callable[[float], None],
    pairs: bool,
) -> Calibrated:
    """The `precise` layers get more than 8 bits for their weights and, if they can, their results."""
    network, graph = simulation.network, simulation.network.graph
    found = Calibrated(network, pairs, grids={graph.input: pixel_grid(graph.input.channels)})
    exact: dict[Node, np.ndarray] = {graph.input: frames}
    rounded = dict(exact)
    for node in simulation.walk(exact, rounded):
        progress(len(found.grids) / len(graph.nodes))
        if isinstance(node, Layer):
            sums = _finite(node, simulation.summed(node, exact))
            exact[node] = simulation.finished(node, sums, exact)
            _round_layer(found, node, sums, exact[node], rounded, node in precise)
            rounded[node] = _undo_drift(found, simulation, node, sums, exact, rounded)
        else:
            exact[node] = _finite(node, simulation.result(node, exact))
            found.grids[node] = choose.for_other(network, node, exact[node], found.grids)
            rounded[node] = np.nan_to_num(found.result(simulation, node, rounded), copy=False)
    found.ends = [(exact[end.node], rounded[end.node]) for end in network.ends]
    return found


def _finite(node: Node, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        problem = "the float network itself gives infinity or NaN here"
        raise UnsupportedError(node.name, problem, "check its weights, --mean and --std")
    return values


def _round_layer(
    found: Calibrated, layer: Layer, sums: np.ndarray, results: np.ndarray, rounded: Arrays, precise: bool
) -> None:
    """Chooses its grid, shifts, weights and bias, given its float sums and results."""
    network, grids = found.network, found.grids
    finest = finest_units(layer, sums, grids, precise)
    if (
        found.pairs
        and not precise
        and (coarser := paired_units(layer, finest, sums, grids, rounded)) is not None
    ):
        finest = coarser
        found.paired.append(layer)
    least_scale = (finest * (grids[layer.gate].scale if layer.gate else 1)).reshape(layer.channels, -1).max(1)
    wide = choose.can_be_wide(network, layer) and (precise or choose.cheaply_wide(network, layer))
    grid = grids[layer] = choose.for_layer(network, layer, sums, results, grids, wide, least_scale)
    if choose.has_free_scales(network, layer) and layer.shuffle == 1:
        scale = grid.scale * stretches(layer, finest, found.output_scales(layer), grids, rounded)
        grids[layer] = replace(grid, scale=np.where(scale * grid.high <= layer.ceiling, scale, grid.scale))
    scales = found.output_scales(layer)
    shift = np.floor(np.log2(scales / finest)).clip(max=LONGEST_SHIFT).astype(np.int64)
    units = scales * 2.0**-shift
    terms = tuple(rounded_term(term, units, grids, rounded[term.source], precise) for term in layer.terms)
    terms = tuple(map(within_bounds, terms)) if layer in found.paired else terms
    found.layers[layer] = replace(
        layer, terms=terms, bias=np.rint((layer.bias - grid.offset) / units), shift=shift
    )


def _undo_drift(
    found: Calibrated, simulation: Simulation, layer: Layer, sums: np.ndarray, exact: Arrays, rounded: Arrays
) -> np.ndarray:
    """Moves its bias so that its sums have the means of the float `sums`. Returns its rounded results."""

    def means(values: np.ndarray) -> np.ndarray:
        return values.mean(axis=(2, 3)).mean(0, np.float64)

    whole, rough = found.layers[layer], simulation.summed(found.in_real_units(layer), rounded)
    if any(map(mixes, layer.terms)):
        units = found.output_scales(layer) * 2.0**-whole.shift
        drift = np.rint((means(sums) - means(rough)) / units)
        found.layers[layer] = replace(whole, bias=whole.bias + drift)
        rough += (drift * units).astype(np.float32)[:, None, None]
        found.inherited[layer] = np.zeros(len(units))
        for term in layer.terms:
            gains = term.weight.sum(axis=(2, 3))
            before = means(exact[term.source]) - means(rounded[term.source])
            found.inherited[layer] += gains[:, 0] * before if term.depthwise else gains @ before
    return found.grids[layer].rounded(simulation.finished(layer, rough, rounded))
