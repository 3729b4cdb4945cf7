from dataclasses import replace

import numpy as np
import pytest
import torch

from viewlearn import InputError
from viewlearn.data.moving_mnist import REACH, SPEED, open_worlds, still_frames
from viewlearn.settings import DataSettings
from viewlearn.views.clips import ClipAndFrame


@pytest.fixture(scope="module")
def settings(moving):
    return DataSettings(data="moving-mnist", **moving)


@pytest.fixture(scope="module")
def worlds(settings):
    return open_worlds(settings)[0]


@pytest.fixture
def plain(worlds):
    """Each photo is one dark shade, so that a frame gives away all three factors."""
    torch.manual_seed(0)
    photos = torch.arange(90, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 96, 96, 3).contiguous()
    return replace(worlds["train"], photos=photos)


def factors_of(frames):
    """From frames (N, 64, 64) of `plain`."""
    ink = frames >= 100
    corner = torch.stack([ink.any(2).byte().argmax(1), ink.any(1).byte().argmax(1)], 1)
    return {"digit": frames.amax((1, 2)), "background": frames.amin((1, 2)), "position": corner}


def test_splits_share_no_digit_and_no_photo(worlds):
    for part in ("digits", "photos"):
        images = [image.numpy().tobytes() for world in worlds.values() for image in getattr(world, part)]
        assert len(set(images)) == len(images)


def test_the_digit_bounces_inside_the_canvas_at_its_speed(plain):
    scenes = plain.draw(50)
    corners = scenes.corners(torch.arange(20))
    assert corners.min() == 0 and corners.max() == REACH
    assert corners.diff(dim=1).float().norm(dim=2).median().item() == pytest.approx(SPEED, abs=0.5)
    drawn = factors_of(plain.render(scenes, range(20))[:, 13, ..., 0])
    assert torch.equal(drawn["position"], corners[:, 13])
    assert torch.equal(drawn["background"].long(), scenes.background)


@pytest.mark.parametrize("shared", [("digit",), ("background",), ("position",), ("digit", "position")])
def test_views_share_the_chosen_factors_and_no_others(plain, shared):
    clips, image = ClipAndFrame(plain, shared, frames=3, size=(64, 64))(torch.empty(100))
    before, after = (factors_of((view[:, 0] * 255).round()) for view in (clips[:, -1], image))
    for name in before:
        apart = (before[name] - after[name]).abs().reshape(100, -1).amax(1)
        alike = (apart <= (SPEED + 1 if name == "position" else 0)).float().mean()
        assert alike == 1 if name in shared else alike < 0.3


def test_positions_are_long_tailed_in_training_only(settings):
    dataset = still_frames(settings.replace(target=("position",), tail=100, scenes=1000))
    assert (
        dataset.labels[:, 0][dataset.rows("train")].mean() < 9 < 15 < dataset.labels[:, 0][dataset.rows("test")].mean()
    )


def test_every_target_labels_the_same_frames(settings):
    digit, background = (still_frames(settings.replace(target=(name,))) for name in ("digit", "background"))
    assert np.array_equal(digit.hashes, background.hashes)
    assert len(digit.targets[0].levels) == 10 and background.targets[0].levels == ("large", "medium", "small")


def test_unlabeled_scenes_are_new_training_frames_that_leave_the_others_alone(settings):
    alone, joined = (still_frames(settings.replace(unlabeled_scenes=count)) for count in (0, 30))
    assert np.array_equal(joined.hashes[joined.labeled], alone.hashes)
    unlabeled = joined.rows("train", labeled=False)
    assert len(unlabeled) == 30 and not np.isin(joined.hashes[unlabeled], alone.hashes).any()


def test_missing_digits_and_unknown_targets_are_named(settings, tmp_path):
    with pytest.raises(InputError, match="--digits"):
        still_frames(settings.replace(digits=tmp_path))
    with pytest.raises(InputError, match="digit, background, position"):
        still_frames(settings.replace(target=("speed",)))
