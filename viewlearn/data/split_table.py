"""`splits.csv`: where a run put each image."""

from pathlib import Path

import numpy as np
import pandas as pd

from viewlearn.data.dataset import Dataset
from viewlearn.data.tables import write_table


def write_splits(dataset: Dataset, path: Path) -> None:
    """Writes `path,split,group`, where the split is train, val, test, unlabeled or excluded."""
    splits = np.where((dataset.splits == "train") & ~dataset.labeled, "unlabeled", dataset.splits)
    groups = dataset.group_names or dataset.names
    write_table(pd.DataFrame({"path": dataset.names, "split": splits, "group": groups}), path)
