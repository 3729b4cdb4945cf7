"""What earlier releases wrote still works. The folders beside this file must never be regenerated."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import viewlearn

HERE = Path(__file__).parent


@pytest.mark.parametrize("name, probabilities", [("format-1", False), ("format-2", True), ("format-3", False)])
def test_a_kept_model_still_predicts_what_it_did(name, probabilities):
    found = viewlearn.load(HERE / name, exact=True).predict(np.load(HERE / name / "images.npy"), probabilities)
    found, expected = pd.read_csv(io.StringIO(found.to_csv(index=False))), pd.read_csv(HERE / name / "predictions.csv")
    assert expected.iloc[:, 1].nunique() > 1
    pd.testing.assert_frame_equal(found, expected, atol=2e-3, rtol=0)


def test_a_finished_run_of_format_1_serves_as_init(table, tmp_path):
    shutil.copytree(HERE / "format-1", tmp_path / "old" / "model")
    shutil.copy(HERE / "format-1-recipes" / "finetune.yaml", tmp_path / "old" / "config.yaml")
    (tmp_path / "old" / "metrics.json").write_text("{}")
    options = {"steps": 1, "learning_rate": 1e-9, "head": "sord"}
    model = viewlearn.finetune(table, init=tmp_path / "old", out=tmp_path / "new", **options).model
    old = load_file(HERE / "format-1" / "model.safetensors")
    for name, weights in model.encoder.named_parameters():
        torch.testing.assert_close(weights, old[f"encoder.{name}"])
    assert np.isin(old["seen"].numpy().view("u8"), model.seen).all()


def recipe_of_format_1(verb, data, folder):
    text = (HERE / "format-1-recipes" / f"{verb}.yaml").read_text().replace("labels.csv", str(data))
    text = text.replace("- lo\n- mid\n- hi\n- top\n", "- small\n- medium\n- large\n")
    folder.mkdir()
    (folder / "config.yaml").write_text(text.replace("minutes: 0.1", "minutes: 0.02"))
    return folder / "config.yaml"


def test_a_recipe_of_format_1_reruns_and_an_unfinished_run_starts_again(graded, tmp_path):
    recipe = recipe_of_format_1("finetune", graded, tmp_path / "old")
    rerun = viewlearn.finetune(config=recipe, out=tmp_path / "new")
    assert rerun.model.encoder.config.image_size == (16, 16)
    assert rerun.model.outputs[0].target.levels == ("small", "medium", "large")

    (checkpoints := recipe.with_name("checkpoints")).mkdir()
    (checkpoints / "data.txt").write_text("8fa46bc269aa0b6a")
    torch.save({"done": 10, "weights": {"objective.head.weight": torch.zeros(1)}}, checkpoints / "finetune.pt")
    weights = [run.path / "model" / "model.safetensors" for run in (rerun, viewlearn.resume(recipe.parent))]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_an_unfinished_fit_of_format_1_starts_again_without_its_plan(table, tmp_path):
    recipe = recipe_of_format_1("fit", table, tmp_path / "old")
    (checkpoints := recipe.with_name("checkpoints")).mkdir()
    (checkpoints / "data.txt").write_text("8fa46bc269aa0b6a")
    result = viewlearn.resume(recipe.parent)
    assert result.metrics["out_of_fold"]["all"]["count"] == 160 and "public_size" not in recipe.read_text()
