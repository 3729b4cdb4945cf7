import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from viewlearn.data import load_dataset, store
from viewlearn.data.copies import find_copies
from viewlearn.data.neighbors import Tree
from viewlearn.data.thumbnails import THUMBNAIL, thumbnail_of

ALTERATIONS = {
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "cropped": lambda image: image.crop((5, 5, 59, 59)),
    "cropped at a corner": lambda image: image.crop((0, 7, 57, 64)),
    "cropped at the sides": lambda image: image.crop((8, 0, 56, 64)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "gray": ImageOps.grayscale,
    "all at once": lambda image: ImageOps.mirror(image.crop((2, 4, 60, 62))).resize((90, 70)).point(lambda x: x * 0.9),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scene(rng):
    return Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)


def disc(rng, radius, noise, shift=0):
    y, x = np.mgrid[-48:48, -48:48] + rng.uniform(-shift, shift, (2, 1, 1))
    return 40 + 170 * (np.hypot(y, x) < radius) + rng.normal(0, noise, (96, 96))


def pairs_in(images):
    pictures = (Image.fromarray(np.clip(image, 0, 255).astype(np.uint8)).convert("RGB") for image in images)
    return find_copies(np.array([thumbnail_of(np.asarray(picture)) for picture in pictures], THUMBNAIL)).tolist()


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_copy_is_paired_with_its_original_alone(rng, alter):
    images = [scene(rng) for _ in range(300)]
    assert pairs_in(images + [alter(image) for image in images[:3]]) == [[0, 300], [1, 301], [2, 302]]


def test_copies_of_held_out_images_are_left_out_and_other_copies_share_a_group(tmp_path, save, rng, monkeypatch):
    images = [scene(rng) for _ in range(100)]
    for row, image in enumerate(images):
        save(f"data/{'test' if row < 2 else 'val' if row < 4 else 'train'}/{row % 2}/{row}.png", image)
    forms = [*ALTERATIONS.values(), *(lambda image, side=side: image.resize((side, side)) for side in (48, 80, 200))]
    for number, alter in enumerate(forms):
        for row in (0, 50):
            save(f"more/of-{row}-{number}.jpg", alter(images[row]), quality=90)
    data = load_dataset(tmp_path / "data", unlabeled=tmp_path / "more", size=(8, 8))
    assert data.rows("excluded").tolist() == [row for row, name in enumerate(data.names) if "of-0-" in name]
    assert len({data.groups[row] for row, name in enumerate(data.names) if "50" in name}) == 1
    assert len(set(data.groups)) == 100
    monkeypatch.setattr(store, "find_copies", None)
    assert (load_dataset(tmp_path / "data", unlabeled=tmp_path / "more", size=(8, 8)).groups == data.groups).all()


def test_frames_of_a_fixed_camera_stay_apart_and_a_copy_of_one_is_found(rng):
    frames = np.repeat(np.asarray(scene(rng))[None], 40, axis=0)
    for frame, (top, left) in zip(frames, rng.integers(2, 54, (40, 2)), strict=True):
        frame[top : top + 8, left : left + 8] ^= 128
    assert pairs_in([*frames, frames[7][:, ::-1]]) == [[7, 40]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, row: disc(rng, rng.uniform(10, 30), noise=0, shift=12),
        lambda rng, row: disc(rng, 10 + 4 * (row % 6), noise=4),
        lambda rng, row: rng.normal(30 + 3 * row, 25, (16, 16)),
        lambda rng, row: rng.normal(128, 2, (128, 128)),
        lambda rng, row: np.full((16, 16), 4 * row),
        lambda rng, row: np.tile(np.linspace(0, 60 + 3 * row, 32), (32, 1)),
        lambda rng, row: np.asarray(scene(np.random.default_rng(1))) * (0.4 + row / 100),
    ],
    ids=["discs", "a disc for each grade", "noise", "faint noise", "flat", "ramps", "one scene in changing light"],
)
def test_pictures_that_are_merely_alike_stay_apart(rng, draw):
    assert pairs_in([draw(rng, row) for row in range(60)]) == []


def test_the_same_pattern_in_another_color_is_another_picture(rng):
    pattern = np.asarray(scene(rng).convert("L"))[..., None]
    assert pairs_in([pattern * [1, 0.4, 0.2], pattern * [0.2, 0.8, 0.2]]) == []


def test_the_tree_finds_a_near_neighbor_outside_the_own_group(rng):
    vectors = np.tile(rng.normal(size=(3000, 24)), (2, 1)) + rng.normal(0, 0.05, (6000, 24))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    rows = np.arange(6000)
    assert np.mean(Tree(vectors, rows).nearest(vectors, rows, rows)[1] == (rows + 3000) % 6000) > 0.98
