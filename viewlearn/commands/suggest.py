"""`viewlearn suggest`: which images to label next."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from viewlearn.commands.likeness import Likeness
from viewlearn.commands.past_runs import data_settings, training_data
from viewlearn.console import warn
from viewlearn.data import Dataset, load_dataset, to_files, write_table
from viewlearn.data.dataset import SUGGESTED_COLUMN
from viewlearn.errors import InputError, NoWeights
from viewlearn.files import free_file
from viewlearn.learners.backbone import Backbone
from viewlearn.models.initialization import HUB, Initialization
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.runs import Result
from viewlearn.selection.next_labels import importance, most_informative
from viewlearn.settings import SuggestSettings
from viewlearn.sizes import SHARED_SIDE, scaled, stored_size

MOST_LABELED = 2000  # Further labels hardly change which images are unlike them all.


@torch.random.fork_rng(devices=[])
def suggest(
    run: str | Path | None = None,
    images: Any = None,
    *,
    count: int | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Result:
    """Write a table of the images whose labels would help most, best first, with blank cells for the labels.

        viewlearn.suggest(images="photos", count=100, out="first.csv")  # No labels yet
        viewlearn.suggest("runs/fit-1", "photos", count=200, out="next.csv")
        viewlearn.fit("labels.csv", more_labels="next.csv")  # Once it is filled in

    The options are those of `SuggestSettings`.
    """
    images = None if images is None else to_files(images)
    settings = SuggestSettings.resolve(run=run, images=images, count=count, out=out, **options)
    path = free_file(settings.out or Path("next.csv").absolute(), settings.overwrite)
    model = None if _names_weights(settings.run) else load(settings.run)
    if model and model.outputs:
        dataset, labeled, offered = _with_labels(settings, model)
    else:
        size = model.preprocessing if model else lambda typical, _: stored_size(typical, scaled(typical, SHARED_SIDE))
        dataset = load_dataset(None, unlabeled=settings.images, size=size, draw_splits=False)
        labeled, offered = np.empty(0, int), np.arange(len(dataset.names))
    open_rows = _open_rows(dataset, offered)
    if not len(open_rows):
        raise InputError(f"nothing is left to label in {settings.images}: every image is labeled or held out")
    rows = open_rows[: max(settings.candidates, 2 * settings.count)]

    likeness = Likeness.of(model) if model else _without_a_run(settings.run, dataset)
    features = likeness.features(dataset, np.concatenate([rows, labeled]))
    weights = _weights(model, likeness, features[: len(rows)])
    vectors = likeness.vectors(features)
    chosen = rows[most_informative(vectors[: len(rows)], vectors[len(rows) :], weights, settings.count)]

    targets = [output.target.name for output in model.outputs] if model else []
    write_table(_table(dataset, chosen, targets or ["label"], path.parent), path)
    warnings = [f"Only {len(chosen):,} images are left to label."] * (len(chosen) < settings.count)
    metrics = {"images": len(chosen), "candidates": len(rows), "unlabeled": len(open_rows), "warnings": warnings}
    return Result(path, metrics | {"advice": _advice(settings, path, targets)}, Path(settings.run) if model else None)


def _names_weights(run: str) -> bool:
    return (run.lower() == "none" or run.startswith(HUB)) and not Path(run).exists()


def _with_labels(settings: SuggestSettings, model: Model) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The run's data with the offered images after it, so that copies and groups are found across both."""
    dataset = training_data(Path(settings.run), model, unlabeled=settings.images)
    labeled = np.random.default_rng(0).permutation(dataset.rows("train", "val", labeled=True))[:MOST_LABELED]
    return dataset, labeled, np.arange(len(dataset.names) - dataset.extra, len(dataset.names))


def _open_rows(dataset: Dataset, offered: np.ndarray) -> np.ndarray:
    """Each picture once, without those that are labeled or in a test group.

    They come in the order of their hashes, which is as good as random, and in which `fit` caches features.
    """
    labeled = np.isin(dataset.hashes[offered], dataset.hashes[dataset.labeled])
    held_out = np.isin(dataset.groups[offered], dataset.groups[dataset.rows("test")])
    offered = offered[~labeled & ~held_out]
    return offered[np.unique(dataset.hashes[offered], return_index=True)[1]]


def _without_a_run(weights: str, dataset: Dataset) -> Likeness:
    if weights.lower() != "none":
        try:
            return Likeness(Backbone(Initialization.of(weights), dataset).member)
        except NoWeights as error:
            warn(f"Choosing with an untrained network, which sees little but colors and shapes: {error}")
    return Likeness(Backbone(Initialization("small", 32), dataset).member)


def _weights(model: Model | None, likeness: Likeness, features: torch.Tensor) -> np.ndarray:
    """How much there is to learn about each image. Every target counts alike."""
    parts = []
    for target, output in enumerate(model.outputs if model else ()):
        # A head without a calibration may have no probabilities, and one that learned nothing has none worth using.
        if output.calibration and output.learned and (found := likeness.distributions(features, target)) is not None:
            probabilities = output.calibration.cpu()(torch.from_numpy(found)).numpy()
            parts.append((own := importance(output, probabilities)) / own.mean())
    return np.mean(parts, 0) if parts else np.ones(len(features))


def _table(dataset: Dataset, rows: np.ndarray, targets: list[str], folder: Path) -> pd.DataFrame:
    """No predictions stand in it: whoever labels would be drawn to them."""
    files, home = [Path(dataset.files[row]).absolute() for row in rows], folder.resolve()
    paths = [(file.relative_to(home) if file.is_relative_to(home) else file).as_posix() for file in files]
    table = pd.DataFrame({"path": paths} | dict.fromkeys(targets, ""))
    if dataset.group_column:
        unnamed = set(dataset.names)  # A group without a name goes by one of its images.
        table[dataset.group_column] = [
            "" if dataset.group_names[r] in unnamed else dataset.group_names[r] for r in rows
        ]
    return table.assign(**{SUGGESTED_COLUMN: "yes"})


def _advice(settings: SuggestSettings, path: Path, targets: list[str]) -> str:
    if not targets:
        return f"Fill in the column 'label', then run: viewlearn fit {path} --unlabeled {settings.images}"
    tables = [*data_settings(Path(settings.run)).more_labels, path]
    return (
        f"Fill in {' and '.join(map(repr, targets))}, then run: viewlearn fit --config "
        f"{Path(settings.run, 'config.yaml')} {' '.join(f'--more-labels {table}' for table in tables)}"
    )
