"""Default augmentation keeps the target, in `finetune` and in `pretrain`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import viewlearn

SIMCLR = {"flip": False, "crop_area": 0.2, "shift": 0, "jitter": 0.5, "gray": 0.2, "blur": 0}


def steering(random, value):
    picture = random.integers(0, 60, (16, 16, 3))
    picture[:, int(value * 14) : int(value * 14) + 2] += 180
    return picture


def ripeness(random, value):
    return np.array([100 + 30 * value, 130 - 30 * value, 60]) + random.integers(0, 20, (16, 16, 3))


@pytest.fixture(scope="module")
def tables(write_data):
    random = np.random.default_rng(0)
    values = random.random(300)
    return {
        draw: write_data([draw(random, value).astype("u1") for value in values], values.round(4))
        for draw in (steering, ripeness)
    }


def relabeled(table, change):
    """A copy beside it, with the labels that `change` makes of the table."""
    rows = pd.read_csv(table)
    rows.assign(size=change(rows)).to_csv(copy := table.with_name("relabeled.csv"), index=False)
    return copy


@pytest.mark.parametrize(
    "draw, expected",
    [
        (steering, {"flip": False, "crop_area": 1, "shift": 0}),
        (ripeness, {"jitter": 0, "flip": True, "crop_area": 0.7}),
    ],
)
def test_a_change_that_ruins_the_target_is_left_off(draw, expected, tables, tiny, tmp_path):
    metrics = viewlearn.finetune(tables[draw], epochs=30, learning_rate=0.02, out=tmp_path, **tiny).metrics
    assert expected.items() <= metrics["augmentation"].items() and metrics["undecided"] == []
    assert metrics["test"]["all"]["mae"] < 0.1
    report = (tmp_path / "report.html").read_text()
    assert "Error against shared information" in report and "In training: " in report


@pytest.mark.parametrize(
    "draw, expected", [(steering, {"crop_area": 1, "shift": 0}), (ripeness, {"jitter": 0, "gray": 0, "crop_area": 0.2})]
)
def test_pretraining_leaves_out_what_loses_the_label(draw, expected, tables, tiny, tmp_path):
    used = viewlearn.pretrain(tables[draw], views="simclr", steps=1, out=tmp_path, **tiny).metrics["augmentation"]
    assert expected.items() <= used.items()


@pytest.mark.parametrize("draw", [steering, ripeness])
def test_side_and_color_survive_default_pretraining(draw, tables, tiny, tmp_path):
    encoder = viewlearn.pretrain(tables[draw], epochs=10, out=tmp_path / "encoder", **tiny)
    options = {"init": encoder.path, "epochs": 30, "learning_rate": 0.02, "out": tmp_path / "tuned"}
    assert viewlearn.finetune(tables[draw], **options, **tiny).metrics["test"]["all"]["mae"] < 0.05


@pytest.mark.parametrize("verb", [viewlearn.finetune, viewlearn.pretrain])
def test_options_win_over_the_labels(verb, tables, tiny, tmp_path):
    given = {"flip": True, "crop_area": 0.5, "shift": 0.2}
    used = verb(tables[steering], steps=1, out=tmp_path, **given, **tiny).metrics["augmentation"]
    assert given.items() <= used.items()


@pytest.mark.parametrize("labels", ["refused", "only outside training", "constant"])
def test_without_training_labels_pretraining_keeps_its_defaults(labels, tables, tiny, tmp_path):
    table, options = tables[steering], {"views": "simclr", "steps": 1, "keep_label": labels != "refused"}
    if labels != "refused":
        blank = np.nan if labels == "only outside training" else 0.5
        table = relabeled(table, lambda rows: rows["size"].where(rows["split"] != "train", blank))
    assert viewlearn.pretrain(table, out=tmp_path, **options, **tiny).metrics["augmentation"] == SIMCLR


def test_two_equal_views_are_refused(tables, tiny, tmp_path):
    nothing = {"crop_area": 1, "jitter": 0, "blur": 0}
    with pytest.raises(viewlearn.InputError, match="two views would be equal"):
        viewlearn.pretrain(tables[steering], views="simclr", steps=1, out=tmp_path, **nothing, **tiny)


def test_a_judge_without_skill_lets_in_only_slight_crops(tables, tiny, tmp_path):
    table = relabeled(tables[steering], lambda rows: np.random.default_rng(1).permutation(rows["size"]))
    metrics = viewlearn.finetune(table, steps=1, head="l1", jitter=0.1, out=tmp_path, **tiny).metrics
    assert metrics["augmentation"] == {"flip": False, "crop_area": 0.9, "shift": 0, "jitter": 0.1}
    assert metrics["undecided"] == ["flip", "crop_area"]


def test_a_resumed_run_keeps_its_choice_and_takes_an_earlier_releases_checkpoint(tables, tiny, tmp_path):
    viewlearn.finetune(tables[steering], steps=1, head="l1", out=tmp_path, **tiny)
    (tmp_path / "metrics.json").unlink()
    shutil.rmtree(tmp_path / "model")
    record, checkpoint = tmp_path / "checkpoints" / "views.json", tmp_path / "checkpoints" / "finetune.pt"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"changes": {"flip": True}}))
    state = torch.load(checkpoint)
    state["weights"]["_extra_state"] = {"verdicts": {}, "held": 0}
    torch.save(state, checkpoint)
    assert viewlearn.resume(tmp_path).metrics["augmentation"]["flip"]


def test_a_network_that_has_learned_the_labels_does_not_judge_the_views(table, tuned, tiny, tmp_path):
    for name, options in {"fresh": tiny, "again": {"init": tuned.path}}.items():
        viewlearn.finetune(table, steps=1, head="l1", out=tmp_path / name, **options)
    fresh, again = ((tmp_path / name / "checkpoints" / "views.json").read_text() for name in ("fresh", "again"))
    assert json.loads(fresh)["trials"] and fresh == again
