"""Strides and pixel shuffles, in forms that keep the array's whole width at work.

The scratchpad reads and writes every word or every second, so larger steps along a row go a pixel at a time.
But in DRAM a tensor of few channels is packed: an RGB row is just as well half as many pixels of six
channels. Seen so, a stride or a shuffle is smaller, and transfers move more in a cycle.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..graph import Linear, Node, Term, Window
from ..graph.terms import dense, selection
from ..program.isa import LANES, OUTPUTS, ceil_div
from ..program.target import CoreConfig

COPY_STEPS = 2  # for a pass that only moves values
WIDEST_COPY = 4096  # channels. A copy is a square matrix while it is compiled.


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Repacked(Node):
    """The source, with the channels of a few neighbouring pixels taken as one pixel's."""

    source: Node


def pixels_in_a_word(channels: int, step: int) -> int:
    """The most that fit, and that divide a stride or a shuffle."""
    return max(pixels for pixels in range(1, max(LANES // channels, 1) + 1) if step % pixels == 0)


def on_repacked_source(node: Linear, width: int) -> Linear | None:
    """The layer with a smaller stride along its source's rows of `width` pixels, if it can have one."""
    term, *others = node.terms
    source, window = term.source, term.window
    pixels = pixels_in_a_word(source.channels, math.gcd(window.stride[1], width))
    if others or node.gate or pixels == 1:
        return None
    words, places = np.divmod(np.arange(window.kernel[1]) * window.dilation[1] - window.before[1], pixels)
    before, kernel, stride = int(-words[0]), int(words[-1] - words[0]) + 1, window.stride[1] // pixels
    weight = np.zeros((len(term.weight), pixels, source.channels, window.kernel[0], kernel), np.int64)
    weight[:, places, :, :, words + before] = np.moveaxis(dense(term).weight, 3, 0)
    results = window.output_size((0, width))[1]
    window = replace(
        window,
        kernel=(window.kernel[0], kernel),
        stride=(window.stride[0], stride),
        dilation=(window.dilation[0], 1),
        before=(window.before[0], before),
        after=(window.after[0], (results - 1) * stride + kernel - before - width // pixels),
    )
    merged = weight.reshape(len(weight), -1, *window.kernel)
    return replace(node, terms=(Term(_repacked(source, pixels), merged, window),))


def is_per_pixel(node: Node) -> bool:
    """Whether it is a layer that makes each pixel from just that pixel of one source, of as many channels."""
    if not isinstance(node, Linear) or node.gate or node.shuffle > 1:
        return False
    term, *others = node.terms
    return not others and term.window == Window() and term.source.channels == node.channels


def per_word(node: Linear, pixels: int) -> Linear:
    """A layer that `is_per_pixel`, from its source repacked to its result repacked."""
    (term,) = node.terms
    weight = np.kron(np.eye(pixels, dtype=np.int64), dense(term).weight[:, :, 0, 0])[..., None, None]
    node = replace(node, bias=np.tile(node.bias, pixels), shift=np.tile(node.shift, pixels))
    terms = (Term(_repacked(term.source, pixels), weight),)
    return replace(node, channels=pixels * node.channels, terms=terms, macs=pixels * node.macs)


def _repacked(source: Node, pixels: int) -> Repacked:
    return replace(Repacked(**source.like(source.name)), channels=pixels * source.channels)


def with_smaller_shuffles(node: Node, core: CoreConfig) -> Node:
    """Where that is faster, a layer does none of its shuffle, or a shuffle of 2, and copies do the rest."""
    if not isinstance(node, Linear) or node.shuffle <= 2:
        return node
    steps = sum(np.count_nonzero(term.weight[0]) for term in node.terms) / LANES

    def cycles(own: int) -> float:
        """For each of its pixels, if it does a shuffle of `own` itself."""
        rest = node.shuffle // own
        copying = own**2 * _shuffle_cycles(node.channels, rest, COPY_STEPS, core) if rest > 1 else 0
        return _shuffle_cycles(node.channels * rest**2, own, steps, core) + copying

    shares = [own for own in (2, 1) if node.shuffle % own == 0 and len(node.bias) <= WIDEST_COPY * own**2]
    own = min([node.shuffle, *shares], key=cycles)
    if own == node.shuffle:
        return node
    # The copy's phases come first among the channels, so that it finds each one's values together.
    rest, channels = node.shuffle // own, node.channels
    rows = np.arange(len(node.bias)).reshape(channels, own, rest, own, rest).transpose(2, 4, 0, 1, 3).ravel()
    terms = tuple(replace(term, weight=term.weight[rows]) for term in map(dense, node.terms))
    first = replace(node, channels=channels * rest**2, terms=terms, shuffle=own)
    first = replace(first, bias=node.bias[rows], shift=node.shift[rows])
    phases_last = np.arange(first.channels).reshape(rest**2, channels).T.ravel()
    return with_smaller_shuffles(selection(first, phases_last, rest), core)


def _shuffle_cycles(channels: int, shuffle: int, steps: float, core: CoreConfig) -> float:
    """Roughly, for each pixel before the shuffle. An even one can at worst be halved by a further copy."""
    across = shuffle // pixels_in_a_word(channels, shuffle) if shuffle > 2 else shuffle
    passes = ceil_div(shuffle * across * ceil_div(channels, LANES) * LANES, OUTPUTS)
    side_by_side = passes * max(steps / core.pixels, 2 / core.epilogue_pixels)
    if across <= 2:
        return side_by_side
    return passes * max(steps, 2) if shuffle % 2 or steps > COPY_STEPS else 2 * side_by_side
