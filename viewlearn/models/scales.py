"""The scale of each target, which all its heads share. It needs no torch."""

from dataclasses import replace

import numpy as np

import ordinal
from viewlearn.data import Dataset, Target
from viewlearn.errors import InputError


def training_scales(
    dataset: Dataset, splits: tuple[str, ...] = ("train",), *, as_classes: bool = False, bins: int | None = None
) -> list[ordinal.Scale]:
    """Each target's scale, counted on `splits`. A grade that only validation holds keeps its place; test has no say."""
    rows = dataset.rows(*splits, labeled=True)
    if not len(rows):
        raise InputError("this needs labeled training images: a table with a target, or a folder per grade")
    known = dataset.labels[dataset.rows("train", "val")].T
    return [
        _scale(target, labels[~np.isnan(labels)], np.unique(grades[~np.isnan(grades)]), as_classes, bins)
        for target, labels, grades in zip(dataset.targets, dataset.labels[rows].T, known, strict=True)
    ]


def _scale(target: Target, labels: np.ndarray, grades: np.ndarray, as_classes: bool, bins: int | None) -> ordinal.Scale:
    if len(np.unique(labels)) < 2:
        raise InputError(f"every training image has the same {target.name}: two or more values are needed")
    try:
        if target.levels:
            return ordinal.Scale.from_targets(labels, ranks=np.arange(len(target.levels)))
        scale = ordinal.Scale.from_targets(labels, bins)
        if as_classes or scale.discrete:
            scale = replace(ordinal.Scale.from_targets(labels, ranks=grades), long_tailed=scale.long_tailed)
    except ValueError as error:
        raise InputError(f"{target.name!r}: {error}") from error
    if not scale.long_tailed and np.spacing(np.abs(scale.values).max().astype("f4")) > scale.step / 10:
        raise InputError(
            f"{target.name!r} varies too little for its size to fit float32: subtract {scale.values[0]:.10g}"
        )
    return scale
