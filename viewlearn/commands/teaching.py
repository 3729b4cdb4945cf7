"""Self-training: finished runs label the unlabeled images, which then fill most of each batch."""

import numpy as np
import torch

from ordinal.weights import rarity_weights
from viewlearn import hardware
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.settings import FinetuneSettings
from viewlearn.training.batches import BatchSampler, Store

LABELED_SHARE = 0.25
# Teachers lean toward common labels, and a student would further. So odds are divided by this power of the counts.
PRIOR_EXPONENT = 0.25


def load_teachers(runs: tuple[str, ...], dataset: Dataset, student: Model) -> dict[str, Model]:
    if runs and len(dataset.rows("train")) - len(dataset.rows("train", labeled=True)) < 2:
        raise InputError("--teachers needs unlabeled images: give --unlabeled")
    teachers = {run: load(run) for run in runs}
    for run, teacher in teachers.items():
        if [own.scale.values.tolist() for own in teacher.outputs] != [o.scale.values.tolist() for o in student.outputs]:
            raise InputError(f"the teacher {run} was not trained on these labels")
    return teachers


def pseudo_labeled(
    settings: FinetuneSettings, dataset: Dataset, teachers: dict[str, Model], student: Model
) -> tuple[list[BatchSampler], np.ndarray]:
    """The two parts of a batch, and every row's labels."""
    assert settings.batch_size
    store, labeled = Store(dataset.pixels), dataset.rows("train", labeled=True)
    unlabeled = np.setdiff1d(dataset.rows("train"), labeled)
    unlabeled = np.sort(np.random.default_rng(settings.seed).permutation(unlabeled)[: settings.taught])
    labels = dataset.labels.copy()
    labels[unlabeled] = _pseudo_labels(teachers, dataset, unlabeled, student)
    own = max(round(settings.batch_size * LABELED_SHARE), 2 * hardware.world_size())
    pseudo = BatchSampler(store, unlabeled, settings.batch_size - own, settings.seed + 1)
    return [pseudo, BatchSampler(store, labeled, own, settings.seed)], labels


def _pseudo_labels(teachers: dict[str, Model], dataset: Dataset, rows: np.ndarray, student: Model) -> np.ndarray:
    """(rows, targets): the teachers' mean probabilities, decoded. The student inherits what they have seen."""
    found = []
    for run, teacher in teachers.items():
        say(f"Labeling {len(rows):,} images with {run}.")
        found.append(teacher.decode(teacher.encode(dataset.pixels, rows)))
        student.seen = np.union1d(student.seen, np.union1d(teacher.seen, dataset.hashes[rows]))
        teacher.cpu()  # The student needs the GPU's memory.
    columns = []
    for output, readout, *own in zip(student.outputs, student.members[0].readouts, *found, strict=True):
        odds = np.mean([one.probabilities for one in own], 0) * rarity_weights(output.scale, PRIOR_EXPONENT)
        columns.append(readout.head.ranks.decode(torch.from_numpy(odds / odds.sum(1, keepdims=True)).float()).numpy())
    return np.stack(columns, 1)
