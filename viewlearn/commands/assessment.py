"""What follows training a head: intervals, figures, leaks, and the pictures of the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ordinal
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.models.model import Answers, Model
from viewlearn.models.neighbors import Familiarity
from viewlearn.report import results
from viewlearn.report.page import Section

BANK_IMAGES = 1024
RARITIES = {"many": "common", "medium": "medium", "few": "rare"}


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    sections: list[Section]


def assess(model: Model, dataset: Dataset, coverage: float = 0.9, features: np.ndarray | None = None) -> Assessment:
    """Calibrate `model` on the validation images, and score it on those and on the test images.

    `features` holds those of every labeled row, where the caller has them already.
    """

    def features_of(rows: np.ndarray) -> np.ndarray:
        return model.features(dataset.pixels, rows) if features is None else features[rows]

    rows = {split: dataset.rows(split, labeled=True) for split in ("val", "test")}
    found = {split: features_of(chosen) for split, chosen in rows.items() if len(chosen)}
    known = bank_rows(dataset)
    bank = features_of(known)
    warnings = []
    if len(rows["val"]) >= 20:
        model.familiarity = Familiarity.fit(bank, found["val"])
    if model.head_card.name != "classes":
        warnings += _calibrate(model, found.get("val", bank[:0]), dataset.targets[rows["val"]], coverage)

    metrics: dict[str, Any] = {}
    answers = {split: model.answer(found[split]) for split in found}
    for split in found:
        # The intervals were fitted to the validation images, so their coverage there would say nothing.
        metrics[split] = score(model, answers[split], dataset.targets[rows[split]], with_coverage=split == "test")
        metrics[split]["leaked"], said = leaks(model, dataset, rows[split], split)
        warnings += said
    say(*warnings)
    sections = []
    for split in list(found)[-1:]:
        scored = results.Scored(split, rows[split], found[split], answers[split], metrics[split])
        sections = results.sections(model, dataset, scored, known, bank)
    return Assessment(metrics | {"warnings": warnings}, sections)


def bank_rows(dataset: Dataset) -> np.ndarray:
    """Labeled training rows, taken in turn from each range of the target so that rare values are among them."""
    rows = np.random.default_rng(0).permutation(dataset.rows("train", labeled=True))
    if len(rows) <= BANK_IMAGES:
        return rows
    targets = dataset.targets[rows]
    ranges = np.digitize(targets, np.linspace(targets.min(), targets.max(), 20))
    turn = np.empty(len(rows), int)
    for value in np.unique(ranges):
        turn[ranges == value] = np.arange(np.sum(ranges == value))
    return rows[np.argsort(turn, kind="stable")[:BANK_IMAGES]]


def score(
    model: Model,
    answers: Answers,
    targets: np.ndarray,
    with_coverage: bool,
    scale: ordinal.Scale | None = None,
) -> dict[str, Any]:
    """Figures for all images, and for those whose labels were common, less common and rare in training."""
    scale, period = scale or model.scale, model.head_card.period
    figures = ordinal.score(answers.values, targets, scale, period=period)
    if not model.head_card.target.ordered:
        kept = ("count", "accuracy", "accuracy_interval")
        figures = {group: {name: row[name] for name in kept if name in row} for group, row in figures.items()}
        recalls = [np.mean(answers.values[targets == value] == value) for value in np.unique(targets)]
        figures["all"]["balanced_accuracy"] = float(np.mean(recalls))
    if with_coverage and answers.bounds:
        for group, row in ordinal.coverage(*answers.bounds, targets, scale, period=period).items():
            figures[group] |= row
    return figures


def leaks(model: Model, dataset: Dataset, rows: np.ndarray, split: str) -> tuple[int, list[str]]:
    """How many of the scored images the model was trained on, and a warning if any."""
    count = int(np.isin(dataset.hashes[rows], model.seen).sum())
    warning = (
        f"Leak: this model, or a stage before it, was trained on {count:,} of the {len(rows):,} {split} images. "
        "Their figures may be too good."
    )
    return count, [warning] if count else []


def _calibrate(model: Model, features: np.ndarray, targets: np.ndarray, coverage: float) -> list[str]:
    if not len(targets):
        return ["No intervals: there are no validation images to calibrate them on."]
    answers, period = model.answer(features), model.head_card.period
    try:
        intervals = ordinal.Intervals.calibrate(
            answers.values, targets, model.scale, answers.distributions, coverage, period
        )
    except ordinal.TooFewToCalibrate as error:
        return [f"No intervals: {error}."]
    model.intervals = intervals
    if not intervals.pooled:
        return []
    pooled = " or ".join(RARITIES[name] for name in intervals.pooled)
    return [
        f"Too few validation images have {pooled} labels to calibrate on: "
        "their intervals borrow from other labels, and may cover less."
    ]
