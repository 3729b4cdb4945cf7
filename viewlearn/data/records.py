"""Data in memory, of whatever library, as a stream of records: an image, and the cells that go with it.

Libraries are told by what their objects can do, so none of them has to be installed.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from viewlearn.data.files import is_image_name
from viewlearn.data.paths import locate
from viewlearn.data.splits import split_named
from viewlearn.data.tables import Column, Table
from viewlearn.errors import InputError

Picture = Image.Image | np.ndarray
Record = tuple[str | Picture, dict[str, Any]]

_CHANNELS = (1, 3, 4)
_FORMS = "paths, PIL images, arrays, tensors, a DataFrame, or a Hugging Face or torch data set"


def records(data: Any, many: bool = False) -> Iterator[Record]:
    """`many` says that an array's first axis counts images, where its shape could also be that of one image."""
    if isinstance(data, Mapping) and data and all(split_named(str(key)) for key in data):
        return ((image, cells | {"split": key}) for key, part in data.items() for image, cells in records(part, True))
    return (_record(item, position) for position, item in enumerate(_items(data, many)))


def frame_of(data: Any) -> pd.DataFrame | None:
    """A DataFrame, also for a dictionary of columns. An index with a name is a column too."""
    if isinstance(data, Mapping) and not all(split_named(str(key)) for key in data):
        columns = {name: pd.Series(list(cells), dtype=object) for name, cells in data.items() if _is_list(cells)}
        if len(columns) < len(data) or len(set(map(len, columns.values()))) > 1:
            raise InputError("A dictionary must hold columns of one length, or a data set for each split.")
        return pd.DataFrame(columns)
    if hasattr(data, "to_pandas") and not hasattr(data, "features"):  # Polars and Arrow
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        return None
    if data.empty or data.columns.has_duplicates:
        raise InputError("A DataFrame needs at least one row, and another name for each column.")
    named = all(name is not None and name not in data.columns for name in data.index.names)
    return data.reset_index(drop=not named)


def locate_frame(frame: pd.DataFrame, images: Path | None = None) -> tuple[Any, list[str], list[Any]] | None:
    """The column of paths, its cells, and each row's file or why it has none. None if the frame holds pictures.

    Paths start at `images`, or else at the current folder.
    """
    if any(_is_picture(cell) for cell in frame.iloc[0]):
        return None
    columns = [Column(str(name), [as_text(cell) for cell in frame[name]]) for name in frame.columns]
    table = Table(Path("The DataFrame"), columns, list(range(len(frame))))
    located = locate(table, images or Path.cwd(), chosen=bool(images))
    return frame.columns[columns.index(located.paths)], located.paths.cells, located.files


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value  # NumPy has no such type.
    return np.asarray(value)


def as_text(cell: Any) -> str:
    """A cell as a table would hold it: blank where it is missing."""
    if hasattr(cell, "shape") and np.prod(cell.shape) == 1:
        cell = as_array(cell).flat[0]
    if isinstance(cell, bytes):
        return os.fsdecode(cell)
    if pd.isna(cell) is True or pd.isna(cell) is np.True_:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def label_names(labels: Any) -> tuple[str, ...]:
    """The columns under which labels (N,) or (N, T) are stored: a DataFrame's own, `label`, or `label_1` and on."""
    if isinstance(labels, pd.DataFrame):
        return tuple(map(str, labels.columns))
    return _numbered(len(label_cells(next(iter(labels), None))))


def label_cells(label: Any) -> list[Any]:
    return list(label) if _is_list(label) else [label]


def _numbered(count: int) -> tuple[str, ...]:
    return ("label",) if count == 1 else tuple(f"label_{number + 1}" for number in range(count))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _items(data: Any, many: bool) -> Iterable[Any]:
    if (frame := frame_of(data)) is not None:
        return frame.to_dict("records")
    if isinstance(data, Image.Image):
        return [data]
    if isinstance(data, np.ndarray) and data.dtype.kind in "OUS":
        return data[:, 0] if data.ndim == 2 and data.shape[1] == 1 else data
    if hasattr(data, "ndim") and not isinstance(data, pd.Series):
        return _stacked(data, many)
    if isinstance(getattr(data, "features", None), Mapping):
        return _with_class_names(data)
    iterates = hasattr(data, "__iter__")
    if not iterates and hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return _with_folder_names(data)
    if not iterates or isinstance(data, bytes | set | frozenset):
        raise InputError(f"Images are {_FORMS}, not {type(data).__name__}.")
    if hasattr(data, "batch_size") and hasattr(data, "dataset"):
        raise InputError("Give the DataLoader's `dataset`: the loader batches its images, and may shuffle them.")
    return data


def _stacked(array: Any, many: bool) -> Iterable[Any]:
    shape = tuple(array.shape)
    if len(shape) == 4 or (len(shape) == 3 and shape[2] not in _CHANNELS and (many or shape[0] not in (3, 4))):
        return array
    if many or len(shape) not in (2, 3):
        raise InputError(f"An array of images is NHWC, NCHW or NHW, with 1, 3 or 4 channels; got {shape}.")
    if len(shape) == 3 and shape[2] not in _CHANNELS and isinstance(array, np.ndarray):
        raise InputError(f"An array of shape {shape} could be one image or {shape[0]} gray ones. Give NCHW or NHWC.")
    return [array]


def _with_class_names(dataset: Any) -> Iterator[dict[str, Any]]:
    """Hugging Face stores a class as its index, or as −1 where there is none."""
    classes = {name: feature.names for name, feature in dataset.features.items() if hasattr(feature, "names")}
    for row in dataset:
        indices = {name: -1 if row[name] is None else int(row[name]) for name in classes}
        yield dict(row) | {name: classes[name][index] if index >= 0 else None for name, index in indices.items()}


def _with_folder_names(dataset: Any) -> Iterator[Any]:
    """torchvision's ImageFolder numbers its folders by the alphabet, in which 10 comes before 2."""
    source = dataset
    while hasattr(source, "indices") and hasattr(source, "dataset"):  # A Subset
        source = source.dataset
    renames = hasattr(source, "classes") and hasattr(source, "samples") and not getattr(source, "target_transform", 0)
    for index in range(len(dataset)):
        item = dataset[index]
        yield (item[0], source.classes[item[1]]) if renames else item


def _record(item: Any, position: int) -> Record:
    if isinstance(item, Mapping) and not _is_picture(item):
        names = [name for name, cell in item.items() if _is_picture(cell)]
        names = names or [name for name, cell in item.items() if is_image_name(as_text(cell))]
        names = [name for name in names if name in ("image", "img", "path")] or names
        if len(names) != 1:
            raise InputError(
                f"Image {position}: cannot tell which of {', '.join(map(repr, names or item))} holds the image. "
                "Call that column 'image', and fill it in every row."
            )
        cells = {str(name): cell for name, cell in item.items() if name != names[0] and not _is_picture(cell)}
        return _image(item[names[0]], position), cells
    if isinstance(item, tuple | list) and item and (_is_picture(item[0]) or isinstance(item[0], str | os.PathLike)):
        labels = [cell for part in item[1:] for cell in label_cells(part)]
        if any(map(_is_picture, [*item[1:], *labels])):
            raise InputError(f"Item {position} holds several images. Give one, or a pair of an image and its label.")
        return _image(item[0], position), dict(zip(_numbered(len(labels)), labels, strict=True))
    return _image(item, position), {}


def _is_picture(cell: Any) -> bool:
    undecoded = isinstance(cell, Mapping) and cell.keys() == {"bytes", "path"}  # From Hugging Face
    return undecoded or isinstance(cell, Image.Image) or getattr(cell, "ndim", 0) > 1


def _image(image: Any, position: int) -> str | Picture:
    if isinstance(image, str | os.PathLike):
        return str(image)
    if not _is_picture(image):
        raise InputError(f"Image {position} is of type {type(image).__name__}, not a path, a PIL image or an array.")
    if isinstance(image, Mapping):
        try:
            return Image.open(io.BytesIO(image["bytes"])) if image["bytes"] else str(image["path"])
        except OSError as error:
            raise InputError(f"Image {position} holds bytes that are no image.") from error
    if isinstance(image, Image.Image):
        return image
    array = as_array(image)
    # Where both ends could be the channels, each library's habit decides.
    first = (
        array.ndim == 3 and len(array) in _CHANNELS and (hasattr(image, "detach") or array.shape[2] not in _CHANNELS)
    )
    return np.moveaxis(array, 0, 2) if first else array
