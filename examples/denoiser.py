"""Trains a small denoiser with Brevitas, exports it, and runs it on the RTL.

    python examples/denoiser.py [FOLDER]

The folder gets denoiser.onnx, which `unhaze run --model` takes, and the pictures before and after.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from skimage import data
from torch import nn

from unhaze import Dehazer, metrics, quantisers
from unhaze.qonnx_io.export import export

NOISE = 25  # levels


class Denoiser(nn.Module):
    def __init__(self, width: int = 18) -> None:
        super().__init__()
        self.pixels = quantisers.pixels()
        self.noise = nn.Sequential(
            quantisers.Conv2d(3, width, 3, padding=1),
            quantisers.activation(signed=False),
            quantisers.Conv2d(width, width, 3, padding=1),
            quantisers.activation(signed=False),
            quantisers.Conv2d(width, 3, 3, padding=1),
        )

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        picture = self.pixels(picture)
        return self.pixels(picture - self.noise(picture - 0.5))


def train(steps: int) -> Denoiser:
    torch.manual_seed(0)
    photo = torch.tensor(data.astronaut()).permute(2, 0, 1) / 256
    crops = photo.unfold(1, 32, 16).unfold(2, 32, 16).flatten(1, 2).transpose(0, 1)
    network = Denoiser()
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        clean = crops[torch.randint(len(crops), (8,))]
        loss = nn.functional.mse_loss(network(clean + torch.randn_like(clean) * NOISE / 256), clean)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


def main(folder: Path, steps: int = 400) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(export(train(steps)), folder / "denoiser.onnx")

    clean = data.chelsea()[80:177, 110:241]
    noisy = np.random.default_rng(0).normal(clean, NOISE).round().clip(0, 255).astype(np.uint8)
    with Dehazer(folder / "denoiser.onnx", "rtl") as core:  # which checks itself against the golden model
        result = core(noisy)
    Image.fromarray(np.hstack([noisy, result])).save(folder / "before-after.png")
    print(f"PSNR {metrics.psnr(noisy, clean):.1f} dB before, {metrics.psnr(result, clean):.1f} dB after")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/denoiser"))
