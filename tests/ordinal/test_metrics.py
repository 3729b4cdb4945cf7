import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score

from ordinal import Scale, compare, coverage, score, shots, threshold_score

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
    assert figures["bias"] == pytest.approx(np.mean(predictions - targets))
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
    assert (figures["mae"], figures["bias"], figures["pearson"]) == (15, 5, None)


def test_coverage_includes_the_bounds():
    result = coverage([0, 2, 2], [1, 4, 4], [1, 1, 4], GRADES, bootstrap=0)
    assert result["many"] == {"count": 2, "coverage": 0.5, "width": 1.5}
    assert (result["medium"], result["few"]["coverage"]) == ({"count": 0}, 1)


def test_never_broadcasts():
    with pytest.raises(ValueError, match=r"predictions \(2, 1\), targets \(2,\)"):
        score([[1], [2]], [1, 2], GRADES)


def test_ranges_hold_with_ten_images_a_patient():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    scale, targets = Scale([-1, 1], [1, 1], discrete=False), np.zeros(300)

    def holds(errors, groups):
        options = {"groups": groups, "bootstrap": 200}
        mae = score(errors, targets, scale, **options)["all"]["mae_interval"]
        covered = coverage(errors - 1, errors + 1, targets, scale, **options)["all"]["coverage_interval"]
        return mae[0] < np.sqrt(2 / np.pi) < mae[1], covered[0] < 0.683 < covered[1]

    trials = [0.96 * random.normal(size=30)[patients] + 0.28 * random.normal(size=300) for _ in range(100)]
    assert np.mean([holds(errors, patients) for errors in trials], axis=0).min() >= 0.88
    assert np.mean([holds(errors, None) for errors in trials[:40]], axis=0).max() < 0.75


def test_a_range_needs_five_groups(graded):
    for count in (4, 5):
        names = [f"patient {row % count}" for row in range(500)]
        assert (score(*graded, GRADES, groups=names)["all"]["mae_interval"] is None) == (count == 4)
    with pytest.raises(ValueError, match="one group per sample"):
        score(*graded, GRADES, groups=[1, 2])


def test_one_target_value_has_no_agreement():
    figures = score([0, 1, 2, 1, 1, 3], [1] * 6, GRADES)["all"]
    assert [figures[name] for name in ("kappa", "kappa_interval", "pearson", "spearman")] == [None] * 4


def test_balanced_mae_weighs_the_rare_end_of_a_sparse_scale():
    random, scale = np.random.default_rng(0), Scale(np.linspace(0, 1, 1000), np.ones(1000), discrete=False)
    samples = [np.append(random.uniform(0, 0.5, 90), random.uniform(0.5, 1, 10)) for _ in range(20)]
    figures = [score(targets + (targets > 0.5), targets, scale, bootstrap=0)["all"] for targets in samples]
    assert 0.33 < np.mean([figure["balanced_mae"] for figure in figures]) < 0.55  # The plain MAE is 0.1.


def test_a_paired_difference_is_clear_where_the_ranges_overlap(graded):
    better, targets = graded
    worse = np.where(np.arange(500) < 15, np.where(targets < 2, 4, 0), better)
    a, b = (score(predictions, targets, GRADES)["all"] for predictions in (better, worse))
    difference = compare(better, worse, targets, GRADES)["all"]
    assert difference["kappa"] == pytest.approx(a["kappa"] - b["kappa"])
    assert a["mae_interval"][1] > b["mae_interval"][0]
    assert difference["mae_interval"][1] < 0


def test_threshold_figures_agree_with_scikit_learn(graded):
    predictions, targets = graded
    called, actual = predictions >= 2, targets >= 2
    figures = threshold_score(predictions, called, actual)
    assert figures["auc"] == pytest.approx(roc_auc_score(actual, predictions))
    assert figures["sensitivity"] == pytest.approx(recall_score(actual, called))
    assert figures["specificity"] == pytest.approx(recall_score(~actual, ~called))
    assert figures["auc_interval"][0] < figures["auc"] < figures["auc_interval"][1]
    wilson = stats.binomtest((called & actual).sum(), actual.sum()).proportion_ci(method="wilson")
    assert figures["sensitivity_interval"] == pytest.approx(list(wilson), abs=0.002)


@pytest.mark.filterwarnings("error")
def test_ten_hits_are_not_certainty_and_one_side_has_no_auc():
    figures = threshold_score(range(10), [True] * 10, [True] * 10)
    json.dumps(figures, allow_nan=False)
    assert figures["sensitivity_interval"] == pytest.approx([0.722, 1], abs=0.001)
    assert figures["auc"] is figures["auc_interval"] is figures["specificity"] is None
    with pytest.raises(ValueError, match="true or false"):
        threshold_score([0.1, 0.9], [0, 1], [0, 2])
