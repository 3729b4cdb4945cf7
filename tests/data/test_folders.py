import numpy as np
import pytest

from viewlearn.data import Target, load_dataset
from viewlearn.errors import InputError


def test_a_flat_folder_is_unlabeled_and_clutter_is_ignored(tmp_path, save):
    save("a.png")
    save(".ipynb_checkpoints/a.png")
    for name in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "loop").symlink_to(tmp_path)
    data = load_dataset(tmp_path, size=(8, 8))
    assert (data.names, data.targets, data.splits.tolist()) == (["a.png"], (), ["train"])


def test_numbered_folders_are_numbers(tmp_path, save):
    for grade in (1, 2, 10):
        save(f"{grade}/a.png")
    data = load_dataset(tmp_path, size=(8, 8))
    assert data.targets[0] == Target("label")
    assert dict(zip(data.names, data.labels[:, 0], strict=True)) == {"1/a.png": 1, "2/a.png": 2, "10/a.png": 10}


def test_split_folders(tmp_path, save):
    for name in ("Train/cat", "Train/dog/deep", "Valid/dog", "extra/cow", "test", "unlabeled/batch"):
        save(f"{name}/a.png")
    data = load_dataset(tmp_path, size=(8, 8))
    assert data.targets[0].levels == ("cat", "dog")
    assert data.splits.tolist() == ["train", "train", "val", "test", "train"]
    np.testing.assert_array_equal(data.labels[:, 0], [0, 1, 1, np.nan, np.nan])
    assert any("extra" in note for note in data.notes)


def test_train_may_be_a_class(tmp_path, save):
    save("bus/a.png")
    save("train/a.png")
    assert load_dataset(tmp_path, size=(8, 8)).targets[0].levels == ("bus", "train")


@pytest.mark.parametrize(("name", "message"), [("", "holds no images"), ("gone", "no such file or folder")])
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / name, size=(8, 8))


@pytest.mark.parametrize("name", ["{}/metadata.csv", "{}_labels.csv"])
def test_a_table_for_each_split(tmp_path, save, name):
    for grade, split in enumerate(("train", "validation", "test")):
        save(f"{split}/0.png")
        if split != "test":
            (tmp_path / name.format(split)).write_text(f"file_name,label\n0.png,{grade}\n")
    data = load_dataset(tmp_path, size=(8, 8))
    assert (data.names, data.splits.tolist()) == (
        ["train/0.png", "validation/0.png", "test/0.png"],
        ["train", "val", "test"],
    )
    np.testing.assert_array_equal(data.labels[:, 0], [0, 1, np.nan])
