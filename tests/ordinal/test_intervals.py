import json

import numpy as np
import pytest
from scipy.special import softmax

from ordinal import Intervals, Scale, TooFewToCalibrate, coverage

YEARS = np.arange(1, 81)
PRIOR = softmax(-YEARS / 12)
AGES = Scale(YEARS, (10_000 * PRIOR).round(), discrete=False)


def model(random, count, long_tailed=False):
    """Predictions, targets and distributions of a model that leans toward the ages it saw most."""
    targets = random.choice(YEARS, count, p=PRIOR if long_tailed else None)
    seen = targets + random.normal(0, 8, count)
    distributions = softmax(np.log(PRIOR) - (seen[:, None] - YEARS) ** 2 / 128, axis=1)
    return distributions @ YEARS, targets, distributions


@pytest.mark.parametrize("long_tailed", [False, True])
@pytest.mark.parametrize("with_distributions", [False, True])
def test_rare_targets_are_covered_too(long_tailed, with_distributions):
    random, covered = np.random.default_rng(0), []
    for _ in range(10):
        predictions, targets, distributions = model(random, 1000, long_tailed)
        intervals = Intervals.calibrate(predictions, targets, AGES, distributions if with_distributions else None)
        predictions, targets, distributions = model(random, 1000)
        lower, upper = intervals(predictions, distributions)
        assert ((lower <= predictions) & (predictions <= upper)).all()
        covered.append([group["coverage"] for group in coverage(lower, upper, targets, AGES).values()])
    overall, *by_shot = np.mean(covered, axis=0)
    assert 0.88 < overall < 0.95
    assert min(by_shot) > 0.87


def test_bounds_are_grades_and_every_grade_is_covered():
    random = np.random.default_rng(0)
    grades = np.array([0.1, 0.2, 0.5, 0.6])
    index = random.choice(4, 2000, p=[0.6, 0.3, 0.07, 0.03])
    targets, predictions = grades[index], grades[index - (index > 1)].astype(np.float32)
    lower, upper = Intervals.calibrate(predictions, targets, Scale.from_targets(targets))(predictions)
    assert set(lower) | set(upper) <= set(grades)
    assert ((lower <= targets) & (targets <= upper)).all()
    assert (upper[index == 0] == 0.1).all()


def test_angles_get_short_intervals_across_zero():
    random = np.random.default_rng(0)
    targets = random.uniform(0, 360, 2000)
    predictions, scale = (targets + random.normal(0, 5, 2000)) % 360, Scale.from_targets(targets)
    intervals = Intervals.calibrate(predictions[:1000], targets[:1000], scale, period=360)
    lower, upper = intervals(predictions[1000:])
    assert (upper - lower).max() < 30
    assert 0.87 < coverage(lower, upper, targets[1000:], scale, period=360)["all"]["coverage"] < 0.95


def test_survives_json():
    predictions, targets, distributions = model(np.random.default_rng(0), 200)
    intervals = Intervals.calibrate(predictions, targets, AGES, distributions)
    assert Intervals.from_dict(json.loads(json.dumps(intervals.to_dict(), allow_nan=False))) == intervals
    with pytest.raises(ValueError, match="need distributions"):
        intervals(predictions)


def test_says_when_there_are_too_few():
    predictions, targets, _ = model(np.random.default_rng(0), 200, long_tailed=True)
    assert Intervals.calibrate(predictions, targets, AGES).pooled == ("few",)
    with pytest.raises(TooFewToCalibrate, match=r"90 % intervals need at least 18 .* got 17"):
        Intervals.calibrate(predictions[:17], targets[:17], AGES)
