import math

import pytest
import torch

from unhaze.nets import catalogue
from unhaze.nets.checkpoint import Model
from unhaze.training import cluster
from unhaze.training.learner import Learner
from unhaze.training.recipe import Stage

STEPS = 12
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def losses(kind):
    """Of each step of a small g2D-Net, which learns to darken noise of two sizes in turn."""
    torch.manual_seed(0)
    with cluster.joined(kind) as processes:
        network = catalogue.build("g2d", {"depth": 1, "width": 8}).to(processes.device)
        stage = Stage("mse", batch=4, rate=2e-3, steps=STEPS, batch_statistics=True)
        learner, found = Learner(Model("g2d", {}, network), stage, processes), []
        for step in range(STEPS):
            hazy = torch.randint(128, 256, (4, 3, 16, 16 + step % 2 * 8), dtype=torch.uint8)
            batch = {"hazy": hazy.to(processes.device), "clear": (hazy - 64).to(processes.device)}
            found.append(learner.find_gradients(batch, math.inf)[0])
            learner.update(step)
    return found


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=NO_GPU)])
def test_updates_lower_the_loss(kind):
    first, *_, last = losses(kind)
    assert last < first / 4


@NO_GPU
def test_steps_on_a_gpu_follow_those_on_a_cpu():
    assert losses("cuda") == pytest.approx(losses("cpu"), rel=0.05)
