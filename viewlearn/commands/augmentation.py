"""The choice of views in `finetune` and `pretrain`: made once for a run, from its training labels."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.files import write_text
from viewlearn.learners.backbone import Backbone, recipe_for
from viewlearn.learners.view_judge import FEWEST_IMAGES, ViewJudge
from viewlearn.models.initialization import Initialization
from viewlearn.runs import Run
from viewlearn.selection.labeled import Labeled
from viewlearn.sizes import side_of
from viewlearn.views.choice import Ladder, Trial, ViewChoice


def chosen_views(run: Run, dataset: Dataset, start: Initialization, ladders: Sequence[Ladder]) -> ViewChoice:
    """The first process chooses and saves, so that all processes agree, and a resumed run on any machine."""
    record, text = run.path / "checkpoints" / "views.json", ""
    if run.writes:
        if not record.exists():
            with hardware.forked_random_state():
                write_text(record, json.dumps(asdict(_choose(dataset, start, ladders))))
        text = record.read_text()
    try:
        saved = json.loads(hardware.from_first_process(text))
    except ValueError as error:
        raise InputError(f"{record} is damaged: delete it to choose the views again") from error
    return ViewChoice(tuple(Trial(**trial) for trial in saved["trials"]), saved["changes"])


def _choose(dataset: Dataset, start: Initialization, ladders: Sequence[Ladder]) -> ViewChoice:
    """Trained weights judge unless the untrained grids know the labels better, as they do for a position."""
    if not ladders or (labeled := _training_labels(dataset)) is None:
        return ViewChoice()
    zoom = min(side_of(dataset.preprocessing.size) / recipe_for("small").side, 1)
    backbones = [Backbone(Initialization("small", 32), dataset, zoom)]
    # A network that has learned these labels by heart would take any change for harm.
    if start.trained and not np.isin(dataset.hashes[labeled.rows], start.labels_seen).any():
        backbones.append(Backbone(replace(start, image_size=start.size_for(dataset.preprocessing.size)), dataset))
    judges = [ViewJudge(backbone, labeled, np.arange(len(labeled.rows))) for backbone in backbones]
    return max(judges, key=lambda judge: judge.skill).choose(ladders)


def _training_labels(dataset: Dataset) -> Labeled | None:
    if len(dataset.rows("train", labeled=True)) < FEWEST_IMAGES:
        return None
    try:
        return Labeled.of(dataset, ("train",))
    except InputError:  # `pretrain` also takes labels that nothing could be trained on.
        return None
