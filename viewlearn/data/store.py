"""Images decoded once, into a cache folder from which they are memory-mapped."""

import hashlib
import json
import os
import shutil
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.data.cache import cache_folder, locked, map_bytes, mark_used, trim_cache
from viewlearn.data.copies import find_copies
from viewlearn.data.decoding import Packed, decode
from viewlearn.data.depth import fit_scale, value_range
from viewlearn.data.picture import Unreadable
from viewlearn.data.pixels import has_color, hash_of, needs_detail, read_pixels, resize, shown, threads_for
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.data.thumbnails import THUMBNAIL, thumbnail_of

# Raise it whenever the same files would give other pixels, other hashes or other copies.
_VERSION = 4
_CHUNK = 32
# On Windows `st_ctime` is the time of creation.
_HAS_CHANGE_TIME = sys.platform != "win32"
_SAMPLED_BYTES = 65536


@dataclass
class Survey:
    """What decoding found out about a list of images."""

    preprocessing: Preprocessing  # With the black and white points that were found
    hashes: list[int]
    patients: list[str]  # From DICOM headers, else ""
    copies: list[tuple[int, int]] = field(default_factory=list)  # Rows that show one picture in different pixels
    colorful: int = 0  # How many images have chroma
    stacks: int = 0  # How many files hold several frames
    faint: int = 0  # How many deep images use almost none of the scale
    errors: dict[int, str] = field(default_factory=dict)

    @property
    def gray(self) -> bool:
        return self.colorful <= 0.01 * len(self.hashes)  # A few scans with colored marks do not make color data.

    @property
    def notes(self) -> list[str]:
        (height, width), white, black, lower_whites, _ = astuple(self.preprocessing)
        notes = [f"Images are {'gray' if self.gray else 'in color'}, resized whole to {height} × {width}."]
        if white is not None:
            notes.append(f"In files deeper than 8 bits, {black:g} is black and {white:g} is white.")
        notes += [f"Bit depths are mixed: in files with no value above {top:g}, that is white." for top in lower_whites]
        if self.faint:
            notes.append(f"Images that are nearly flat on that scale: {self.faint:,}. See them with `check --preview`.")
        if self.copies:
            count = len({row for pair in self.copies for row in pair})
            notes.append(f"Images that look like altered copies of each other, and share a group: {count:,}.")
        if self.stacks:
            notes.append(f"Files with several frames or slices, of which only the first is read: {self.stacks:,}.")
        return notes


def open_store(sources: Sequence[str | Packed], preprocessing: Preprocessing) -> tuple[np.ndarray | None, Survey]:
    """The (N, height, width, 3) pixels, decoded now unless the cache has them; None if any image is unreadable."""
    files = [source.file if isinstance(source, Packed) else source for source in sources]
    home = cache_folder() / "images" / _digest((_VERSION, asdict(preprocessing), files))
    folder = home / _digest([_stamp(file) for file in dict.fromkeys(files)])
    with locked(home):
        if all((folder / name).exists() for name in ("pixels.bin", "survey.json")):
            survey = _read_survey(folder / "survey.json")
        elif (survey := _build(folder, sources, preprocessing)).errors:
            return None, survey
        mark_used(home)
        return map_bytes(folder / "pixels.bin", (len(sources), *preprocessing.size, 3)), survey


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _stamp(file: str) -> tuple[int, ...]:
    """Changes with the file, even if it was replaced with its modification time kept."""
    try:
        status = os.stat(file)  # noqa: PTH116 (making a Path per image would double a warm start)
        if _HAS_CHANGE_TIME:
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        with Path(file).open("rb") as content:
            content.seek(max(0, status.st_size - _SAMPLED_BYTES) // 2)
            return status.st_size, status.st_mtime_ns, status.st_ino, zlib.crc32(content.read(_SAMPLED_BYTES))
    except OSError:
        return ()


def _read_survey(path: Path) -> Survey:
    saved = json.loads(path.read_text())
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in saved["preprocessing"].items()
    }
    return Survey(**saved | {"preprocessing": Preprocessing(**fields), "copies": list(map(tuple, saved["copies"]))})


def _build(folder: Path, sources: Sequence[str | Packed], preprocessing: Preprocessing) -> Survey:
    """Decodes into a draft that takes the folder's name only once it is whole."""
    for stale in folder.parent.iterdir():
        shutil.rmtree(stale, ignore_errors=True)
    needed = len(sources) * int(np.prod(preprocessing.size)) * 3
    trim_cache(needed)
    if needed > (free := shutil.disk_usage(folder.parent).free):
        raise OSError(f"the decoded images need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
    draft = folder.with_name("draft")
    draft.mkdir()
    try:
        survey = _Writer(draft, sources, preprocessing).run()
        if not survey.errors:  # A failure may be passing, so it is not remembered.
            (draft / "survey.json").write_text(json.dumps(vars(survey), default=asdict))
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return survey


class _Writer:
    """Decodes chunks of images on several threads, each writing its own rows of the file."""

    def __init__(self, folder: Path, sources: Sequence[str | Packed], preprocessing: Preprocessing) -> None:
        self.file, self.sources, self.preprocessing = folder / "pixels.bin", sources, preprocessing
        self.hashes, self.patients = [0] * len(sources), [""] * len(sources)
        self.thumbnails = np.zeros(len(sources), THUMBNAIL)
        self.colorful, self.stacks, self.faint = np.zeros((3, len(sources)), bool)
        self.ranges: dict[int, tuple[float, float]] = {}  # Of the deep images that wait for their scale
        self.errors: dict[int, str] = {}

    def run(self) -> Survey:
        self.file.touch()
        self._write(range(len(self.sources)))
        if self.ranges:
            self.preprocessing = fit_scale(self.preprocessing, np.array(list(self.ranges.values())))
            self._write(sorted(self.ranges))
        colorful, stacks, faint = (int(flags.sum()) for flags in (self.colorful, self.stacks, self.faint))
        survey = Survey(self.preprocessing, self.hashes, self.patients, [], colorful, stacks, faint, self.errors)
        if self.errors:
            return survey
        # Identical images are searched once, and in the order of their hashes, which that of the rows cannot change.
        rows = np.unique(np.array(self.hashes, np.uint64), return_index=True)[1]
        self.thumbnails = self.thumbnails[rows]
        return replace(survey, copies=list(map(tuple, rows[find_copies(self.thumbnails)].tolist())))

    def _write(self, rows: Sequence[int]) -> None:
        chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
        with ThreadPoolExecutor(threads_for(self.sources)) as pool:
            list(pool.map(self._write_chunk, chunks))

    def _write_chunk(self, rows: Sequence[int]) -> None:
        images = np.zeros((len(rows), *self.preprocessing.size, 3), np.uint8)
        for row, image in zip(rows, images, strict=True):
            try:
                self._decode_into(image, row)
            except Unreadable as error:
                self.errors[row] = str(error)
        self.colorful[rows] = has_color(images)
        # Plain writes keep memory flat and report a full disk, where a writable map would crash the process.
        with self.file.open("r+b") as file:
            for row, image in zip(rows, images, strict=True):
                file.seek(row * image.nbytes)
                file.write(image.data)

    def _decode_into(self, image: np.ndarray, row: int) -> None:
        source, size = self.sources[row], self.preprocessing.size
        picture = decode(source, self.preprocessing.tiff_reader)
        if picture.deep and self.preprocessing.white is None:
            self.ranges[row] = value_range(picture.values)
            return
        self.hashes[row], self.patients[row], self.stacks[row] = hash_of(picture), picture.patient, picture.frames > 1
        pixels = shown(picture, self.preprocessing)
        # From the picture, so that every stored size finds the same copies.
        self.thumbnails[row] = thumbnail_of(pixels)
        shrunk = picture.shrunk and needs_detail(size)
        image[:] = read_pixels(source, self.preprocessing) if shrunk else resize(pixels, size)
        self.faint[row] = picture.deep and np.ptp(image) < 8 and np.ptp(picture.values) > 0
