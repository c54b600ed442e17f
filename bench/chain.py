"""Brevitas, qonnx, the golden model and the RTL on a real photo, and the FFT convolution's accuracy"""

from collections.abc import Iterator

import numpy as np
import torch

from unhaze import Dehazer
from unhaze.nets import checkpoint, exact
from unhaze.nets.layers import Network
from unhaze.qonnx_io import chain
from unhaze.qonnx_io.export import run_network
from unhaze.sizes import Size
from unhaze_cli.scene import hazy_scene

from .figure import Figure

ODD, SQUARE, LARGE = (97, 131), (256, 256), (460, 620)
FINE_BITS = 6  # below the input's step, so that the result's own rounding is out of the way


def photo(size: Size, multiple: int) -> np.ndarray:
    """Hazy, so that every layer has work to do, and padded as the back ends pad it."""
    rgb = hazy_scene(size)[0]
    padding = [(0, -side % multiple) for side in size]
    return np.pad(rgb.transpose(2, 0, 1), [(0, 0), *padding], "edge")


def signal_to_noise(reference: torch.Tensor, result: torch.Tensor) -> float:
    signal, noise = (each.var((2, 3)).sum() for each in (reference, result - reference))
    return 10 * float((signal / noise).log10())


def spectral_accuracy(network: Network, frame: np.ndarray) -> tuple[float, float]:
    """The worst layer's, against torch.fft: before its output is rounded to 8 bits, and after."""
    calls: list[tuple[exact.SpectralFilter, tuple, torch.Tensor]] = []
    layers = [module for module in network.modules() if isinstance(module, exact.SpectralFilter)]
    hooks = [layer.register_forward_hook(lambda *call: calls.append(call)) for layer in layers]
    run_network(network, frame)
    for hook in hooks:
        hook.remove()
    fine, coarse = [], []
    with torch.no_grad():
        for layer, (x, step, _), result in calls:
            wide = exact.SpectralFilter(x.shape[1], bits=16).eval()
            wide.weight = layer.weight
            fine.append(signal_to_noise(layer(x), wide(x, step, step / 2**FINE_BITS)))
            coarse.append(signal_to_noise(layer(x), result))
    return min(fine), min(coarse)


def figures(full: bool) -> Iterator[Figure]:
    for name in checkpoint.shipped():
        network = checkpoint.load(name).network
        for size in (ODD, SQUARE, LARGE) if name == "g2d" else (ODD, SQUARE):
            label, frame = f"{name} at {size[1]}×{size[0]}", photo(size, network.multiple)
            comparison = chain.compare(network, frame)
            idle = 100 * max(comparison.idle.values())
            yield Figure(f"{label}: mismatches", comparison.mismatches, "values", "measured", at_most=0)
            yield Figure(f"{label}: zero or saturated, at worst", idle, "% a layer", "measured", at_most=50)
            if name == "g2d" and size != ODD:
                fine, coarse = spectral_accuracy(network, frame)
                yield Figure(f"{label}: FFT convolution's SNR", fine, "dB", "measured", at_least=40)
                yield Figure(f"{label}: the same, rounded to 8 bits", coarse, "dB", "measured")
            with Dehazer(comparison.graph, "rtl") as dehazer:
                dehazer(hazy_scene(size)[0])
            wrong, cycles = (dehazer.statistics[key] for key in ("mismatches", "cycles"))
            yield Figure(f"{label}: mismatches on the RTL", wrong, "values", "simulated", at_most=0)
            yield Figure(f"{label}: on pynq-z2", cycles, "cycles", "simulated")
