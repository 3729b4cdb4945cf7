import numpy as np
import pytest
import torch
from scipy.special import softmax

from ordinal import Calibration, Decoder, Scale, score

SHARES = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
GRADES = Scale(np.arange(5), 1000 * SHARES, discrete=True)


def posteriors(count, seed, noise=1.0):
    """Grades, and their true probabilities given a noisy look at each."""
    random = np.random.default_rng(seed)
    grades = random.choice(5, count, p=SHARES)
    seen = grades + random.normal(0, noise, count)
    return grades, softmax(np.log(SHARES) - (seen[:, None] - np.arange(5)) ** 2 / 2 / noise**2, axis=1)


def gap(probabilities, grades):
    """The mean distance of P(grade ≥ 2) from how often that was so, over tenths of it."""
    chance = np.asarray(probabilities)[:, 2:].sum(1)
    return np.abs(np.bincount((9.99 * chance).astype(int), chance - (grades >= 2))).sum() / len(grades)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    "distorted", [lambda p: p**5, lambda p: p / SHARES, lambda p: p + SHARES], ids=["sharp", "reweighted", "timid"]
)
def test_distorted_scores_become_probabilities(distorted, ordered):
    (held_out, known), (grades, new) = posteriors(1000, 0), posteriors(5000, 1)
    known, new = (distorted(p) / distorted(p).sum(1, keepdims=True) for p in (known, new))
    calibrated = Calibration(GRADES, ordered).fit(known, held_out)(torch.from_numpy(new))
    assert gap(new, grades) > 0.06 and gap(calibrated, grades) < (0.03 if ordered else 0.04)
    assert calibrated.min() >= 0 and torch.allclose(calibrated.sum(1), torch.ones(5000), atol=1e-5)


def test_scores_that_know_nothing_become_the_prior():
    (grades, _), (_, unrelated) = posteriors(1000, 0), posteriors(1000, 1)
    calibrated = Calibration(GRADES).fit(unrelated, grades)(torch.from_numpy(unrelated))
    assert np.abs(calibrated.numpy() - SHARES).mean() < 0.02


def test_two_grades_and_a_circle():
    grades, probabilities = posteriors(500, 0)
    two = np.c_[probabilities[:, :2].sum(1), probabilities[:, 2:].sum(1)]
    calibrated = Calibration(Scale.from_targets(grades >= 2)).fit(two**3 / (two**3).sum(1)[:, None], grades >= 2)
    assert np.abs(calibrated(torch.from_numpy(two**3 / (two**3).sum(1)[:, None])).numpy() - two).mean() < 0.05
    hours = np.random.default_rng(0).integers(24, size=500)
    vague = softmax(np.cos((hours[:, None] - np.arange(24)) * np.pi / 12), axis=1)
    sharpened = Calibration(Scale.from_targets(hours), period=24).fit(vague, hours)(torch.from_numpy(vague))
    assert sharpened[np.arange(500), hours].mean() > 0.8


def test_each_metric_is_won_by_its_own_decoding():
    grades, probabilities = posteriors(20_000, 0, noise=1.5)
    found = {}
    for metric in ("mae", "balanced-mae", "rmse", "kappa", "accuracy"):
        predictions = Decoder(GRADES, metric).fit(probabilities, grades)(torch.from_numpy(probabilities).float())
        found[metric] = score(predictions, grades, GRADES, bootstrap=0)["all"]
    for metric, best in {"mae": min, "rmse": min, "kappa": max, "accuracy": max}.items():
        assert best(found, key=lambda decoded: found[decoded][metric]) == metric
    assert found["balanced-mae"]["balanced_mae"] < 0.9 * found["mae"]["balanced_mae"]


@pytest.mark.parametrize("zeros, exponent", [(0.0, 0.5), (0.6, 0.25)])
def test_the_lean_toward_rare_values_is_halved_where_a_spike_pays_for_it(zeros, exponent):
    random = np.random.default_rng(0)
    targets = np.where(random.random(4000) < zeros, 0, np.round(random.laplace(0, 6, 4000)).clip(-30, 30))
    scale, seen = Scale.from_targets(targets), targets + random.normal(0, 4, 4000)
    probabilities = softmax(np.log(scale.counts + 0.01) - (seen[:, None] - scale.values) ** 2 / 32, axis=1)
    assert Decoder(scale, "balanced-mae").fit(probabilities, targets).exponent == exponent
