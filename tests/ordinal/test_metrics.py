import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from ordinal import Scale, coverage, score, shots

GRADES = Scale(np.arange(5), [500, 101, 100, 20, 19], discrete=True)


@pytest.fixture
def graded():
    random = np.random.default_rng(0)
    targets = random.integers(5, size=500)
    return (targets + random.integers(-2, 2, size=500)).clip(0, 4), targets


def test_agrees_with_scipy_and_scikit_learn(graded):
    predictions, targets = graded
    figures = score(predictions, targets, GRADES, bootstrap=0)["all"]
    assert figures["pearson"] == pytest.approx(stats.pearsonr(*graded).statistic)
    assert figures["spearman"] == pytest.approx(stats.spearmanr(*graded).statistic)
    assert figures["kappa"] == pytest.approx(cohen_kappa_score(*graded, weights="quadratic"))
    assert figures["accuracy"] == pytest.approx(np.mean(predictions == targets))
    assert figures["off_by_one"] == pytest.approx(np.mean(abs(predictions - targets) <= 1))
    assert figures["gmean"] > 0.1
    assert "mae_interval" not in figures


def test_the_bootstrap_matches_the_standard_error(graded):
    figures = score(*graded, GRADES)["all"]
    margin = 1.96 * stats.sem(abs(graded[0] - graded[1]))
    assert figures["mae_interval"] == pytest.approx([figures["mae"] - margin, figures["mae"] + margin], abs=0.01)
    assert figures["kappa_interval"][0] < figures["kappa"] < figures["kappa_interval"][1]
    assert figures == score(*graded, GRADES)["all"] != score(*graded, GRADES, seed=1)["all"]


@pytest.mark.filterwarnings("error")
def test_undefined_figures_are_none():
    result = score([0.1, 0.1, 0.1], [0, 1, 2], GRADES)
    json.dumps(result, allow_nan=False)
    assert result["all"]["pearson"] is result["all"]["pearson_interval"] is None
    assert result["medium"]["mae_interval"] is None
    assert result["few"] == {"count": 0}


def test_shots_count_unseen_targets_as_few():
    masks = shots([0, 1, 2, 3, 4, -3], GRADES)
    groups = {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}
    assert groups == {"many": [0, 1], "medium": [2, 3], "few": [4, 5]}


def test_errors_wrap_around():
    figures = score([350, 10], [0, 350], Scale.from_targets(range(0, 360, 10)), period=360)["all"]
    assert (figures["mae"], figures["pearson"]) == (15, None)


def test_coverage_includes_the_bounds():
    result = coverage([0, 2, 2], [1, 4, 4], [1, 1, 4], GRADES)
    assert result["many"] == {"count": 2, "coverage": 0.5, "width": 1.5}
    assert (result["medium"], result["few"]["coverage"]) == ({"count": 0}, 1)


def test_never_broadcasts():
    with pytest.raises(ValueError, match=r"predictions \(2, 1\), targets \(2,\)"):
        score([[1], [2]], [1, 2], GRADES)
