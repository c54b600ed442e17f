"""Rounds a layer's weights, so that its outputs change least and the array runs it at full speed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..compiler.blocks import steps_of_weights
from ..golden.kernels import patches
from ..graph import WIDE_HIGH, Term
from ..graph.terms import per_row
from ..program.isa import LANE_LIMIT, LANES, WEIGHT_LIMIT
from .grids import TINY, Grids, scaled_weight
from .network import Layer, mixes
from .simulation import Arrays

SLACK = 0.98  # of the limit on a step's nine weights, for those that round away from zero
TWO_STEPS = 15  # times those limits are the weights that the array takes in two steps
SUM_LIMIT = 1 << 22  # a quarter of what float32 holds exactly, for a sum on the calibration pictures
WORST_SUM_LIMIT = 1 << 30  # and on any
GATED_SUM_LIMIT = 65_000  # times the gate, that is still exact in float32
WIDEST_BLOCK = 2304  # weights whose errors may make up for one another
SAMPLES = 8192  # windows of the input, from which their correlations are taken
FEEDBACK_GAIN = 0.3  # about the share of the weights' noise that is left after they make up for each other
BATCH = 64  # weights between matrix products


def finest_units(layer: Layer, sums: np.ndarray, grids: Grids, slow: bool) -> np.ndarray:
    """For each output, the least real value that 1 in its accumulator may stand for.

    A `slow` layer may take two steps for each block of weights.
    """
    ease = TWO_STEPS if slow else 1
    worst = abs(layer.bias)
    seen = worst + np.maximum(sums.max(axis=(0, 2, 3)), -sums.min(axis=(0, 2, 3)))
    limits = [np.full(len(seen), TINY)]
    for term in layer.terms:
        source = grids[term.source]
        weight = abs(scaled_weight(term.weight, source, term.depthwise)).reshape(len(seen), -1)
        reach = weight.sum(1) * max(-source.low, source.high)
        worst = worst + reach
        if mixes(term):
            steps = steps_of_weights(term)
            order = steps.argsort()
            starts = np.flatnonzero(np.diff(steps[order], prepend=-1))
            loads = np.add.reduceat(weight[:, order], starts, axis=1)  # of each step
            limits += [weight.max(1) / (WEIGHT_LIMIT * ease), loads.max(1) / (LANE_LIMIT * SLACK * ease)]
        else:
            seen = seen + reach
            # Beside a convolution, it must not be what coarsens that one's weights.
            limit = WIDE_HIGH if any(map(mixes, layer.terms)) else WEIGHT_LIMIT * TWO_STEPS
            limits.append(weight.max(1) / limit)
    limits += [seen / SUM_LIMIT, worst / (GATED_SUM_LIMIT if layer.gate else WORST_SUM_LIMIT)]
    return np.max(limits, axis=0)


def stretches(
    layer: Layer, finest: np.ndarray, scales: np.ndarray, grids: Grids, inputs: Arrays
) -> np.ndarray:
    """By how much to coarsen each output's scale, where that gains more on the weights than it loses.

    The shift is whole, so the weights fill their range only if the scale is a power of two times `finest`.
    """
    shift = np.floor(np.log2(scales / finest))
    if layer.pointwise:  # then its one weight can be made a whole number
        weights = sum(
            abs(scaled_weight(t.weight, grids[t.source], t.depthwise)).sum((1, 2, 3)) for t in layer.terms
        )
        codes = np.maximum(weights / scales * 2**shift, 1)
        return codes / np.floor(codes * (1 + 1e-6))
    noise = rounding_noise(layer, grids, inputs)
    stretch = finest * 2 ** (shift + 1) / scales * (1 + 1e-6)
    return np.where(stretch**2 * (1 + noise / 4 ** (shift + 1)) < 1 + noise / 4**shift, stretch, 1)


def rounding_noise(layer: Layer, grids: Grids, inputs: Arrays) -> np.ndarray | float:
    """The variance that rounding the weights adds to an accumulator, over that of rounding one number."""
    noise = 0.0
    for term in filter(mixes, layer.terms):
        sample = inputs[term.source][:8]
        variances = sample.var(axis=(0, 2, 3)) / grids[term.source].scale ** 2 * FEEDBACK_GAIN
        noise = noise + (variances if term.depthwise else variances.sum()) * term.weight[0, 0].size
    return noise


def rounded_term(term: Term, units: np.ndarray, grids: Grids, inputs: np.ndarray, slow: bool) -> Term:
    """With whole weights, for the source's integers. `inputs` are the source's values in calibration."""
    source = grids[term.source]
    weight = scaled_weight(term.weight, source, term.depthwise) / per_row(units).astype(np.float32)
    if not mixes(term):
        return replace(term, weight=np.rint(weight).astype(np.int32))
    rows, taps = len(weight), weight[0, 0].size
    ease = TWO_STEPS if slow else 1
    flat, steps = weight.reshape(rows, -1), steps_of_weights(term)
    windows = _windows(term, inputs) / source.scale.astype(np.float32)[:, None]  # samples × channels × taps
    if term.depthwise:
        result = _with_feedback(flat[:, None], windows.swapaxes(0, 1), steps, ease)[:, 0]
    else:
        result, windows = np.zeros_like(flat), windows.reshape(len(windows), -1)
        width = max(WIDEST_BLOCK // (LANES * taps), 1) * LANES * taps
        for start in range(0, flat.shape[1], width):
            used = start + np.flatnonzero(flat[:, start : start + width].any(0))
            if used.size:
                result[:, used] = _with_feedback(
                    flat[None, :, used], windows[None, :, used], steps[used], ease
                )[0]
    return replace(term, weight=result.reshape(weight.shape).astype(np.int32))


def _windows(term: Term, inputs: np.ndarray) -> np.ndarray:
    """What the kernel sees at some random places: samples × channels × taps."""
    window, random, samples = term.window, np.random.default_rng(0), []
    for picture in inputs:
        padded = np.pad(picture, [(0, 0), *zip(window.before, window.after, strict=True)])
        view = patches(padded.transpose(1, 2, 0), window)
        area = view.shape[0] * view.shape[1]
        places = random.choice(area, min(area, SAMPLES // len(inputs)), replace=False)
        samples.append(view[np.divmod(places, view.shape[1])].reshape(len(places), -1, len(picture)))
    return np.concatenate(samples).swapaxes(1, 2)


def _with_feedback(weights: np.ndarray, samples: np.ndarray, steps: np.ndarray, ease: int) -> np.ndarray:
    """Rounds one input's weights at a time, and lets the later ones make up for the error.

    This is GPTQ (Frantar et al. 2022). With the inputs' covariance factored as `U·Uᵀ`, U upper triangular,
    an error `e` in the weights costs `|e·U|²`. Column `k` of that product involves only weights up to `k`,
    so weight `k` is chosen to bring it nearest to zero. The bias makes up for the mean.

    `weights` are groups × outputs × inputs, and `samples` are groups × count × inputs. Zeros stay zero, and
    weights that share one of the array's `steps` keep within `ease` times its limit.
    """
    count, inputs = samples.shape[1:]
    centred = samples - samples.mean(1, keepdims=True)
    covariance = (centred.swapaxes(1, 2) @ centred).astype(np.float64) / count
    # The fewer the samples, the less they are trusted. Rounding adds a twelfth to each input's variance.
    damping = np.einsum("gii->g", covariance) / inputs * (0.003 + 0.15 * inputs / count) + 1 / 12
    covariance += damping[:, None, None] * np.eye(inputs)
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    feedback = np.ascontiguousarray((upper / np.einsum("gii->gi", upper)[:, None]).swapaxes(1, 2), np.float32)

    wanted = np.ascontiguousarray(weights.swapaxes(1, 2))  # groups × inputs × outputs
    errors, steps = np.zeros_like(wanted), np.unique(steps, return_inverse=True)[1]
    room = np.full((steps.max() + 1, *wanted[:, 0].shape), LANE_LIMIT * ease, np.float32)
    largest = (wanted != 0) * np.float32(WEIGHT_LIMIT * ease)
    for start in range(0, inputs, BATCH):
        aims = (
            wanted[:, start : start + BATCH] + feedback[:, start : start + BATCH, :start] @ errors[:, :start]
        )
        for k in range(start, min(start + BATCH, inputs)):
            aim = aims[:, k - start] + (feedback[:, k, None, start:k] @ errors[:, start:k])[:, 0]
            left, most = room[steps[k]], largest[:, k]
            limit = np.minimum(left, most)
            raised = np.maximum(np.rint(aim), -limit)
            whole = np.minimum(raised, limit)
            room[steps[k]] -= abs(whole)
            errors[:, k] = wanted[:, k] - whole
    return np.rint(wanted - errors).swapaxes(1, 2)
