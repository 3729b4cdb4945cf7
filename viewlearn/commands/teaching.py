"""Self-training: finished runs label the unlabeled images, which then fill most of each batch."""

import numpy as np
import torch

from ordinal.weights import smoothing_window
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
LEAN = 0.25


def load_teachers(runs: tuple[str, ...], dataset: Dataset, student: Model) -> dict[str, Model]:
    if runs and len(dataset.rows("train")) - len(dataset.rows("train", labeled=True)) < 2:
        raise InputError("--teachers needs unlabeled images: give --unlabeled")
    teachers = {run: load(run) for run in runs}
    for run, teacher in teachers.items():
        if teacher.head is None or not np.array_equal(teacher.scale.values, student.scale.values):
            raise InputError(f"the teacher {run} was not trained on these labels")
        if teacher.head.distribution(teacher.center[None]) is None:
            raise InputError(f"the teacher {run} needs a head with probabilities, such as sord")
    return teachers


def taught_feeds(
    settings: FinetuneSettings, dataset: Dataset, teachers: dict[str, Model], student: Model
) -> tuple[list[BatchSampler], np.ndarray]:
    """The two parts of a batch, and every row's target."""
    assert settings.batch_size
    store, labeled = Store(dataset.pixels), dataset.rows("train", labeled=True)
    unlabeled = np.setdiff1d(dataset.rows("train"), labeled)
    unlabeled = np.sort(np.random.default_rng(settings.seed).permutation(unlabeled)[: settings.taught])
    targets = dataset.targets.copy()
    targets[unlabeled] = _labels(teachers, dataset, unlabeled, student)
    own = max(round(settings.batch_size * LABELED_SHARE), 2 * hardware.world_size())
    taught = BatchSampler(store, unlabeled, settings.batch_size - own, settings.seed + 1)
    return [taught, BatchSampler(store, labeled, own, settings.seed)], targets


def _labels(teachers: dict[str, Model], dataset: Dataset, rows: np.ndarray, student: Model) -> np.ndarray:
    """The teachers' mean distribution, decoded. The student inherits what they have seen."""
    assert student.head is not None
    distributions = []
    for run, teacher in teachers.items():
        say(f"Labeling {len(rows):,} images with {run}.")
        distributions.append(teacher.answer(teacher.features(dataset.pixels, rows, exact=False)).distributions)
        student.seen = np.union1d(student.seen, np.union1d(teacher.seen, dataset.hashes[rows]))
        teacher.cpu()  # The student needs the GPU's memory.
    counts = student.scale.counts.astype(float)
    if student.head_card.target.ordered:
        counts = smoothing_window(student.scale) @ counts
    odds = torch.from_numpy(np.mean(np.array(distributions), 0) / (counts + 0.1) ** LEAN).float()
    return student.head.ranks.decode(odds / odds.sum(1, keepdim=True)).numpy()
