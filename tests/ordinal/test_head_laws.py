"""What sets the heads apart."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ordinal
from ordinal.hierarchy import hierarchy


def perfect_fit(head, targets):
    """SORD's prediction when its distribution is the soft label itself."""
    return head.ranks.decode(head.soft_labels(torch.tensor(targets), head.ranks))


def test_only_the_expectation_is_pulled_inward():
    for decoding, expected in [("median", 0), ("argmax", 0), ("expectation", 0.548)]:
        head = ordinal.SORD(1, [*range(5)] * 100, softness=2, decoding=decoding)
        assert perfect_fit(head, 0.0).item() == pytest.approx(expected, abs=1e-3)


def test_the_median_falls_between_ranks_that_are_not_grades():
    head = ordinal.SORD(1, [*range(100)] * 200)
    assert_close(perfect_fit(head, [40.0, 40.5]), torch.tensor([40.0, 40.5]), atol=0.01, rtol=0)


@pytest.mark.parametrize("decoding", ["median", "argmax", "expectation"])
def test_angles_wrap_around(decoding):
    head = ordinal.SORD(1, range(0, 360, 10), distance="circular", period=360, decoding=decoding)
    assert_close(perfect_fit(head, [350.0, 10.0, 370.0]), torch.tensor([350.0, 10, 10]), atol=0.01, rtol=0)


def test_the_log_distance_treats_half_and_double_alike():
    head = ordinal.SORD(1, [1, 2, 4, 8, 16] * 100, distance="log", softness=2)
    label = head.soft_labels(torch.tensor(4.0), head.ranks)
    assert_close(label, (-(torch.arange(-2.0, 3) ** 2) / 2).softmax(0))


def test_soft_labels_narrow_as_the_targets_grow_in_number():
    few, many = (ordinal.SORD(1, [*range(100)] * copies).soft_labels.width for copies in (1, 32))
    assert few == pytest.approx(2 * many)


def test_a_custom_distance_is_used_as_given():
    head = ordinal.SORD(1, range(3), distance=lambda y, r: 3 * (r - y).relu())
    assert_close(head.soft_labels(torch.tensor(1.0), head.ranks), torch.tensor([0, 0, -3.0]).softmax(0))


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        (ordinal.SORD, {"distance": "cubic"}, "absolute, squared"),
        (ordinal.SORD, {"distance": "circular"}, "period"),
        (ordinal.SORD, {"period": 360}, "circular"),
        (ordinal.SORD, {"distance": "log"}, "positive targets"),
        (ordinal.SORD, {"softness": 0}, "softness"),
        (ordinal.SORD, {"decoding": "mode"}, "median, argmax"),
        (ordinal.HCA, {"sizes": [3, 2]}, "increase"),
        (ordinal.HCA, {"sizes": [2, 5]}, "below the 5 bins"),
    ],
)
def test_bad_options_are_named(head, options, message):
    with pytest.raises(ValueError, match=message):
        head(1, range(5), **options)


@pytest.mark.parametrize("split", ["mass", "width"])
@pytest.mark.parametrize("sizes", [None, (2, 5, 10, 20)])
def test_levels_nest_and_orphan_no_bin(split, sizes):
    random = np.random.default_rng(0)
    for bins in [21, 64, 121, *random.integers(22, 200, 10)]:
        counts = (random.pareto(0.5, bins) * random.integers(2, size=bins)).astype(int)
        levels = hierarchy(ordinal.Scale(np.arange(bins), counts, False), split, sizes)
        assert set(np.diff(levels).flat) == {0, 1}
        for coarse, fine in pairwise(np.diff(levels)):
            assert (coarse <= fine).all()
        if sizes:
            assert (levels[:, -1] + 1).tolist() == [*sizes, bins]


def test_equal_widths_ignore_the_counts():
    scale = ordinal.Scale(np.arange(40), np.arange(40) ** 3, False)
    assert np.bincount(hierarchy(scale, "width", (2, 4))[1]).tolist() == [10] * 4


def test_distillation_trains_the_student_alone():
    head, features = ordinal.HCA(4, range(30)), torch.randn(30, 4, requires_grad=True)
    head.begin(1)
    head.loss(features, torch.arange(30)).mean().backward()
    assert features.grad is None
    assert {name.split(".")[0] for name, p in head.named_parameters() if p.grad is not None} == {"student"}


def test_coral_thresholds_stay_ordered_whatever_is_learned():
    torch.manual_seed(0)
    head = ordinal.CORAL(4, range(100))
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=2)
    assert (head.logits(torch.randn(50, 4)).diff() <= 0).all()


def test_unknown_classes_are_refused():
    with pytest.raises(ValueError, match="among the classes"):
        ordinal.Classes(4, [0, 1, 2]).loss(torch.zeros(1, 4), torch.tensor([3]))
