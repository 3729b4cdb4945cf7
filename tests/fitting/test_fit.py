import numpy as np
import pytest

import viewlearn
from viewlearn.data import load_dataset
from viewlearn.fitting import plan as planning
from viewlearn.fitting.demo import demo_data
from viewlearn.fitting.pace import Pace
from viewlearn.settings import FitSettings

PLAN = {"width": 4, "image_size": 16, "scratch": 30, "views": 3, "pretrain": 5, "tune": 60, "teach": 10}
PLAN |= dict.fromkeys(("public_size", "public", "public_tune", "public_teach"), 0)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return demo_data(tmp_path_factory.mktemp("demo"), images={"train": 60, "val": 30, "test": 30, "unlabeled": 80})


def test_fit_delivers_the_best_on_validation_and_its_config_reruns_it(counting, tmp_path):
    result = viewlearn.fit(counting, plan=PLAN, out=tmp_path / "a")
    errors = result.metrics["validation_errors"]
    assert list(errors) == ["a constant guess", "from scratch", "pretrained, tuned", "pretrained, self-trained"]
    assert result.metrics["val"]["all"]["mae"] == pytest.approx(min(errors.values()))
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
    assert {path.name for path in (tmp_path / "stages").iterdir()} == {"scratch", "frozen", "public", "public-long"}


def test_offline_and_on_gray_images_fit_plans_for_itself(gray, tmp_path, capsys):
    result = viewlearn.fit(gray, minutes=0.2, init="timm/resnet10t.c3_in1k", out=tmp_path)
    assert "without public weights" in capsys.readouterr().err
    assert "pretrained, tuned" in result.metrics["comparison"] and not (tmp_path / "stages" / "views").exists()


@pytest.mark.parametrize("seconds", [60, 200, 600])
def test_the_planned_steps_fit_the_time(seconds, counting, monkeypatch):
    monkeypatch.setattr(planning.Pace, "of", lambda encoder, reading: Pace(encoder.width / 4000, 1e-4))
    plan = planning.make_plan(FitSettings(data="", init="none"), load_dataset(counting, size=48), seconds)
    steps = plan.scratch + 3.6 * plan.pretrain + plan.tune + plan.teach
    assert 0.3 * seconds < steps * plan.width * 16 / 4000 < seconds


@pytest.mark.slow
def test_the_demo_beats_a_constant_and_training_from_scratch(tmp_path):
    result = viewlearn.demo(out=tmp_path)
    errors = {name: scores["all"]["mae"] for name, scores in result.metrics["comparison"].items()}
    assert result.metrics["test"]["all"]["mae"] < errors["from scratch"] < errors["a constant guess"]
