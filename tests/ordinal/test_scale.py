import json

import numpy as np
import pytest
import torch

from ordinal import Scale

RANDOM = np.random.default_rng(0)
AGES = np.array([1, 2, *range(10, 90), 100])
PRICES = (500_000 * RANDOM.lognormal(0, 0.8, 1000)).round()
TARGETS = {
    "grades": np.array([0, 1, 4] * 3),
    "ages": AGES,
    "halves": np.arange(-20, 20) / 2,
    "prices": PRICES,
    "mostly zero": np.concatenate([np.zeros(900), RANDOM.exponential(size=100)]),
}


@pytest.mark.parametrize("grades", [[1, 2, 3, 4, 5], [0, 1, 4], [-1.5, 0.25], [1, 2, 1000]])
def test_few_repeated_values_are_grades(grades):
    scale = Scale.from_targets(grades * 2)
    assert scale.discrete
    assert scale.values.tolist() == grades
    assert scale.counts.tolist() == [2] * len(grades)


def test_a_lattice_keeps_its_empty_points():
    scale = Scale.from_targets(torch.tensor(AGES))
    assert not scale.discrete
    assert scale.values.tolist() == list(range(1, 101))
    assert scale.edges[[0, 1, -1]].tolist() == [0.5, 1.5, 100.5]
    assert scale.counts[:4].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("count", [30, 1000])
def test_an_outlier_does_not_squeeze_the_bins(count):
    with pytest.warns(UserWarning, match=r"left out: 1e\+12"):
        plain, spoiled = Scale.from_targets(PRICES[:count]), Scale.from_targets([*PRICES[:count], 1e12])
    assert spoiled.counts.max() < 0.15 * count
    assert spoiled.spread < 1.3 * plain.spread
    assert (spoiled.counts.sum(), spoiled.strays) == (count, (1e12,))


@pytest.mark.parametrize("targets", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_units_change_only_the_units(targets, factor):
    plain, scaled = Scale.from_targets(targets), Scale.from_targets((targets * factor).astype(np.float32))
    np.testing.assert_allclose(scaled.values / factor, plain.values, rtol=1e-4, atol=1e-6)
    assert (scaled.counts.tolist(), scaled.discrete) == (plain.counts.tolist(), plain.discrete)


def test_named_ranks_and_bins():
    named = Scale.from_targets([0, 0, 3], ranks=range(4))
    assert (named.counts.tolist(), named.discrete) == ([2, 0, 0, 1], True)
    assert named.index([-5, 1.4, 1.6, 9]).tolist() == [0, 1, 2, 3]
    assert not Scale.from_targets([0, 0.5, 3], ranks=range(4)).discrete
    assert len(Scale.from_targets(AGES, bins=10)) == 10


def test_is_immutable_and_survives_json():
    scale = Scale.from_targets(PRICES)
    assert Scale.from_dict(json.loads(json.dumps(scale.to_dict()))) == scale != Scale.from_targets(AGES)
    with pytest.raises(ValueError, match="read-only"):
        scale.values[0] = 0


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([3, 3], {}, "only the value 3"),
        ([], {}, "got none"),
        ([1, np.nan], {}, "nan at position 1"),
        ([1, 2], {"bins": 5000}, "between 2 and 1024"),
        ([1, 2], {"ranks": [2, 1]}, "increasing"),
        ([1, 2], {"ranks": [1, 2], "bins": 2}, "not both"),
    ],
)
def test_refusals(targets, options, message):
    with pytest.raises(ValueError, match=message):
        Scale.from_targets(targets, **options)
