"""Default augmentation keeps the target."""

import numpy as np
import pytest

import viewlearn
from viewlearn.training.trials import Trials
from viewlearn.views.augment import Augment


def steering(random, value):
    picture = random.integers(0, 60, (16, 16, 3))
    picture[:, int(value * 14) : int(value * 14) + 2] += 180
    return picture


def ripeness(random, value):
    return np.array([100 + 30 * value, 130 - 30 * value, 60]) + random.integers(0, 20, (16, 16, 3))


@pytest.mark.parametrize(
    "draw, expected",
    [(steering, {"flip": False, "crop_area": 1}), (ripeness, {"jitter": 0, "flip": True, "crop_area": 0.7})],
)
def test_a_change_that_ruins_the_target_is_left_off(draw, expected, write_data, tiny, tmp_path):
    random = np.random.default_rng(0)
    values = random.random(300)
    table = write_data([draw(random, value).astype("u1") for value in values], values.round(4))
    metrics = viewlearn.finetune(table, epochs=30, learning_rate=0.02, out=tmp_path, **tiny).metrics
    assert expected.items() <= metrics["augmentation"].items()
    assert metrics["test"]["all"]["mae"] < 0.1


def test_a_model_without_skill_lets_nothing_in():
    trials = Trials.of((16, 16), {"flip": None, "crop_area": None}, can_validate=True)
    trials.hold(0.5, lambda augment: np.ones(50), constant_error=1.0)
    assert trials.augment == Augment((16, 16)) and trials.is_due(0.6)


def test_a_change_that_still_hurts_after_training_with_it_is_put_out_for_good():
    trials = Trials(Augment((16, 16)), {"crop_area": "off"})
    verdicts = []
    for harm in (0.1, 0.1, 0.0):
        trials.hold(0.1, lambda change, harm=harm: np.full(50, 0.2 + harm * (change != Augment((16, 16)))), 1.0)
        verdicts.append(trials.verdicts["crop_area"])
    assert verdicts == ["on", "out", "out"]


@pytest.mark.parametrize("draw", [steering, ripeness])
def test_side_and_color_survive_default_pretraining(draw, write_data, tiny, tmp_path):
    random = np.random.default_rng(0)
    values = random.random(300)
    table = write_data([draw(random, value).astype("u1") for value in values], values.round(4))
    encoder = viewlearn.pretrain(table, epochs=10, out=tmp_path / "encoder", **tiny)
    tuned = viewlearn.finetune(table, init=encoder.path, epochs=30, learning_rate=0.02, out=tmp_path / "tuned", **tiny)
    assert tuned.metrics["test"]["all"]["mae"] < 0.05
