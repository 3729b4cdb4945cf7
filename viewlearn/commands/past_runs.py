"""What a finished run left besides its model: its data, and its out-of-fold predictions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewlearn.data import Dataset, load_dataset
from viewlearn.data.tables import read_table
from viewlearn.errors import InputError
from viewlearn.models.model import Model
from viewlearn.settings import DataSettings, read_recipe


@dataclass(frozen=True)
class OutOfFold:
    """One target's labels, and what `fit` predicted without each. NaN stands where it scored none."""

    table: pd.DataFrame  # Its rows of out-of-fold.csv, as text
    hashes: np.ndarray
    labels: np.ndarray
    values: np.ndarray
    probabilities: np.ndarray


def data_settings(run: Path) -> DataSettings:
    """The settings by which a run read its data."""
    if not (config := run / "config.yaml").exists():
        raise InputError(f"{run} has no config.yaml, which would name its data")
    return DataSettings(
        **{name: item for name, item in read_recipe(config).items() if name in DataSettings.model_fields}
    )


def training_data(run: Path, model: Model, **changes: Any) -> Dataset:
    """A run's table or folder as it is now, without its further unlabeled images unless `changes` name some."""
    settings = data_settings(run)
    options = {"unlabeled": None, "known": [output.target for output in model.outputs], "draw_splits": False}
    return load_dataset(settings.data, size=model.preprocessing, **settings.data_options() | options | changes)


def has_out_of_fold(run: Path) -> bool:
    return (run / "out-of-fold.npz").exists()


def out_of_fold(run: Path, model: Model) -> list[OutOfFold]:
    """One for each target."""
    if not has_out_of_fold(run):
        raise InputError(f"{run} has no out-of-fold predictions: only `viewlearn fit` makes them")
    whole, found = text_table(run / "out-of-fold.csv"), []
    with np.load(run / "out-of-fold.npz") as arrays:
        for place, target in enumerate(output.target for output in model.outputs):
            table = whole[whole["target"] == target.name] if "target" in whole else whole
            known = ~np.isnan(labels := arrays[f"labels_{place}"])
            if len(table) != known.sum() or "prediction" not in table:
                raise InputError(f"{run / 'out-of-fold.csv'} was changed after the run: restore it, or fit again")
            ranks = {level: rank for rank, level in enumerate(target.levels)}
            values = pd.to_numeric(table["prediction"].map(ranks) if ranks else table["prediction"], errors="coerce")
            hashes, probabilities = arrays["hashes"][known], arrays[f"probabilities_{place}"][known]
            found.append(
                OutOfFold(table.reset_index(drop=True), hashes, labels[known], values.to_numpy(float), probabilities)
            )
    return found


def text_table(path: Path) -> pd.DataFrame:
    return pd.DataFrame({column.name: column.cells for column in read_table(path).columns})
