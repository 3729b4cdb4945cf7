import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def save(tmp_path):
    """Writes an image under the test's folder: the given array or PIL image, or noise unlike any other."""
    rng = np.random.default_rng(0)

    def save(name, image=None, **options):
        if image is None:
            image = rng.integers(0, 256, (8, 8, 3), np.uint8)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        return path

    return save


@pytest.fixture
def table(tmp_path, save):
    """Writes a table's text as it is, beside the images a.png to h.png."""
    for letter in "abcdefgh":
        save(f"{letter}.png")

    def table(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return table


@pytest.fixture
def many(tmp_path, save):
    """Writes a table and its images. A column is a list, or a function of the row."""

    def many(count, name="labels.csv", **columns):
        columns = {"path": lambda row: f"images/{row}.png"} | columns
        frame = pd.DataFrame(
            {key: map(make, range(count)) if callable(make) else make for key, make in columns.items()}
        )
        for path in frame.path:
            save(path)
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return many
