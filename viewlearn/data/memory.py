"""Data in memory, written to the cache as a table and image files, which a run can name and resume from."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from viewlearn.data.cache import cache_folder, locked, mark_used
from viewlearn.data.columns import TARGET_HEADER
from viewlearn.data.decoding import decode
from viewlearn.data.picture import Unreadable
from viewlearn.data.records import Picture, as_text, frame_of, label_cells, label_names, locate_frame, records
from viewlearn.data.tables import header_key, write_table
from viewlearn.errors import InputError
from viewlearn.files import atomically

GROUP_COLUMN = "group_id"


def to_files(data: Any, labels: Any = None, groups: Any = None, images: str | Path | None = None) -> str:
    """The path of a table that holds `data`. A path is returned as it is, and the same data gives the same path.

    `data` is a DataFrame, a Hugging Face or torch data set, or paths, PIL images, arrays or tensors. `labels` are
    (N,) or (N, T), and are stored under their `label_names`; `groups` are (N,). A DataFrame's paths start at the
    folder `images`, or else at the current one.
    """
    if isinstance(data, str | os.PathLike):
        if labels is not None or groups is not None:
            raise InputError(f"Labels and groups go with a list of images, not with the one path {data}.")
        return os.fspath(data)
    folder = cache_folder().absolute() / "memory"
    with locked(folder):
        files, rows = _store(data, folder, Path(images).expanduser() if images else None)
        table = pd.DataFrame(rows, index=range(len(files))).fillna("")
        if labels is not None:
            table = table[[name for name in table if not TARGET_HEADER.fullmatch(header_key(name))]]
            table = table.assign(**_columns(labels, label_names(labels), len(files), "labels"))
        if groups is not None:
            table = table.assign(**_columns(groups, (GROUP_COLUMN,), len(files), "groups"))
        table = table.rename(columns=lambda name: f"{name} (given)" if header_key(name) == "path" else name)
        table.insert(0, "path", files)
        path = folder / f"{_digest(table.to_csv().encode(errors='backslashreplace'))}.csv"
        if not path.exists():
            write_table(table, path)
        mark_used(path)
    return str(path)


def _store(data: Any, folder: Path, images: Path | None) -> tuple[list[str], list[dict[str, str]]]:
    """Each image's file, and the other cells of its row."""
    frame = frame_of(data)
    if frame is not None and (located := locate_frame(frame, images)):
        column, names, found = located
        if missing := [row for row, file in enumerate(found) if isinstance(file, Unreadable)]:
            row = missing[0]
            raise InputError(f"Rows without a file: {len(missing):,}. The first is {row} ({names[row]}): {found[row]}.")
        texts = {str(name): list(map(as_text, frame[name])) for name in frame if name != column}
        return found, [{name: cells[row] for name, cells in texts.items()} for row in range(len(frame))]
    writer, rows = _Writer(folder), []
    for image, cells in records(data, many=True):
        writer.add(str((images or Path.cwd()) / Path(image).expanduser()) if isinstance(image, str) else image)
        rows.append({name: as_text(cell) for name, cell in cells.items()})
    if not rows:
        raise InputError("There are no images to read.")
    return writer.finish(), rows


def _columns(values: Any, names: tuple[str, ...], count: int, what: str) -> dict[str, list[str]]:
    given = values.itertuples(index=False) if isinstance(values, pd.DataFrame) else values
    rows = [list(map(as_text, label_cells(row))) for row in given]
    if len(rows) != count or any(len(row) != len(names) for row in rows):
        raise InputError(f"There are {count:,} images and {len(rows):,} {what}. Give one, or one row, for each image.")
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


class _Writer:
    """Writes pictures without loss: in 8 bits if all of them came from 8 bits, as after `ToTensor`, or else deep."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[str] = []
        self.narrowed: dict[int, tuple[float, np.dtype]] = {}  # The white and the type of what was put into 8 bits
        self.deep = False

    def add(self, image: str | Picture) -> None:
        position = len(self.files)
        if isinstance(image, str):
            self.files.append(image)
            return
        try:
            picture = decode(image).values
        except Unreadable as error:
            raise InputError(f"Image {position}: {error}.") from error
        if picture.dtype != np.uint8:
            if not self.deep and (white := _white_of_8_bits(picture)):
                self.narrowed[position] = white, picture.dtype
                picture = np.rint(picture * (255 / white)).astype(np.uint8)
            else:
                self.deep = True
        self.files.append(self._write(picture))

    def finish(self) -> list[str]:
        """The files. Deep pictures share one scale, so one of them brings back those that only looked like 8 bits."""
        if self.deep:
            for position, (white, kind) in self.narrowed.items():
                with Image.open(self.folder / self.files[position]) as image:
                    self.files[position] = self._write((np.asarray(image) / (255 / white)).astype(kind))
        return self.files

    def _write(self, picture: np.ndarray) -> str:
        digest = _digest(f"{picture.shape}{picture.dtype}".encode() + picture.tobytes())
        name = f"images/{digest}.{'png' if picture.dtype == np.uint8 else 'tif'}"
        if not (self.folder / name).exists():
            plain = picture[..., 0] if picture.shape[2:] == (1,) else picture
            with atomically(self.folder / name) as draft:
                if picture.dtype == np.uint8:
                    Image.fromarray(plain).save(draft, compress_level=1)
                else:
                    import tifffile

                    tifffile.imwrite(draft, plain, photometric="rgb" if plain.ndim == 3 else "minisblack")
        return name


def _white_of_8_bits(picture: np.ndarray) -> float | None:
    """1 or 255, if the picture holds nothing but the 256 steps from 0 to that."""
    if picture.dtype == np.uint16 or picture.min() < 0 or picture.max() > 255:
        return None
    white = 1 if picture.dtype.kind == "f" and picture.max() <= 1 else 255
    steps = picture.astype(np.float32) * (255 / white)
    tolerance = 0.1 if picture.dtype == np.float16 else 1e-3
    return white if np.abs(steps - np.rint(steps)).max() < tolerance else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
