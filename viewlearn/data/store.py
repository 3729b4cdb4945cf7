"""Images decoded once, into a cache folder from which they are memory-mapped."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from viewlearn.data import copies
from viewlearn.data.decoding import Packed, Unreadable, decode
from viewlearn.data.pixels import has_color, hash_of, is_deep, threads_for, to_square, white_for
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.errors import InputError

# Raise it whenever the same file would give other pixels or another hash.
_VERSION = 3
_CHUNK = 32
_ARRAYS = ("pixels.bin", "thumbnails.bin")


@dataclass
class Survey:
    """What decoding found out about a list of images."""

    hashes: list[int]
    white: float | None
    colorful: int = 0  # How many images have chroma
    negative: int = 0  # How many have values below zero
    errors: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (N, size, size, 3)
    thumbnails: np.ndarray  # (N, copies.SIDE, copies.SIDE, 3)


def cache_folder() -> Path:
    """`VIEWLEARN_CACHE`, or else the platform's cache folder for this user."""
    return Path(os.environ.get("VIEWLEARN_CACHE") or platformdirs.user_cache_dir("viewlearn")).expanduser()


def open_store(sources: Sequence[str | Packed], preprocessing: Preprocessing) -> tuple[Decoded | None, Survey]:
    """The images, decoded now unless the cache has them; None if any is unreadable."""
    files = [source.file if isinstance(source, Packed) else source for source in sources]
    home = cache_folder() / "images" / _digest((_VERSION, preprocessing.size, preprocessing.white, files))
    folder = home / _digest([_stamp(file) for file in files])
    with locked(home):
        if not all((folder / name).exists() for name in (*_ARRAYS, "survey.json")):
            survey = _build(folder, sources, preprocessing)
            if survey.errors:
                return None, survey
        survey = Survey(**json.loads((folder / "survey.json").read_text()))
        shapes = ((len(sources), *size, 3) for size in (preprocessing.size, (copies.SIDE,) * 2))
        arrays = (np.memmap(folder / name, "u1", "c", shape=shape) for name, shape in zip(_ARRAYS, shapes, strict=True))
        return Decoded(*arrays), survey


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes a folder of the cache, and keeps other processes out of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            yield
    except OSError as error:
        raise InputError(
            f"Cannot use the cache in {folder}: {error.strerror or error}. Set VIEWLEARN_CACHE to another folder."
        ) from error


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _stamp(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116 (making a Path per image would double a warm start)
    except OSError:
        return ()
    # The change time gives away a file that was replaced with its modification time kept.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _build(folder: Path, sources: Sequence[str | Packed], preprocessing: Preprocessing) -> Survey:
    """Decodes into a draft that takes the folder's name only once it is whole."""
    for stale in folder.parent.iterdir():
        shutil.rmtree(stale, ignore_errors=True)
    needed, free = len(sources) * int(np.prod(preprocessing.size)) * 3, shutil.disk_usage(folder.parent).free
    if needed > free:
        raise OSError(f"the decoded images need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")
    draft = folder.with_name("draft")
    draft.mkdir()
    try:
        survey = _Writer(draft, sources, preprocessing).run()
        if not survey.errors:  # A failure may be passing, so it is not remembered.
            (draft / "survey.json").write_text(json.dumps(asdict(survey)))
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return survey


class _Writer:
    """Decodes chunks of images on several threads, each writing its own rows of the files."""

    def __init__(self, folder: Path, sources: Sequence[str | Packed], preprocessing: Preprocessing) -> None:
        self.files, self.sources, self.preprocessing = [folder / name for name in _ARRAYS], sources, preprocessing
        self.hashes = [0] * len(sources)
        self.colorful = np.zeros(len(sources), bool)
        self.ranges: dict[int, tuple[float, float]] = {}  # Of the deep images
        self.errors: dict[int, str] = {}

    def run(self) -> Survey:
        for file in self.files:
            file.touch()
        self._write(range(len(self.sources)))
        if self.ranges and self.preprocessing.white is None:
            # Deep images had to wait until the brightest of them all was known.
            self.preprocessing = Preprocessing(
                self.preprocessing.size, white_for(max(high for _, high in self.ranges.values()))
            )
            self._write(sorted(self.ranges))
        negative = sum(low < 0 for low, _ in self.ranges.values())
        return Survey(self.hashes, self.preprocessing.white, int(self.colorful.sum()), negative, self.errors)

    def _write(self, rows: Sequence[int]) -> None:
        chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
        with ThreadPoolExecutor(threads_for(self.sources)) as pool:
            list(pool.map(self._write_chunk, chunks))

    def _write_chunk(self, rows: Sequence[int]) -> None:
        squares = np.zeros((len(rows), *self.preprocessing.size, 3), np.uint8)
        thumbnails = np.zeros((len(rows), copies.SIDE, copies.SIDE, 3), np.uint8)
        for row, square, thumbnail in zip(rows, squares, thumbnails, strict=True):
            try:
                self._decode_into(square, thumbnail, row)
            except Unreadable as error:
                self.errors[row] = str(error)
        self.colorful[rows] = has_color(squares)
        # Plain writes keep memory flat and report a full disk, where a writable map would crash the process.
        for path, images in zip(self.files, (squares, thumbnails), strict=True):
            with path.open("r+b") as file:
                for row, image in zip(rows, images, strict=True):
                    file.seek(row * image.nbytes)
                    file.write(image.data)

    def _decode_into(self, square: np.ndarray, thumbnail: np.ndarray, row: int) -> None:
        picture = decode(self.sources[row])
        self.hashes[row] = hash_of(picture)
        if is_deep(picture):
            self.ranges[row] = float(picture.min()), float(picture[..., :3].max())
        if self.preprocessing.white or not is_deep(picture):
            square[:] = to_square(picture, self.preprocessing)
            # Not from the square, so that every stored size finds the same copies.
            thumbnail[:] = to_square(picture, Preprocessing((copies.SIDE,) * 2, self.preprocessing.white))
