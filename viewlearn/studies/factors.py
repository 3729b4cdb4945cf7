"""InfoMin on Colorful Moving-MNIST: an encoder learns the factors that its views share."""

from itertools import combinations
from typing import Any

import pandas as pd

from viewlearn.commands.inputs import MOVING_MNIST
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.report import plots
from viewlearn.settings import StudySettings
from viewlearn.studies.chain import Chain
from viewlearn.studies.experiment import Experiment, Figures

FACTORS = ("digit", "background", "position")


def factors(settings: StudySettings, dataset: Dataset) -> Experiment:
    if settings.data != MOVING_MNIST:
        raise InputError(f"`study factors` runs on {MOVING_MNIST} only: leave out DATA")
    sets = [shared for size in (1, 2, 3) for shared in combinations(FACTORS, size)]
    conditions: dict[str, dict[str, Any]] = {"+".join(shared): {"shared": shared} for shared in sets}
    description = (
        f"A clip of {settings.frames} frames is matched with one image that shares the named factors with the next "
        "frame. The image's encoder is then probed for each factor, on test digits and backgrounds. The position "
        "is the horizontal one. `supervised` trains that encoder on each task's labels."
    )
    return Experiment(description, conditions | {"supervised": {}}, _measure, _plot)


def _measure(chain: Chain, options: dict[str, Any]) -> Figures:
    encoder = chain.pretrain(views="clips", **options).path if options else None
    figures: Figures = {}
    for task in FACTORS:
        if encoder:
            result = chain.probe(task, run=encoder, target=task)
        else:
            result = chain.finetune(task, target=task, reweight="none", mirror=True)
        scores = result.metrics["test"]["all"]
        if task == "position":
            figures["position error px"] = scores["mae"]
        else:
            figures[f"{task} error %"] = 100 * (1 - scores["accuracy"])
    return figures


def _plot(means: pd.DataFrame, deviations: pd.DataFrame) -> plots.Plot:
    worst = means.max()
    return plots.bars("Error, relative to each task's worst", means / worst, deviations / worst)
