from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from viewlearn.data import Preprocessing, label_names, load_dataset, read_images, to_files
from viewlearn.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
PLANES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
LABELS = [1.25, 2, 3, 4, 5, 6]


class Rows(list):
    """What a Hugging Face data set can do."""

    features = {"image": None, "label": SimpleNamespace(names=list(map(str, LABELS)))}  # noqa: RUF012


@pytest.fixture
def forms(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [save(f"photos/{row}.png", pixels).relative_to(tmp_path) for row, pixels in enumerate(PIXELS)]
    pictures = list(map(Image.fromarray, PIXELS))
    return {
        "array": (PIXELS, LABELS),
        "floats to 1": (PIXELS / 255, np.array(LABELS)),
        "floats to 255": (PIXELS.astype("f4"), pd.Series(LABELS, index=range(10, 16))),
        "integers": (PIXELS.astype(int), LABELS),
        "tensor": (PLANES / 255, torch.tensor(LABELS)),
        "PIL": (pictures, LABELS),
        "paths": (paths, LABELS),
        "frame of paths": (pd.DataFrame({"y": LABELS, "file": paths}), None),
        "frame of arrays": (pd.DataFrame({"x": list(PIXELS), "y": LABELS}), None),
        "torch": (TensorDataset(PLANES, torch.tensor(LABELS)), None),
        "Hugging Face": (Rows({"image": picture, "label": row} for row, picture in enumerate(pictures)), None),
    }


def test_every_form_trains_and_predicts_on_the_same_pixels(forms):
    for name, (images, labels) in forms.items():
        path = to_files(images, labels)
        data = load_dataset(path, size=(8, 8))
        assert np.array_equal(data.pixels, PIXELS) and data.labels[:, 0].tolist() == LABELS, name
        assert to_files(images, labels) == path == to_files(path)
        assert np.array_equal(next(read_images(images, data.preprocessing)).pixels, PIXELS), name


def test_other_data_gives_another_path():
    paths = to_files(PIXELS, LABELS), to_files(PIXELS[::-1], LABELS), to_files(PIXELS, LABELS[::-1]), to_files(PIXELS)
    assert len(set(paths)) == 4


def test_several_targets_groups_and_unlabeled_images():
    labels = np.array([[1, np.nan], [2, 5], [3, 6], [4, 7]])
    path = to_files(PIXELS[:4], labels, groups=[0, 0, 1, 1])
    data = load_dataset(path, size=(8, 8), target=label_names(labels), unlabeled=to_files(PIXELS[4:]))
    np.testing.assert_array_equal(data.labels[:4], labels)
    assert data.group_names[:4] == ["0", "0", "1", "1"]
    assert np.array_equal(data.pixels, PIXELS) and not data.labeled[4:].any()


def test_deep_arrays_keep_one_scale():
    deep = PIXELS[..., 0].astype("f4") * 8
    deep[0] = PIXELS[0, ..., 0]  # On its own, this one would pass for 8 bits.
    data = load_dataset(to_files(deep, LABELS), size=(8, 8))
    assert data.pixels[0].max() < 40 and data.pixels[1].max() > 100
    assert np.array_equal(next(read_images(deep, data.preprocessing)).pixels, data.pixels)


def test_an_image_folder_is_labeled_by_its_folders_names(tmp_path, save):
    for grade in (10, 2):
        save(f"{grade}/a.png")
    assert load_dataset(to_files(ImageFolder(tmp_path)), size=(8, 8)).labels[:, 0].tolist() == [10, 2]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ((PLANES / 255 - 0.45) / 0.22, "without normalizing"),
        (PIXELS * 8.0, "0 to 255"),
        (np.full((2, 8, 8, 3), np.nan), "nan"),
        (np.zeros((2, 8, 8, 2), np.uint8), "Image 0"),
        (np.zeros((3, 8, 8), np.uint8), "one image or 3 gray"),
        ([PIXELS[0], None], "Image 1"),
        (7, "not int"),
    ],
)
def test_what_cannot_be_read_from_memory_raises(images, message):
    with pytest.raises(InputError, match=message):
        list(read_images(images, Preprocessing((8, 8))))


def test_labels_must_match_the_images():
    with pytest.raises(InputError, match="6 images and 5 labels"):
        to_files(PIXELS, LABELS[:5])
