"""The rule that chooses views, under a judge whose answers are known."""

import math

import pytest

from viewlearn.views.choice import LADDERS, Trial, ViewChoice


def choose(errors, removed=None):
    """Each rung adds its `errors`, and takes one nat or its `removed` off the information."""

    def judge(changes):
        added = sum(errors.get(rung, 0) for rung in changes.items())
        information = 20 - sum((removed or {}).get(rung, 1) for rung in changes.items())
        return Trial(changes, information, math.sqrt(1 - 0.1 * (1 + added)), math.sqrt(0.9), labels=400)

    return ViewChoice.of(judge, list(LADDERS.values()))


def test_harmless_changes_are_all_used_at_their_strongest_and_more_mildly_for_tuning():
    choice = choose({})
    assert choice.changes == {"flip": True, "crop_area": 0.4, "jitter": 0.5, "gray": 0.5}
    assert len(choice.trials) == 7 and choice.trials[-1].changes == choice.changes
    assert (choice.for_tuning.crop_area, choice.for_tuning.jitter, choice.for_tuning.gray) == (0.7, 0.25, 0)


@pytest.mark.parametrize(
    "harmful, expected",
    [
        (("crop_area", 0.7), {"shift": 0.1, "jitter": 0.5}),
        (("shift", 0.1), {"jitter": 0.5}),
        (("jitter", 0.5), {"crop_area": 0.4, "blur": 0.5}),
    ],
)
def test_a_refused_change_leaves_its_milder_form_or_its_stand_in(harmful, expected):
    assert choose({harmful: 1}).changes == {"flip": True, "gray": 0.5} | expected


@pytest.mark.parametrize(
    "useful, expected",
    [(("crop_area", 0.4), {"crop_area": 0.4}), (("jitter", 0.5), {"crop_area": 0.7, "jitter": 0.5})],
)
def test_of_changes_that_pass_only_one_by_one_the_view_that_shares_least_is_kept(useful, expected):
    choice = choose({("crop_area", 0.4): 0.3, ("jitter", 0.5): 0.3}, {useful: 5})
    assert choice.changes == {"flip": True, "gray": 0.5} | expected


def test_where_every_change_loses_the_label_tuning_gets_none():
    choice = choose({ladder.rungs[0]: 1 for ladder in LADDERS.values()})
    assert choice.changes == {} and choice.for_tuning.crop_area == 1 and choice.second_view.blur == 1


def test_a_weak_judge_refuses_a_ruin_but_not_a_fall_within_chance():
    assert Trial({"flip": True}, 1, 0.15, 0.3, labels=100).keeps_label
    assert not Trial({"flip": True}, 1, 0.15, 0.3, labels=10_000).keeps_label
    assert not Trial({"crop_area": 0.4}, 1, 0.15, 0.3, labels=100).keeps_label
    assert not Trial({"flip": True}, 1, -0.2, 0.3, labels=100).keeps_label
