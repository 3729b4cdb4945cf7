import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import viewlearn
from viewlearn.data import load_dataset
from viewlearn.fitting.costs import Counts
from viewlearn.commands.demo import demo_data
from viewlearn.fitting.pace import Pace
from viewlearn.fitting.plan import make_plan
from viewlearn.fitting.routes import choose
from viewlearn.runs import Result
from viewlearn.settings import FinetuneSettings, FitSettings
from viewlearn.commands import pretrain as pretraining

PLAN = {"width": 4, "image_size": 16, "scratch": 30, "views": 3, "pretrain": 5, "tune": 60, "teach": 10}
PLAN |= dict.fromkeys(("public_size", "public", "public_tune", "public_teach"), 0)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return demo_data(tmp_path_factory.mktemp("demo"), images={"train": 60, "val": 30, "test": 30, "unlabeled": 80})


def test_fit_delivers_no_worse_than_a_baseline_and_its_config_reruns_it(counting, tmp_path):
    result = viewlearn.fit(counting, plan=PLAN, out=tmp_path / "a")
    errors = result.metrics["validation_errors"]
    assert list(errors) == ["a constant guess", "from scratch", "pretrained, tuned", "pretrained, self-trained"]
    assert result.metrics["val"]["all"]["mae"] == pytest.approx(errors[result.metrics["chosen"]])
    assert errors[result.metrics["chosen"]] <= min(errors["a constant guess"], errors["from scratch"])
    assert "Learned: second view" in (result.path / "report.html").read_text()
    again = viewlearn.fit(config=result.path / "config.yaml", out=tmp_path / "b")
    assert again.metrics["comparison"] == result.metrics["comparison"]


def test_fit_falls_back_on_a_constant_when_nothing_is_better(write_data, discs, tmp_path):
    targets = np.where(np.isin(np.arange(200) % 5, (0, 3, 4)), 5.0, np.random.default_rng(0).uniform(1, 9, 200).round())
    result = viewlearn.fit(write_data(discs[0], targets), plan=PLAN | {"teach": 0}, out=tmp_path)
    assert result.metrics["chosen"] == "a constant guess"
    assert set(result.model.predict(discs[0])["prediction"]) == {5}


def test_a_start_that_leads_gets_the_rest_of_the_time(tuned, table, tmp_path):
    plan = PLAN | {"scratch": 2, "teach": 0, "public_size": 16, "public": 10, "public_tune": 20}
    viewlearn.fit(table, init=tuned.path, plan=plan, out=tmp_path)
    stages = {path.name for path in (tmp_path / "stages").iterdir()}
    assert stages == {"scratch", "frozen", "public", "public-scratch", "public-long"}


def test_offline_and_on_gray_images_fit_plans_for_itself(gray, tmp_path, capsys):
    result = viewlearn.fit(gray, minutes=0.2, init="timm/resnet10t.c3_in1k", out=tmp_path)
    assert "without the public weights" in capsys.readouterr().err
    assert "pretrained, tuned" in result.metrics["comparison"] and not (tmp_path / "stages" / "views").exists()


def test_with_unlabeled_images_every_good_model_teaches_the_leading_start(tuned, table, discs, tmp_path):
    (more := tmp_path / "more").mkdir()
    for number, picture in enumerate(discs[0]):
        Image.fromarray(picture[::-1]).save(more / f"{number}.png")
    plan = PLAN | {"scratch": 2, "tune": 2, "public_size": 16, "public": 30, "adviser_size": 16, "adviser": 30}
    plan |= {"further": 2, "public_teach": 5, "taught": 50}
    starts = {"init": tuned.path, "adviser": tuned.path}
    result = viewlearn.fit(table, unlabeled=more, plan=plan, out=tmp_path / "run", **starts)
    student = FinetuneSettings.resolve(result.path / "stages" / "self-trained" / "config.yaml")
    errors = {path.parent: Result.of(path.parent) for path in result.path.glob("stages/*/metrics.json")}
    errors = {path.name: found.metrics["val"]["all"]["mae"] for path, found in errors.items() if "val" in found.metrics}
    assert Path(student.init).name == min("public", "further-tuned", key=errors.get)
    teachers = [errors[Path(teacher).name] for teacher in student.teachers]
    assert max(teachers) <= 1.25 * min(teachers) and min(teachers) <= errors["adviser"]


@pytest.mark.parametrize(
    "errors, chosen",
    [((9, 7.0, 7.1), "student"), ((9, 7.0, 7.5), "teacher"), ((7.0, 9, 7.1), "from scratch"), ((9, 8, 7), "student")],
)
def test_the_last_model_gives_way_to_a_baseline_at_once_and_to_a_teacher_beyond_chance(errors, chosen):
    figures = [{"val": {"all": {"mae": error, "mae_interval": [error - 1, error + 1]}}} for error in errors]
    assert choose(dict(zip(("from scratch", "teacher", "student"), figures, strict=True))) == chosen


def test_a_stopped_fit_resumes_to_the_same_model(counting, tmp_path, monkeypatch):
    unbroken = viewlearn.fit(counting, plan=PLAN, out=tmp_path / "a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pretraining, "shared_information", Mock(side_effect=KeyboardInterrupt))
        viewlearn.fit(counting, plan=PLAN, out=tmp_path / "b")
    assert viewlearn.resume(tmp_path / "b").metrics["comparison"] == unbroken.metrics["comparison"]


@pytest.mark.parametrize("seconds", [300, 900])
@pytest.mark.parametrize("unlabeled", [0, 200_000])
def test_both_routes_fill_the_time_and_keep_to_it(seconds, unlabeled, counting, tuned, monkeypatch):
    """Every network takes a millisecond to train on an image, and a third of that to predict."""
    monkeypatch.setattr(Pace, "of", lambda *_: Pace(1e-3, 3e-4, 3e-4))
    monkeypatch.setattr(Counts, "of", lambda _: Counts(10_000, unlabeled, 100, 100))
    settings = FitSettings(data="", init=tuned.path, adviser=tuned.path)
    plan = make_plan(settings, load_dataset(counting, size=48), time.monotonic() + seconds)
    first = 64 * (plan.scratch + plan.public) + 32 * plan.adviser + plan.taught * (2 + bool(plan.adviser)) * 0.3
    own = 384 * plan.views + 64 * plan.tune
    public = 64 * (plan.public + plan.public_tune + plan.public_teach)
    public += (128 * plan.further + 64 * plan.public) * bool(plan.further)
    for images in (own + 256 * plan.pretrain + 64 * plan.teach, public):
        assert 0.5 * seconds < (first + images) / 1000 < seconds


@pytest.mark.slow
def test_the_demo_beats_a_constant_and_training_from_scratch(tmp_path):
    result = viewlearn.demo(out=tmp_path)
    errors = {name: scores["all"]["mae"] for name, scores in result.metrics["comparison"].items()}
    assert result.metrics["test"]["all"]["mae"] < errors["from scratch"] < errors["a constant guess"]
