import itertools

import numpy as np
import pytest
from PIL import Image

from viewlearn.data import Preprocessing, load_dataset, read_images
from viewlearn.errors import InputError


def test_every_kind_of_input_reads_as_in_training(tmp_path, table):
    path = table("path\n" + "\n".join(f"{letter}.png" for letter in "abcdefgh"))
    data = load_dataset(path, size=(5, 5))
    files = [tmp_path / name for name in data.names]
    arrays = [np.asarray(Image.open(file)) for file in files]
    for images in (tmp_path, str(path), files, arrays, np.stack(arrays), map(Image.open, files)):
        batches = list(read_images(images, data.preprocessing, batch=3))
        assert [len(batch.names) for batch in batches] == [3, 3, 2]
        assert np.array_equal(np.concatenate([batch.pixels for batch in batches]), data.pixels)
    for image in (files[0], arrays[0], arrays[0] / 255, Image.open(files[0])):
        assert np.array_equal(next(read_images(image, data.preprocessing)).pixels, data.pixels[:1])


def test_unreadable_rows_keep_their_place(tmp_path, table):
    (tmp_path / "b.png").write_text("no image")
    path = table("path,age,weight\nc.png,1,2\nb.png,x,\ngone.png,3,4\na.png,5,6\n")
    batch = next(read_images(path, Preprocessing((8, 8))))
    assert batch.names == ["c.png", "b.png", "gone.png", "a.png"]
    assert sorted(batch.errors) == [1, 2]
    assert np.array_equal(batch.pixels[3], Image.open(tmp_path / "a.png"))


def test_only_one_batch_is_read_ahead():
    counter = itertools.count()
    endless = (np.zeros((4, 4), np.uint8) for _ in counter)
    assert next(read_images(endless, Preprocessing((4, 4)), batch=2)).names == ["0", "1"]
    assert next(counter) == 4


@pytest.mark.parametrize(
    ("images", "message"),
    [(np.zeros((3, 8, 8), np.uint8), "NHWC"), ([], "no images"), ([3], "type int"), ("gone.png", "no such")],
)
def test_what_is_not_images_is_refused(images, message):
    with pytest.raises(InputError, match=message):
        list(read_images(images, Preprocessing((8, 8))))
