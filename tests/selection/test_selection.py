import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import ordinal
from viewlearn.data import Target
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.folds import deal_folds
from viewlearn.selection.task import Task
from viewlearn.selection.validation import cross_validate
from viewlearn.selection.weighing import choose


def task_of(labels):
    return Task.of(Target("y"), ordinal.Scale.from_targets(labels), "mae", labels, np.arange(len(labels)))


def candidate(task, noise, seed, scored=None):
    seen = task.labels + np.random.default_rng(seed).normal(0, noise, len(task.labels))
    distributions = softmax(-((seen[:, None] - task.scale.values) ** 2) / 2 / min(noise, 10) ** 2, axis=1)
    if scored:
        distributions[scored:] = np.nan
    return Candidate("", 0, ((object(), None),), distributions.astype("f4"), 0, np.empty(0))


@pytest.fixture
def task():
    return task_of(np.random.default_rng(0).integers(40, size=400).astype(float))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.floats(0, 9) | st.just(np.nan)), min_size=1, max_size=80))
def test_folds_keep_groups_whole_and_none_is_empty(rows):
    groups, labels = map(np.array, zip(*rows, strict=True))
    folds = deal_folds(labels, groups, 5, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert set(folds) == set(range(min(5, len(set(groups)))))


def test_every_fold_gets_a_rare_grade():
    labels = np.repeat([0, 1, 2], [85, 10, 5])
    assert sorted(deal_folds(labels, np.arange(100), 5, 3)[labels == 2]) == [0, 1, 2, 3, 4]


def test_weights_follow_skill_and_noise_is_dropped(task):
    good, fair, noise = (candidate(task, spread, seed) for seed, spread in enumerate((3, 5, 1000)))
    weights = choose(task, [noise, fair, good])
    assert noise not in weights and weights[good] > weights[fair] > 0.1 and sum(weights.values()) == pytest.approx(1)


def test_the_ensemble_beats_its_best_member_and_its_intervals_cover(task):
    members, rows = [candidate(task, 5, seed) for seed in range(3)], np.arange(400)
    found = Ensemble.of(task, members, 0.9).out_of_fold
    alone = min(np.abs(cross_validate(task, [member], rows).values - task.labels).mean() for member in members)
    assert np.abs(found.values - task.labels).mean() < 0.75 * alone
    assert 0.87 < np.mean((found.bounds[0] <= task.labels) & (task.labels <= found.bounds[1])) < 0.96


def test_figures_rest_on_the_rows_that_every_member_has_scored(task):
    whole, partial = candidate(task, 6, 0), candidate(task, 2, 1, scored=100)
    ensemble = Ensemble.of(task, [whole, partial], 0.9)
    errors = np.abs(ensemble.out_of_fold.values - task.labels)
    assert ensemble.rows.tolist() == list(range(100)) and errors[:100].mean() < errors[100:].mean() / 2
    assert len(Ensemble.of(task, [candidate(task, 1, 0), candidate(task, 1000, 1, scored=100)], 0.9).rows) == 400


def test_choosing_among_many_useless_candidates_gains_nothing():
    task = task_of(np.random.default_rng(0).integers(40, size=60).astype(float))
    ensemble = Ensemble.of(task, [candidate(task, 1000, seed) for seed in range(40)], 0.9)
    constant = np.abs(task.labels - np.median(task.labels)).mean()
    assert not ensemble.output.learned and np.abs(ensemble.out_of_fold.values - task.labels).mean() > 0.95 * constant
