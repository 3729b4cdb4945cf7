import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from torchvision.datasets import STL10

from viewlearn.data import load_dataset
from viewlearn.errors import InputError


@pytest.fixture
def official(tmp_path, monkeypatch):
    """Small files in the official format, in an archive that torchvision fetches from the disk."""
    folder = tmp_path / "source" / STL10.base_folder
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for part, count in (("train", 6), ("test", 3), ("unlabeled", 4)):
        rng.integers(0, 256, count * 3 * 96 * 96, np.uint8).tofile(folder / f"{part}_X.bin")
        if part != "unlabeled":
            (np.arange(count, dtype=np.uint8) % 3 + 1).tofile(folder / f"{part}_y.bin")
    (folder / "class_names.txt").write_text("airplane\nbird\ncar\n")
    archive = Path(shutil.make_archive(tmp_path / "stl10", "gztar", folder.parent))
    monkeypatch.setattr(STL10, "url", str(archive))
    monkeypatch.setattr(STL10, "tgz_md5", hashlib.md5(archive.read_bytes()).hexdigest())
    monkeypatch.setattr(STL10, "_check_integrity", lambda self: True)
    monkeypatch.setattr("torchvision.datasets.utils._get_redirect_url", lambda url, max_hops: url)
    monkeypatch.setattr("torchvision.datasets.utils._urlretrieve", shutil.copyfile)
    monkeypatch.setenv("VIEWLEARN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return folder.parent


def test_stl10_reads_as_in_torchvision(official):
    data = load_dataset("stl10", size=lambda size, count: size)
    expected = [item for part in ("train", "test", "unlabeled") for item in STL10(official, part)]
    assert np.array_equal(data.pixels, [np.asarray(image) for image, _ in expected])
    assert np.nan_to_num(data.labels[:, 0], nan=-1).tolist() == [label for _, label in expected]
    assert data.targets[0].levels == ("airplane", "bird", "car")
    assert data.splits[6:].tolist() == ["test"] * 3 + ["train"] * 4


def test_a_failed_download_says_what_to_do(official, tmp_path):
    (tmp_path / "stl10.tar.gz").unlink()
    with pytest.raises(InputError, match="Put that file into"):
        load_dataset("stl10", size=(8, 8))
