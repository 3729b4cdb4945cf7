import numpy as np
import pytest

import ordinal


def believed(centers, scale, width):
    weights = np.exp(-(((scale.values - centers[:, None]) / width) ** 2) / 2) + 1e-4
    return weights / weights.sum(1, keepdims=True)


def test_wrong_labels_come_before_rare_values_that_the_model_underrates():
    truth = np.random.default_rng(0).exponential(12, 500).clip(0, 70).round()
    labels = truth.copy()
    wrong = np.flatnonzero(truth > 35)[:5]
    labels[wrong] = 5
    scale = ordinal.Scale.from_targets(labels)
    probabilities = believed(truth.clip(0, 45), scale, 6)
    assert set(np.argsort(-ordinal.label_doubt(probabilities, labels, scale))[:5]) == set(wrong)


def test_at_equal_probability_the_common_class_is_doubted_more():
    scale = ordinal.Scale.from_targets([0] * 90 + [1] * 5 + [2] * 5)
    common, rare = ordinal.label_doubt([[0.1, 0.1, 0.8]] * 2, [0, 1], scale, ordered=False)
    assert common > rare


def test_on_a_circle_the_ends_are_near():
    scale = ordinal.Scale.from_targets(np.arange(0, 360, 10))
    across, opposite = ordinal.label_doubt(believed(np.zeros(2), scale, 10), [350, 180], scale, period=360)
    assert across < 0 < opposite


def test_the_shape_is_checked():
    with pytest.raises(ValueError, match="shape"):
        ordinal.label_doubt([[0.5, 0.5]], [0], ordinal.Scale.from_targets([0, 1, 2]))
