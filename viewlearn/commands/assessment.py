"""Scores a model on held-out images: metrics, leaks, the verdict, and the report's sections on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import ordinal
from viewlearn.commands.calibration import FEWEST_HELD_OUT, calibrate
from viewlearn.console import warn
from viewlearn.data import Dataset
from viewlearn.models.model import Encoded, Model
from viewlearn.models.neighbors import Familiarity
from viewlearn.models.output import Output, Predictions
from viewlearn.report import results
from viewlearn.report.by_label import by_label
from viewlearn.report.gains import gain
from viewlearn.report.page import Section
from viewlearn.report.results import Bank, Scored
from viewlearn.report.verdict import verdict
from viewlearn.selection.scoring import score
from viewlearn.selection.task import Task
from viewlearn.selection.validation import constant

BANK_IMAGES = 1024

Encode = Callable[[np.ndarray], Encoded]


@dataclass(frozen=True)
class Assessment:
    title: str
    metrics: dict[str, Any]
    sections: list[Section]


def assess(model: Model, dataset: Dataset, coverage: float = 0.9, encode: Encode | None = None) -> Assessment:
    """Calibrate a single model on the validation images, and score it on those and on the test images.

    `encode` stands in for the model's own, where the caller has the features already.
    """
    encode = encode or (lambda rows: model.encode(dataset.pixels, rows))
    held_out = {split: rows for split in ("val", "test") if len(rows := dataset.rows(split, labeled=True))}
    encoded = {split: encode(rows) for split, rows in held_out.items()}
    bank = Bank(known := bank_rows(dataset, dataset.rows("train", labeled=True)), encode(known).embeddings)
    warnings = ["No intervals, and no calibration of probabilities: there are no validation images."]
    if "val" in held_out:
        rows, warnings = held_out["val"], []
        if len(rows) >= FEWEST_HELD_OUT:
            model.familiarity = Familiarity.fit(bank.embeddings, encoded["val"].embeddings)
        for target, output in enumerate(model.outputs):
            task = Task.of(output.target, output.scale, None, dataset.labels[rows, target], dataset.groups[rows])
            warnings += calibrate(
                output, task, encoded["val"].distributions[target], encoded["val"].values[target], coverage
            )

    scored = [scored_split(model, dataset, split, rows, encoded[split]) for split, rows in held_out.items()]
    return summarized(model, dataset, scored, bank, warnings)


def scored_split(
    model: Model,
    dataset: Dataset,
    split: str,
    rows: np.ndarray,
    encoded: Encoded,
    scales: Sequence[ordinal.Scale] = (),
) -> list[Scored | None]:
    """For each target its rows among these, if it has any. `scales` say what is rare, in place of the model's."""
    found: list[Scored | None] = []
    for target, (output, predictions) in enumerate(zip(model.outputs, model.decode(encoded), strict=True)):
        known = ~np.isnan(dataset.labels[rows, target])
        if not known.any():
            found.append(None)
            continue
        own, predictions = rows[known], predictions[known]
        if split == "val":  # The intervals were fitted to these images, so their coverage would say nothing.
            predictions = replace(predictions, bounds=None)
        labels, scale = dataset.labels[own, target], scales[target] if scales else output.scale
        scores = score(output.target, scale, predictions, labels, dataset.groups[own])
        scores["leaked"] = int(np.isin(dataset.hashes[own], model.seen).sum())
        found.append(Scored(split, own, labels, predictions, scores, encoded.embeddings[known]))
    return found


def summarized(
    model: Model,
    dataset: Dataset,
    splits: Sequence[Sequence[Scored | None]],
    bank: Bank,
    warnings: Sequence[str] = (),
    extras: Sequence[tuple[dict[str, Any], list[Section]]] = (),
) -> Assessment:
    """The metrics of every split, and the sections of the last. With several targets, metrics stand under "targets"."""
    warnings = [*model.warnings, *warnings]
    by_target: dict[str, dict[str, Any]] = {}
    sections: list[Section] = []
    for target, output in enumerate(model.outputs):
        scored = [found for split in splits if (found := split[target])]
        more, further = extras[target] if extras else ({}, [])
        metrics: dict[str, Any] = {found.split: found.scores for found in scored} | {"learned": output.learned} | more
        by_target[output.target.name], own = metrics, further
        warnings += [_leak(found) for found in scored if found.scores.get("leaked")]
        for last in scored[-1:]:
            groups = dataset.groups[last.rows]
            metrics["constant"] = _against_a_constant(output, last, groups)
            metrics["by_label"] = by_label(output, last.predictions, last.labels, groups)
            metrics["verdict"] = verdict(output, last.split, metrics)
            own = [Section("Verdict", verdict=metrics["verdict"]), *results.sections(output, last, metrics), *further]
            for found in (found for found in scored if found is last or found.split == "out_of_fold"):
                own += results.examples(output, dataset, found, bank, target)
        sections += (
            own if len(model.outputs) == 1 else [replace(s, title=f"{output.target.name}: {s.title}") for s in own]
        )
    warn(*(warnings := list(dict.fromkeys(warnings))))
    joined = next(iter(by_target.values())) if len(by_target) == 1 else {"targets": by_target}
    return Assessment(f"Predicting {', '.join(by_target)}", joined | {"warnings": warnings}, sections)


def bank_rows(dataset: Dataset, rows: np.ndarray, most: int = BANK_IMAGES) -> np.ndarray:
    """Some of these labeled rows, taken in turn from each range of the first target so that rare values are there."""
    rows = np.random.default_rng(0).permutation(rows)
    if len(rows) <= most:
        return rows
    labels = np.nan_to_num(dataset.labels[rows, 0])
    ranges = np.digitize(labels, np.linspace(labels.min(), labels.max(), 20))
    turn = np.empty(len(rows), int)
    for value in np.unique(ranges):
        turn[ranges == value] = np.arange(np.sum(ranges == value))
    return rows[np.argsort(turn, kind="stable")[:most]]


def _against_a_constant(output: Output, scored: Scored, groups: np.ndarray) -> dict[str, Any]:
    """The metrics of the best guess that ignores the image, and the model's paired difference from it."""
    metric = output.metric or ("mae" if output.target.ordered else "accuracy")
    task = Task(output.target, output.scale, metric, scored.labels, groups)
    guess, rows = Predictions(constant(task, len(groups)).values), np.arange(len(groups))
    scores = score(task.target, task.scale, guess, task.labels, bootstrap=0)["all"]
    return scores | gain(task, scored.predictions.values, guess.values, rows)


def _leak(scored: Scored) -> str:
    return (
        f"Leak: this model, or a stage before it, was trained on {scored.scores['leaked']:,} of the "
        f"{len(scored.rows):,} {results.SPLITS[scored.split]}. Their figures may be too good."
    )
