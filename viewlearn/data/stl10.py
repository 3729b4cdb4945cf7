"""The named set `stl10`, read in place from its official binary files."""

import shutil
from pathlib import Path

import numpy as np

from viewlearn.data.cache import cache_folder, locked
from viewlearn.data.decoding import Packed
from viewlearn.data.listing import Entry, Listing
from viewlearn.errors import InputError

_SIDE = 96
_BYTES = 3 * _SIDE * _SIDE


def list_stl10() -> Listing:
    """The labeled train and test images and the unlabeled ones, downloaded on first use."""
    folder = cache_folder() / "stl10" / "stl10_binary"
    with locked(folder.parent):
        if not folder.is_dir():
            _download(folder)
    try:
        entries = [entry for part in ("train", "test", "unlabeled") for entry in _entries(folder, part)]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"STL-10 in {folder} is damaged ({error}). Delete it to download it again.") from error
    return Listing(entries, ("label",), notes=[f"stl10: {len(entries):,} images from {folder}."])


def _entries(folder: Path, part: str) -> list[Entry]:
    file = folder / f"{part}_X.bin"
    count, rest = divmod(file.stat().st_size, _BYTES)
    labels, split = [""] * count, ""
    if part != "unlabeled":
        classes = dict(enumerate((folder / "class_names.txt").read_text().split(), start=1))
        labels, split = (
            [classes[label] for label in np.fromfile(folder / f"{part}_y.bin", np.uint8).tolist()],
            part,
        )
    if rest or len(labels) != count:
        raise ValueError(f"{file.name} is cut short")
    return [
        Entry(f"{part}/{index}", Packed(str(file), index * _BYTES, _SIDE), f"stl10 {part}/{index}", (label,), split)
        for index, label in enumerate(labels)
    ]


def _download(folder: Path) -> None:
    # The STL10 class itself would read all 2.6 GB into memory, and checksum them on every start.
    from torchvision.datasets import STL10
    from torchvision.datasets.utils import download_and_extract_archive

    draft = folder.with_name("draft")
    try:
        download_and_extract_archive(STL10.url, folder.parent, draft, STL10.filename, STL10.tgz_md5)
        (draft / STL10.base_folder).rename(folder)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot download {STL10.url} ({error}). Put that file into {folder.parent}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
