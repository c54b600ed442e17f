import json

import pytest
from msgspec.structs import replace

from unhaze.nets import catalogue
from unhaze.nets.checkpoint import Model
from unhaze.training import published, recipe, trainer
from unhaze.training.comparison import SHORT_STAGES, verdict
from unhaze.training.published import TABLES, Row, Table
from unhaze_cli.main import main


@pytest.mark.parametrize(
    ("gain", "published_gain", "expected"),
    [
        (0.3, 1, "cannot tell"),
        (-0.3, None, "cannot tell"),
        (-0.5, -1, "agrees"),
        (0.5, 1, "agrees"),
        (0.5, -1, "disagrees"),
        (0.5, None, "better"),
        (-0.5, None, "worse"),
    ],
)
def test_only_a_gain_beyond_chance_counts(gain, published_gain, expected):
    assert verdict(gain, published_gain, chance=0.4) == expected


@pytest.mark.parametrize("name", TABLES)
def test_every_row_is_another_network_that_its_stages_can_train(name):
    counts = set()
    for row in TABLES[name].rows:
        plan = replace(recipe.load(row.recipe), stages=SHORT_STAGES[name])
        model = Model(plan.network, row.options, catalogue.build(plan.network, row.options))
        trainer.check(plan, model, 1)
        counts.add(sum(each.numel() for each in model.network.parameters()))
    assert len(counts) == len(TABLES[name].rows)


def test_the_command_prints_its_table_again_without_training(data, tmp_path, monkeypatch, capsys):
    small = {"depth": 1, "width": 4}
    rows = (
        Row("baseline", "paper-g2d", small, 36.07),
        Row("no-fft", "paper-g2d", small | {"fft": False}, 35.06),
    )
    monkeypatch.setattr(published, "TABLES", {"g2d": Table("Table 4", rows)})
    command = ["compare", str(data / "pairs"), "-o", str(tmp_path), "--size", "24x16", "--seeds", "2"]
    assert main([*command, "--steps", "2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["tables"]["g2d"]
    baseline, ablated = found["rows"]
    assert len(set(found["seeds"])) == 2 and baseline["psnr"] == pytest.approx(sum(found["seeds"]) / 2)
    assert ablated["gain"] == ablated["psnr"] - baseline["psnr"] and ablated["published_gain"] == -1.01

    monkeypatch.delattr(trainer.Trainer, "_step")
    assert main([*command, "--steps", "2"]) == 0
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("no-fft"))
    assert f"{ablated['psnr']:.2f}" in line and "35.06" in line
    assert main([*command, "--steps", "3"]) == 1  # budgets are never mixed
    assert "give a new folder" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["--seeds", "1"], ["--size", "30x20"], ["--size", "8x8"]])
def test_a_senseless_budget_is_refused(data, tmp_path, words, capsys):
    assert main(["compare", str(data / "pairs"), "-o", str(tmp_path / "runs"), *words]) == 1
    assert words[0] in capsys.readouterr().err and not (tmp_path / "runs").exists()
