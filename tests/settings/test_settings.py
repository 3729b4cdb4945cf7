from pathlib import Path

import pytest

from viewlearn import InputError
from viewlearn.cli import VERBS
from viewlearn.settings import FinetuneSettings, PretrainSettings, read_recipe

RECIPE = "head: balanced-mse\nlearning_rate: 1e-3\nlevels: [no, mild, sévère]\nflip: false\n"
NEEDED = {"runs": ["a", "b"], "data": "labels.csv", "run": "run", "images": "images", "name": "gaps"}
RECIPES = sorted((Path(__file__).parents[2] / "configs").rglob("*.yaml"))


def resolve(tmp_path, content, **options):
    (tmp_path / "recipe.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return FinetuneSettings.resolve(tmp_path / "recipe.yaml", data="labels.csv", **options)


def test_flags_win_over_the_file_and_the_file_over_defaults(tmp_path):
    settings = resolve(tmp_path, RECIPE, head="hca", learning_rate=None)
    assert (settings.head, settings.learning_rate, settings.seed) == ("hca", 0.001, 0)
    assert settings.levels == ("no", "mild", "sévère") and settings.flip is False


@pytest.mark.parametrize(
    "variant",
    [
        RECIPE.encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.replace("\n", "\r\n"),
        "# My recipe\n\n---\n" + RECIPE.replace("\n", "  \n\n"),
        RECIPE.replace("learning_rate", "Learning-Rate").replace("balanced-mse", "Balanced_MSE"),
        RECIPE.replace("[no, mild, sévère]", "no, mild, sévère").replace("false", "No"),
        RECIPE.replace("1e-3", "'0.001'") + "epochs:\ninit: null\n",
    ],
)
def test_a_recipe_as_people_save_it(tmp_path, variant):
    assert resolve(tmp_path, variant) == resolve(tmp_path, RECIPE)


@pytest.mark.parametrize(
    "content, message",
    [
        ("learning_rate: 0,001", "--learning-rate is '0,001'"),
        ("epoch: 3", "did you mean 'epochs'"),
        ("epochs: 3\nEpochs: 4", "line 2: 'Epochs' is set twice"),
        ("epochs: 0", "--epochs is '0'"),
        ("epochs: 2\nsteps: 5", "give one"),
        ("head: ridge", "'sord'"),
        ("verb: pretrain", "recipe for `pretrain`"),
        ("- a\n- b", "setting: value"),
        ("head: [", "cannot read the recipe"),
        ("learning_rate: nan", "finite"),
        ("gaps: 9:1", "--gaps"),
    ],
)
def test_a_bad_recipe_gets_one_line_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        resolve(tmp_path, content)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("verb", VERBS)
def test_every_choice_survives_a_saved_recipe_and_has_help(verb, tmp_path):
    assert verb.__doc__ and all(field.description for field in verb.model_fields.values())
    needed = {name: NEEDED[name] for name in verb.positional}
    choices = [{name: word} for name in verb.model_fields for word in verb.choices(name)]
    for choice in [{}, *choices]:
        settings = verb.resolve(**needed | choice)
        (tmp_path / "config.yaml").write_text(settings.recipe())
        assert verb.resolve(tmp_path / "config.yaml") == settings


def test_paths_are_saved_absolute_and_names_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab").mkdir()
    settings = PretrainSettings.resolve(data="lab", views="Lab")
    assert (settings.data, settings.views) == (str(tmp_path / "lab"), "lab")


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_shipped_recipes_hold_only_what_differs_from_the_defaults(path):
    recipe = read_recipe(path)
    verb = next(verb for verb in VERBS if verb.verb == recipe["verb"])
    settings = verb.resolve(path, **{name: NEEDED[name] for name in verb.positional if name not in recipe})
    assert [
        name for name, field in verb.model_fields.items() if name in recipe and getattr(settings, name) == field.default
    ] == []


def test_a_flag_for_the_length_replaces_the_recipes(tmp_path):
    assert resolve(tmp_path, "epochs: 3", steps=5).epochs is None
