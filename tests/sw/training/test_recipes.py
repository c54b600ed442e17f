import pytest
from msgspec.structs import replace

from unhaze.errors import UnhazeError
from unhaze.nets import catalogue
from unhaze.nets.checkpoint import Model
from unhaze.training import learner, plans, recipe, trainer

HEAD = 'version = 1\nnetwork = "realtime"\n'
STAGE = '[[stages]]\nloss = "grid"\nsteps = 2\nbatch = 2\nrate = 0.01\nsizes = [[32, 32]]\n'


def checked(name_or_path, processes=2):
    plan = recipe.load(name_or_path)
    trainer.check(
        plan, Model(plan.network, plan.options, catalogue.build(plan.network, plan.options)), processes
    )
    return plan


@pytest.mark.parametrize("name", recipe.shipped())
def test_shipped_recipes_are_valid_and_end_quantised(name):
    assert checked(name, processes=1).stages[-1].quantised


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2\nnovelty = 1", "version 2; upgrade"),
        ("version = ", "not a valid recipe"),
        (HEAD + STAGE + "step = 3", "unknown field `step`"),
        (HEAD + STAGE + "epochs = 3", "either `steps` or `epochs`"),
        (HEAD + STAGE.replace("0.01", "-1"), "rate"),
        (HEAD + STAGE + "quantised = true\n" + STAGE, "must be quantised too"),
        (HEAD + STAGE.replace("grid", "spectral"), "its loss must be one of grid"),
        (HEAD + STAGE.replace("[32, 32]", "[620, 460]"), "whole grid blocks"),
        (HEAD + STAGE.replace("batch = 2", "batch = 3"), "multiple of the 2 processes"),
        (HEAD + STAGE + 'frozen = ["tem"]', "names no part"),
    ],
)
def test_a_wrong_recipe_is_refused_before_training(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(UnhazeError, match=message):
        checked(tmp_path / "recipe.toml")


def test_a_recipe_as_notepad_saves_it_with_a_name_in_any_case(tmp_path):
    text = (recipe.SHIPPED / "realtime.toml").read_text().replace('"realtime"', '"RealTime"')
    (tmp_path / "recipe.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert recipe.load(tmp_path / "recipe.toml") == recipe.load("Realtime")


def test_a_recipe_can_borrow_a_shipped_one_s_data(tmp_path):
    (tmp_path / "recipe.toml").write_text(HEAD + 'data = "Realtime"\n' + STAGE)
    assert recipe.load(tmp_path / "recipe.toml").data == recipe.load("realtime").data


@pytest.mark.parametrize("name", catalogue.NETWORKS)
def test_from_scratch_never_starts_from_weights(name):
    plan = plans.for_folder(name, from_scratch=True)
    assert (plan.network, plan.start) == (name, None)


def test_the_g2d_papers_schedule():
    stage = recipe.in_steps(recipe.load("paper-g2d"), 32).stages[0]  # one step an epoch
    rates = [learner.learning_rate(stage, step) for step in (24, 49, 525, 999)]
    assert stage.steps == 1000
    assert rates == pytest.approx([4e-4, 8e-4, 4.04e-4, 8e-6], rel=1e-3)


def test_the_temhrm_papers_schedule():
    stage = replace(recipe.load("paper-temhrm").stages[0], steps=1000)
    assert learner.learning_rate(stage, 300) == pytest.approx(5e-4 * 0.96**30, rel=0.01)
