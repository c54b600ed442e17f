import json
import os
import signal
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unhaze.metrics import psnr
from unhaze.nets import checkpoint
from unhaze.training import cluster, datasets, recipe, trainer
from unhaze.training.soap import Soap
from unhaze.training.validation import dehazed
from unhaze_cli.main import main

DATA = 'version = 1\ndata = [{ folder = "pairs" }, { folder = "rooms" }, { folder = "photos" }]\n'


def stage(loss, *more, steps=3, rate=1e-3):
    lines = [
        f'loss = "{loss}"',
        f"steps = {steps}",
        "batch = 2",
        f"rate = {rate}",
        "sizes = [[32, 32]]",
        *more,
    ]
    return "\n".join(["[[stages]]", *lines, ""])


RECIPES = {
    "g2d": 'network = "g2d"\noptions = { depth = 1, width = 8 }\n'
    + stage("spectral", 'optimiser = "adamw"', "batch_statistics = true", "averaging = 0.5")
    + stage("psnr", "quantised = true", steps=2),
    "temhrm": 'network = "temhrm"\noptions = { width = 18 }\n'
    + stage("transmission", "averaging = 0.5", "bfloat16 = true", "echo = true", steps=6)
    + stage("ssim", "crop = 16", 'frozen = ["tem"]', steps=2),
    "realtime": 'network = "realtime"\n' + stage("grid", 'optimiser = "adamw"', rate=1e-4),
}


@pytest.fixture(autouse=True)
def quick_calibration(monkeypatch):
    monkeypatch.setattr(trainer, "CALIBRATION_SCENES", 2)
    monkeypatch.setattr(trainer, "CALIBRATION_SIZE", (32, 32))


def written(folder, name):
    (folder / "recipe.toml").write_text(DATA + RECIPES[name])
    return folder / "recipe.toml"


def train(plan, data, folder, **settings):
    with cluster.joined("cpu") as processes:
        return trainer.Trainer(recipe.load(plan), data, folder, trainer.Settings(**settings), processes).run()


def weights(path):
    return torch.cat([each.flatten() for each in checkpoint.load(path).network.state_dict().values()])


@pytest.mark.parametrize("name", ["g2d", "temhrm"])
def test_a_run_cut_off_after_every_step_ends_on_the_same_weights(name, data, tmp_path, monkeypatch):
    plan = written(tmp_path, name)
    train(plan, data, tmp_path / "whole")
    write = checkpoint.write

    def write_and_stop(path, *arguments):
        write(path, *arguments)
        if path.name == trainer.STATE:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "write", write_and_stop)
    for _ in range(sum(each.steps for each in recipe.load(plan).stages)):
        with pytest.raises(KeyboardInterrupt):
            train(plan, data, tmp_path / "cut", save_seconds=0)
    assert train(plan, data, tmp_path / "cut")
    for file in (trainer.FLOAT, trainer.QUANTISED, trainer.STATE):
        assert torch.equal(weights(tmp_path / "whole" / file), weights(tmp_path / "cut" / file))


KILLED_WHILE_SAVING = """
import os, signal, sys, torch
from pathlib import Path
from unhaze.training import cluster, recipe, trainer

def write_half(path, data, write=Path.write_bytes):
    second = (path.parent / trainer.STATE).exists()
    write(path, data[: len(data) // 2] if second else data)
    if second:
        os.kill(os.getpid(), signal.SIGKILL)

Path.write_bytes = write_half
plan, data, folder, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
with cluster.joined("cpu") as processes:
    settings = trainer.Settings(save_seconds=0)
    trainer.Trainer(recipe.load(plan), Path(data), Path(folder), settings, processes).run()
"""


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(written(folder, "realtime"), data, folder)
    return folder


def test_a_run_killed_in_the_middle_of_a_save_resumes(unbroken, data, tmp_path):
    plan = unbroken / "recipe.toml"
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, plan, data, tmp_path, str(torch.get_num_threads())]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert checkpoint.read(tmp_path / trainer.STATE)[2]["position"]["step"] == 1
    train(plan, data, tmp_path, workers=1)
    assert torch.equal(weights(unbroken / trainer.FLOAT), weights(tmp_path / trainer.FLOAT))


def test_two_processes_on_loopback_train_as_one_does(unbroken, data, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    unhaze = [
        os.path.join(os.path.dirname(sys.executable), "unhaze"),
        "train",
        data,
        "-o",
        tmp_path,
        "--json",
    ]
    result = subprocess.run(
        [sys.executable, *launch, *unhaze, "--recipe", unbroken / "recipe.toml", "--device", "cpu"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(result.stdout)["steps"] == 3
    one, two = (weights(folder / trainer.FLOAT) for folder in (unbroken, tmp_path))
    assert (one - two).abs().mean() < 1e-6  # each step moves a weight by up to 1e-4


def test_tensorboard_gets_curves_and_pictures(unbroken):
    tags = EventAccumulator(str(unbroken / "tensorboard")).Reload().Tags()
    assert {"loss/stage 1", "validation PSNR/pairs"} <= set(tags["scalars"])
    assert "hazy, dehazed, clear/pairs" in tags["images"]


def test_another_recipe_never_overwrites_a_run(unbroken, data, capsys):
    before = (unbroken / trainer.STATE).read_bytes()
    command = [
        "train",
        str(data),
        "-o",
        str(unbroken),
        "--recipe",
        str(unbroken / "recipe.toml"),
        "--steps",
        "9",
    ]
    assert main(command) == 1 and "another recipe" in capsys.readouterr().err
    assert (unbroken / trainer.STATE).read_bytes() == before


def test_the_time_budget_leaves_a_quantised_model(data, tmp_path, capsys):
    command = [
        "train",
        str(data / "rooms"),
        "-o",
        str(tmp_path),
        "--from-scratch",
        "--minutes",
        "0",
        "--json",
    ]
    assert main(command) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["finished"], summary["steps"]) == (False, 1)
    assert checkpoint.load(summary["model"]).exponents


@pytest.mark.parametrize("name", ["realtime", "g2d"])
def test_float_stages_start_where_quantised_weights_left_off(name, data, tmp_path):
    head = f'network = "{name}"\nstart = "{name}"\n'
    (tmp_path / "recipe.toml").write_text(DATA + head + stage("psnr", steps=1, rate=1e-9))
    train(tmp_path / "recipe.toml", data, tmp_path / "run")
    thawed = checkpoint.load(tmp_path / "run" / trainer.FLOAT)
    hazy, _ = datasets.pairs(data / "pairs")[0].read()
    expected = dehazed(checkpoint.load(name).network, hazy)
    assert not thawed.exponents and thawed.options == checkpoint.load(name).options
    assert psnr(dehazed(thawed.network, hazy), expected) > psnr(hazy, expected) + 6


def test_soap_beats_adam_on_a_badly_conditioned_regression():
    def error(kind):
        torch.manual_seed(0)
        mixing = torch.linalg.qr(torch.randn(16, 16)).Q * torch.logspace(0, -1.5, 16)
        weight = torch.randn(8, 16, requires_grad=True)
        optimiser = kind([weight], 0.1, weight_decay=0)
        for step in range(800):
            optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 800)
            optimiser.zero_grad()
            (weight @ mixing @ torch.randn(16, 8)).square().mean().backward()
            optimiser.step()
        return (weight @ mixing).square().mean()

    assert error(Soap) < error(torch.optim.AdamW) / 10
