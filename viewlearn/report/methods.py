"""What a `fit` did, in a paragraph to quote, and what it decided for the settings that were left open."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from viewlearn.data import Dataset
from viewlearn.models.model import Model
from viewlearn.report.page import Section, versions
from viewlearn.report.tables import METRICS
from viewlearn.selection.ensemble import Ensemble
from viewlearn.settings import FitSettings


def resolved(model: Model, dataset: Dataset) -> dict[str, Any]:
    """By the settings' names. With several targets, those of a target stand under its name."""

    def by_target(values: list[Any]) -> Any:
        named = {output.target.name: value for output, value in zip(model.outputs, values, strict=True) if value}
        return named if len(values) > 1 else values[0]

    targets, groups = [output.target for output in model.outputs], dataset.groups[dataset.labeled]
    sizes = ("{}x{}".format(*member.encoder.config.image_size) for member in model.members)
    count = len(np.unique(groups))
    found = {
        "target": [target.name for target in targets],
        "metric": by_target([output.metric for output in model.outputs]),
        "levels": by_target([list(target.levels) if target.ordered else [] for target in targets]),
        "period": by_target([target.period for target in targets]),
        "group": f"{count:,} groups of {len(groups):,} labeled images" if count < len(groups) else "each image alone",
        "image_size": list(dict.fromkeys(sizes)),
    }
    return {name: value for name, value in found.items() if value}


def annotated(recipe: str, decided: dict[str, Any]) -> str:
    """config.yaml with the decisions as comments. As values they would bind a rerun, and change its choices."""
    lines = recipe.split("\n")
    for name, value in decided.items():
        for empty in {f"{name}: null", f"{name}: []"} & set(lines):
            text = "".join(letter if letter.isprintable() else " " for letter in _text(value))
            lines[lines.index(empty)] = f"{empty}  # decided: {text}"
    return "\n".join(lines)


def section(settings: FitSettings, dataset: Dataset, ensembles: Sequence[Ensemble], decided: dict[str, Any]) -> Section:
    tested, unlabeled = len(dataset.rows("test", labeled=True)), len(dataset.rows("train", "val", labeled=False))
    sentences = [
        f"The data had {len(ensembles[0].task.labels):,} labeled images to learn from, {unlabeled:,} unlabeled ones "
        f"and {tested or 'no'} test images. The limit was {settings.minutes:g} min, and the seed {settings.seed}."
    ]
    for ensemble in ensembles:
        weights: dict[str, float] = {}
        for candidate, weight in ensemble.weights.items():
            weights[candidate.learner] = weights.get(candidate.learner, 0) + weight
        members = "; ".join(
            f"{name} ({100 * weights[name]:.0f} %)" for name in sorted(weights, key=lambda n: -weights[n])
        )
        metric = METRICS[ensemble.task.metric.replace("-", "_")]
        sentences.append(f"For {ensemble.task.target.name}, predictions are decoded for {metric} from: {members}.")
    networks = dict.fromkeys(c.network.encoder.config.architecture for e in ensembles for c in e.weights)
    sentences.append(f"Architectures: {', '.join(networks)}.")
    sentences.append(
        "The ensemble's weights and the calibration were fitted to out-of-fold predictions and themselves "
        "cross-validated, with each group kept whole."
    )
    if any(ensemble.output.intervals for ensemble in ensembles):
        sentences.append(f"Prediction intervals are conformal, at {100 * settings.coverage:g} %.")
    sentences.append(f"Ranges are 95 % confidence intervals over groups. Software: {versions()}.")
    rows = [["--" + name.replace("_", "-"), _text(value)] for name, value in decided.items()]
    return Section("Methods", " ".join(sentences), [["setting", "as resolved"], *rows])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}={_text(own)}" for name, own in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)
