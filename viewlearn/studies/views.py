"""InfoMin's sweeps: how a probe's accuracy goes with the information that two views share."""

from functools import partial
from itertools import product
from typing import Any, get_args

import pandas as pd

from viewlearn.data import Dataset
from viewlearn.report import plots
from viewlearn.settings import StudySettings
from viewlearn.settings.shared import Space
from viewlearn.studies.chain import Chain
from viewlearn.studies.experiment import Experiment, Figures

METHOD = " I_NCE is measured on validation images by the pretrained critics, and the probe is linear."


def colors(settings: StudySettings, dataset: Dataset) -> Experiment:
    conditions = {space: {"views": space} for space in get_args(Space)}
    description = "Each color space is split into its first channel and the other two."
    return Experiment(description + METHOD, conditions, _measure, partial(_plot, joined=False))


def flows(settings: StudySettings, dataset: Dataset) -> Experiment:
    conditions: dict[str, dict[str, Any]] = {}
    for space in ("rgb", "ydbdr"):
        conditions[f"{space} fixed"] = {"views": space}
        for objective, flow in product(("unsupervised", "supervised", "semi"), ("vp", "nvp")):
            learning = {"space": space, "objective": objective, "flow": flow, "steps": settings.flow_steps}
            conditions[f"{space} {objective} {flow}"] = {"learning": learning}
    description = "A flow is learned from each space and frozen, and new towers are pretrained on its views."
    return Experiment(description + METHOD, conditions, _measure, partial(_plot, joined=False))


def patches(settings: StudySettings, dataset: Dataset) -> Experiment:
    offsets = (0.0, 0.1, 0.2, 0.4, 0.6)
    conditions = {f"offset {offset:g}": {"views": "patches", "offset": offset} for offset in offsets}
    description = "Two patches, each 0.4 of the image's side, lie ever farther apart."
    return Experiment(description + METHOD, conditions, _measure, partial(_plot, joined=True))


def augment(settings: StudySettings, dataset: Dataset) -> Experiment:
    conditions = {f"area {area:g}": {"views": "simclr", "crop_area": area} for area in (0.8, 0.5, 0.2, 0.02)}
    conditions |= {f"jitter {force:g}": {"views": "simclr", "jitter": force} for force in (0.1, 0.5, 1.25, 2.5)}
    description = "SimCLR's views, with ever smaller crops or ever stronger color jitter."
    return Experiment(description + METHOD, conditions, _measure, partial(_plot, joined=True))


def _measure(chain: Chain, options: dict[str, Any]) -> Figures:
    if "learning" in options:
        # The views stage keeps its own sizes: the study's are those of pretraining.
        own = dict.fromkeys(("encoder", "width", "init", "image_size", "epochs", "batch_size", "learning_rate"))
        options = {"views": chain.views(**own, **options["learning"], critic_steps=0).path}
    pretrained = chain.pretrain(flip=True, keep_label=False, **options)
    metrics = chain.probe(run=pretrained.path).metrics
    figures: Figures = {"I_NCE": pretrained.metrics.get("i_nce")}
    for split in ("val", "test"):
        scores = metrics.get(split, {}).get("all", {})
        if "mae" in scores:
            figures[f"{split} MAE"] = scores["mae"]
        elif scores:
            figures[f"{split} accuracy %"] = 100 * scores["accuracy"]
    return figures


def _plot(means: pd.DataFrame, deviations: pd.DataFrame, joined: bool) -> plots.Plot:
    """Conditions whose names differ only in the last word are one series."""
    measure, lines = means.columns[-1], {}
    for family, rows in means.groupby(lambda name: name.rpartition(" ")[0], sort=False):
        names = [name.removeprefix(f"{family} ") for name in rows.index]
        lines[str(family)] = (names, rows["I_NCE"], rows[measure], deviations.loc[rows.index, measure])
    return plots.against_information(measure, lines, joined)
