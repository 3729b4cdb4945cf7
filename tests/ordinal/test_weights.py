import numpy as np
import pytest

from ordinal import Scale
from ordinal.weights import MAX_RATIO, rarity_weights


def test_a_few_grades_are_not_smoothed():
    weights = rarity_weights(Scale(np.arange(4), [64, 16, 0, 4], True), 0.5)
    np.testing.assert_allclose(weights / weights[0], [1, 2, 4, 4])


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_weights_have_mean_one_and_a_bounded_ratio(power):
    scale = Scale(np.arange(100), [100_000] * 10 + [0] * 89 + [1], False)
    weights = rarity_weights(scale, power)
    assert np.average(weights, weights=scale.counts) == pytest.approx(1)
    assert weights.max() / weights.min() == pytest.approx(MAX_RATIO**power)


def test_fifty_even_labels_get_about_even_weights():
    random = np.random.default_rng(0)
    assert np.mean([rarity_weights(Scale.from_targets(random.random(50)), 1).std() for _ in range(20)]) < 0.25


def test_a_long_tail_is_judged_on_its_own_axis():
    weights = rarity_weights(Scale.from_targets(10 ** np.random.default_rng(0).uniform(0, 4, 2000)), 1)
    assert weights.max() / weights.min() < 3


def test_a_spike_does_not_make_its_neighbors_common():
    scale = Scale.from_targets([0] * 1000 + [*range(-50, 51)] * 5)
    weights = rarity_weights(scale, 1)
    np.testing.assert_allclose(np.delete(weights, 50) / weights[50], MAX_RATIO)
