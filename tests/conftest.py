"""Tiny data sets and runs, made once for all tests."""

import gc
import os
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import viewlearn

# Before the hub's client is imported: it finds no weights, whatever this machine has downloaded.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(Path(__file__).with_name("no-weights"))}
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The tests expect a CPU or a pretended GPU. `make gpu-check` tries a real one.

gc.set_threshold(100_000)  # As in `viewlearn.cli.command`

# Left to the end, one of their tests would keep a worker busy while the others idle.
LONGEST_FIRST = ("test_processes.py", "test_export.py", "test_resume.py", "test_fit.py", "test_gpu.py")


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


def pytest_collection_finish():
    gc.freeze()  # Later collections pass over what the imports have made.


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["VIEWLEARN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def narrow_resnets(tmp_path_factory, monkeypatch):
    """With random weights, they stand in for pretrained ones. Their features stay out of the other tests' cache."""
    import timm

    create, narrow = timm.create_model, {"pretrained": False, "channels": (8, 8, 8, 8)}
    monkeypatch.setattr(timm, "create_model", lambda name, *_, **options: create(name, **options | narrow))
    monkeypatch.setattr("viewlearn.models.towers.hub_source", lambda *_: None)
    monkeypatch.setenv("VIEWLEARN_CACHE", str(tmp_path_factory.mktemp("cache")))


def draw_disc(random, radius, side=24):
    """A bright disc of a random color, somewhere on a dark ground of another."""
    rows, columns = np.ogrid[:side, :side]
    top, left = random.uniform(side / 2 - 2, side / 2 + 2, 2)
    inside = np.hypot(rows - top, columns - left) <= radius
    picture = np.where(inside[..., None], random.integers(150, 240, 3), random.integers(0, 80, 3))
    return (picture + random.integers(0, 16, picture.shape)).astype("u1")


@pytest.fixture(scope="session")
def write_data(tmp_path_factory):
    """Writes pictures and their targets as a table, with the splits in the proportion 3 : 1 : 1."""

    def write(pictures, targets, name="size"):
        folder = tmp_path_factory.mktemp("data")
        (folder / "images").mkdir()
        paths = [f"images/{number:03}.png" for number in range(len(pictures))]
        for path, picture in zip(paths, pictures, strict=True):
            Image.fromarray(picture).save(folder / path)
        splits = np.resize(["train", "train", "train", "val", "test"], len(paths))
        pd.DataFrame({"path": paths, name: targets, "split": splits}).to_csv(folder / "labels.csv", index=False)
        return folder / "labels.csv"

    return write


@pytest.fixture(scope="session")
def discs():
    """200 pictures, and the long-tailed radius of the disc in each."""
    random = np.random.default_rng(0)
    radii = np.round(2 + 9 * random.beta(1, 2, 200), 2)
    return [draw_disc(random, radius) for radius in radii], radii


@pytest.fixture(scope="session")
def table(write_data, discs):
    return write_data(*discs)


@pytest.fixture(scope="session")
def graded(write_data, discs):
    """The same pictures, graded in words whose order is not the alphabet's."""
    return write_data(discs[0], np.array(["small", "medium", "large"])[np.digitize(discs[1], [4, 7])], "grade")


@pytest.fixture(scope="session")
def gray(write_data, discs):
    return write_data([picture[..., 0] for picture in discs[0]], discs[1])


@pytest.fixture(scope="session")
def tiny():
    return {"width": 4, "image_size": 16, "batch_size": 32}


@pytest.fixture(scope="session")
def learned(table, tiny, tmp_path_factory):
    return viewlearn.learn_views(table, steps=12, critic_steps=4, out=tmp_path_factory.mktemp("views"), **tiny)


@pytest.fixture(scope="session")
def pretrained(table, tiny, learned, tmp_path_factory):
    return viewlearn.pretrain(table, views=learned.path, epochs=4, out=tmp_path_factory.mktemp("pretrain"), **tiny)


@pytest.fixture(scope="session")
def tuned(table, pretrained, tmp_path_factory):
    options = {"head": "sord", "epochs": 30, "batch_size": 32, "learning_rate": 0.02, "flip": True, "mirror": True}
    return viewlearn.finetune(table, init=pretrained.path, out=tmp_path_factory.mktemp("finetune"), **options)


@pytest.fixture(scope="session")
def moving(graded, tmp_path_factory):
    """Options for Moving-MNIST, on made-up digits in MNIST's file format. Each is a block of its own brightness."""
    raw = tmp_path_factory.mktemp("digits") / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for part, first, count in (("train", 100, 100), ("t10k", 200, 20)):
        images = np.broadcast_to(first + np.arange(count, dtype="u1")[:, None, None], (count, 28, 28))
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes())
        labels = np.arange(count, dtype="u1") % 10
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels.tobytes())
    return {"digits": raw.parents[1], "backgrounds": str(graded), "scenes": 200}
