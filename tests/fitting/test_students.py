"""The student of the shared views, and `--small`."""

import numpy as np
import pandas as pd
import pytest

import viewlearn
from viewlearn.learners.budget import Budget
from viewlearn.training.loop import Loop

STUDENT = "ResNet-18, taught the shared views"
TUNED = f"{STUDENT}, then tuned"
LEVELS = np.random.default_rng(0).random(760).round(3)


@pytest.fixture(scope="module")
def pictures():
    """Their brightness is their level."""
    grain = np.random.default_rng(0).normal(0, 25, (len(LEVELS), 16, 16))
    return list(np.clip(30 + 190 * LEVELS[:, None, None] + grain, 0, 255).astype("u1"))


@pytest.fixture
def fit(narrow_resnets, write_data, pictures, tmp_path, monkeypatch):
    """Of the first 660 pictures, the first 100 are labeled. Choices are made by the ends of their names."""
    source = write_data(pictures[:660], LEVELS[:660])

    def run(labels=LEVELS[:100], choices=(), in_details=False, out="run", columns=(), **options):
        ends = dict(choices) or {f"{STUDENT}: steps": 40, f"{TUNED}: folds": 5, f"{TUNED}: steps": 6}
        ends = ends | {"choosing views: images": 0, "images": 560}
        answer = lambda _, name, choose: next((value for end, value in ends.items() if name.endswith(end)), 0)  # noqa: E731
        if "plan" not in options:
            monkeypatch.setattr(Budget, "decide", answer)
            monkeypatch.setattr(Budget, "revise", lambda _, name, planned, choose: planned)
        monkeypatch.setattr("viewlearn.learners.frozen.Frozen.in_details", in_details)
        table = pd.read_csv(source).drop(columns="split").assign(size=pd.Series(labels), **dict(columns))
        table.to_csv(source.with_name("few.csv"), index=False)
        options = {"backbones": "timm/resnet18.tv_in1k", "image_size": 32, "metric": "mae"} | options
        return viewlearn.fit(source.with_name("few.csv"), out=tmp_path / out, **options)

    return run


def test_small_delivers_one_network_whose_held_out_error_holds_on_new_images(fit, pictures):
    result = fit(small=True)
    (member,), comparison = result.model.members, result.metrics["comparison"]
    assert member.name == STUDENT and member.encoder.config.stages == 3
    assert list(comparison)[-2:] == ["All models together", "The small network"]
    error = np.abs(result.model.predict(pictures[660:])["prediction"].astype(float) - LEVELS[660:]).mean()
    assert error < comparison["A constant"]["all"]["mae"] / 3
    assert error == pytest.approx(result.metrics["out_of_fold"]["all"]["mae"], rel=0.35)
    assert len(result.model.seen) == 660 and len(result.model.seen_unlabeled) == 560


def test_on_shuffled_labels_neither_the_student_nor_its_tuned_form_learns_anything(fit):
    labels = np.random.default_rng(1).permutation(LEVELS[:100])
    found = fit(labels, small=True, in_details=True)
    assert not found.metrics["learned"] and len(found.model.members) == 1
    for name in (STUDENT, TUNED):
        assert found.metrics["comparison"][name]["all"]["mae"] > 0.9 * np.abs(labels - np.median(labels)).mean()


def test_an_ensemble_credits_the_student_to_the_views(fit):
    found = fit().metrics
    assert STUDENT in found["comparison"] and "The ensemble" in found["comparison"]
    assert found["views"]["Networks trained on views, beside all other models"]["images"] == 660


def test_images_of_a_labeled_group_are_kept_from_the_student(fit):
    choices = {"ResNet-18, tuned: folds": 2, "ResNet-18, tuned: steps": 3}
    result = fit(choices=choices, columns={"patient": np.arange(660) % 100}, small=True)
    assert STUDENT not in result.metrics["comparison"]
    assert [member.name for member in result.model.members] == ["ResNet-18, tuned, fold 2"]


def test_small_says_so_when_there_is_no_time_for_it(fit):
    assert (
        "No small network could be trained" in fit(choices={f"{STUDENT}: images": 0}, small=True).metrics["warnings"][0]
    )


def test_the_clock_cuts_a_student_that_a_complete_plan_does_not_name(fit, monkeypatch):
    steps, reseed = [], Loop.reseed
    monkeypatch.setattr(Loop, "reseed", lambda loop, step: (steps.append(step), reseed(loop, step)))
    monkeypatch.setattr(Budget, "spent", property(lambda _: 100.0 * len(steps)))
    plan = {"choosing views: images": 0, "complete": 1}
    assert STUDENT in fit(plan=plan, small=True, minutes=50).metrics["comparison"]
    assert 25 <= len(steps) <= 31


def test_a_start_that_has_seen_nearly_all_labels_is_no_student(fit):
    first = fit(LEVELS[:90], small=True, out="first")
    found = fit(choices={"steps": 5}, small=True, init=first.path).metrics
    assert not any("taught" in name for name in found["comparison"]) and found["out_of_fold"]["all"]["count"] == 100


def test_small_needs_no_download(fit):
    result = fit(choices={"scratch: folds": 2, "scratch: steps": 3}, small=True, init="none")
    assert [member.encoder.config.architecture for member in result.model.members] == ["small"]


def test_a_stop_while_the_student_learns_resumes_to_the_same_model(fit, monkeypatch):
    unbroken, reseed = fit(small=True, out="unbroken"), Loop.reseed

    def stopping(loop, step):
        if step == 25:
            raise KeyboardInterrupt
        reseed(loop, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "reseed", stopping)
        fit(small=True)
    runs = unbroken.path, viewlearn.resume(unbroken.path.with_name("run")).path
    assert len({(run / "model" / "model.safetensors").read_bytes() for run in runs}) == 1
