"""Imbalanced regression: which head, regularizer and weighting is best, and what happens in gaps."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.heads import HEADS
from viewlearn.models.scales import training_scales
from viewlearn.report import plots
from viewlearn.settings import StudySettings
from viewlearn.studies.chain import Chain
from viewlearn.studies.experiment import Experiment, Figures

GAPS = ((0.15, 0.25), (0.4, 0.5), (0.65, 0.75))  # Shares of the scale


def heads(settings: StudySettings, dataset: Dataset) -> Experiment:
    _require_order(settings, dataset)
    conditions = {name: options for head in HEADS if head != "classes" for name, options in _variants(head).items()}
    description = (
        "Every head, with and without square-root weights and RankSim. Rare labels have under 20 training images."
    )
    return Experiment(description, conditions, _measure_head, _plot_heads, _best_on_validation)


def gaps(settings: StudySettings, dataset: Dataset) -> Experiment:
    _require_order(settings, dataset)
    scale, head = training_scales(dataset)[0], settings.head or "l1"
    if len(scale) < 3:
        raise InputError("`study gaps` needs at least three different labels")
    if scale.discrete:
        ranges = [(grade, grade) for grade in scale.values[1:-1:2]]
    else:
        ranges = [tuple(scale.values[[round(share * (len(scale) - 1)) for share in gap]]) for gap in GAPS]
    removed = [":".join(np.format_float_positional(end, trim="-") for end in ends) for ends in ranges]
    conditions = {name: options | {"gaps": removed} for name, options in _variants(head).items()}
    conditions[f"{head}, no gaps"] = _variants(head)[head]
    description = f"The labels {', '.join(removed)} are removed from training. Errors are on test images."
    return Experiment(description, conditions, partial(_measure_gaps, dataset, ranges), partial(plots.bars, "MAE"))


def _variants(head: str) -> dict[str, dict[str, Any]]:
    weightings = ("none",) if HEADS[head].corrects_imbalance else ("none", "sqrt-inverse")
    return {
        head + " + weights" * (reweight != "none") + " + RankSim" * (regularizer != "none"): {
            "head": head,
            "reweight": reweight,
            "regularizer": regularizer,
            "mirror": True,
        }
        for reweight, regularizer in product(weightings, ("none", "ranksim"))
    }


def _require_order(settings: StudySettings, dataset: Dataset) -> None:
    if not dataset.targets[0].ordered or dataset.targets[0].period:
        raise InputError("this study needs an ordered target: numbers without a period, or words with --levels")


def _measure_head(chain: Chain, options: dict[str, Any]) -> Figures:
    metrics = chain.finetune(**options).metrics
    return {
        f"{split} {label}": metrics[split][group].get("mae")
        for split in ("val", "test")
        for group, label in (("all", "MAE"), ("few", "MAE, rare"))
    }


def _plot_heads(means: pd.DataFrame, deviations: pd.DataFrame) -> plots.Plot:
    shown = [name for name in means if name.startswith("test")]
    return plots.bars("MAE", means[shown], deviations[shown])


def _best_on_validation(means: pd.DataFrame) -> str:
    return f"Best on validation images: {means['val MAE'].idxmin()}."


def _measure_gaps(dataset: Dataset, ranges: list[Any], chain: Chain, options: dict[str, Any]) -> Figures:
    model, rows = chain.finetune(**options).model, dataset.rows("test", labeled=True)
    targets = dataset.labels[rows, 0]
    errors = np.abs(model.decode(model.encode(dataset.pixels, rows))[0].values - targets)
    inside = np.any([(low <= targets) & (targets <= high) for low, high in ranges], axis=0)
    parts = {"MAE in the gaps": errors[inside], "MAE elsewhere": errors[~inside]}
    return {name: float(part.mean()) if len(part) else None for name, part in parts.items()}
