"""What follows training: calibration, metrics, leaks, and the report's sections on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import ordinal
from viewlearn.console import warn
from viewlearn.data import Dataset
from viewlearn.models.model import Encoded, Model
from viewlearn.models.neighbors import Familiarity
from viewlearn.models.output import Output, Predictions
from viewlearn.report import fitting, results
from viewlearn.report.page import Section
from viewlearn.report.results import Bank, Scored
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.scoring import score
from viewlearn.selection.task import Task
from viewlearn.selection.validation import constant, cross_validate

BANK_IMAGES = 1024
FEWEST_HELD_OUT = 20  # To tell what is familiar, and whether anything was learned
RARITIES = {"many": "common", "medium": "medium", "few": "rare"}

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
            warnings += _calibrate(
                output, task, encoded["val"].distributions[target], encoded["val"].values[target], coverage
            )

    scored = [scored_split(model, dataset, split, rows, encoded[split]) for split, rows in held_out.items()]
    return summarized(model, dataset, scored, bank, warnings)


def assess_ensemble(
    model: Model, dataset: Dataset, labeled: np.ndarray, ensembles: Sequence[Ensemble], seconds: dict[str, float]
) -> Assessment:
    """Score `fit`'s model on its out-of-fold predictions for the rows `labeled`, and on any test images."""
    known = bank_rows(dataset, labeled, most=BANK_IMAGES // 4)
    bank = Bank(known, model.encoder_alone().encode(dataset.pixels, known).embeddings)
    apart = np.isin(dataset.groups[known], np.unique(dataset.groups[known])[::2])
    if min(apart.sum(), np.sum(~apart)) >= FEWEST_HELD_OUT:
        model.familiarity = Familiarity.fit(bank.embeddings[~apart], bank.embeddings[apart])

    out_of_fold: list[Scored | None] = []
    warnings, comparisons = [], []
    for ensemble in ensembles:
        task, rows, output = ensemble.task, ensemble.rows, ensemble.output
        scores = score(task.target, task.scale, ensemble.out_of_fold[rows], task.labels[rows], task.groups[rows])
        out_of_fold.append(Scored("out_of_fold", labeled[rows], task.labels[rows], ensemble.out_of_fold[rows], scores))
        comparisons.append(_comparison(ensemble, scores, seconds))
        if task.target.ordered and output.intervals is None:
            warnings.append(
                f"No intervals for {task.target.name!r}: its {len(rows)} labels are too few to calibrate them."
            )
    scored = [out_of_fold]
    if len(test := dataset.rows("test", labeled=True)):
        scored.append(scored_split(model, dataset, "test", test, model.encode(dataset.pixels, test)))
    extras = [
        ({"metric": e.task.metric, "comparison": c}, [fitting.learners(c, e.task.metric)])
        for e, c in zip(ensembles, comparisons, strict=True)
    ]
    return summarized(model, dataset, scored, bank, warnings, extras)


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
        by_target[output.target.name] = (
            {found.split: found.scores for found in scored} | {"learned": output.learned} | more
        )
        warnings += [_leak(found) for found in scored if found.scores.get("leaked")]
        own = [section for found in scored[-1:] for section in results.sections(output, dataset, found, bank, target)]
        own = [*own[:1], *further, *own[1:]]
        sections += (
            own if len(model.outputs) == 1 else [replace(s, title=f"{output.target.name}: {s.title}") for s in own]
        )
    warn(*(warnings := list(dict.fromkeys(warnings))))
    metrics = next(iter(by_target.values())) if len(by_target) == 1 else {"targets": by_target}
    return Assessment(f"Predicting {' and '.join(by_target)}", metrics | {"warnings": warnings}, sections)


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


def _calibrate(output: Output, task: Task, distributions: np.ndarray, values: np.ndarray, coverage: float) -> list[str]:
    rows = np.flatnonzero(task.known)
    distributions, values, labels = distributions[rows], values[rows], task.labels[rows]
    if not len(rows):
        return [f"No intervals for {task.target.name!r}: no validation image has a label for it."]
    held_out = output.calibrate(distributions, labels, values).predict(distributions, values)
    assert held_out.probabilities is not None
    output.learned = len(rows) < FEWEST_HELD_OUT or _knows_something(task, distributions, rows)
    warnings = output.fit_intervals(held_out, labels, coverage)
    if output.intervals and output.intervals.pooled:
        pooled = " or ".join(RARITIES[name] for name in output.intervals.pooled)
        warnings.append(
            f"Too few validation images have {pooled} labels to check their intervals, which may cover less."
        )
    return warnings


def _knows_something(task: Task, distributions: np.ndarray, rows: np.ndarray) -> bool:
    """Validation labels are often spread unlike the training labels, so the test is of agreement and not of loss."""
    return bool(task.agreement(distributions, rows) > 1.65 / np.sqrt(len(np.unique(task.groups[rows]))))


def _comparison(ensemble: Ensemble, scores: dict[str, Any], seconds: dict[str, float]) -> dict[str, dict[str, Any]]:
    """A constant, each learner by itself and the ensemble, on the same labels wherever the learner has scored them."""
    task, rows = ensemble.task, ensemble.rows

    def scored(predictions: Predictions, rows: np.ndarray) -> dict[str, Any]:
        return score(task.target, task.scale, predictions, task.labels[rows], task.groups[rows], bootstrap=200)

    table = {"A constant": scored(constant(task, len(rows)), rows)}
    for learner, took in seconds.items():
        own = [candidate for candidate in ensemble.candidates if candidate.learner == learner]
        alone = cross_validate(task, own, rows, learned=ensemble.output.learned) if own else None
        if alone and len(known := rows[~np.isnan(alone.values[rows])]):
            weight = sum(ensemble.weights.get(candidate, 0) for candidate in own)
            table[learner] = scored(alone[known], known) | {"weight": weight, "seconds": round(took, 1)}
    return table | {"The ensemble": scores}


def _leak(scored: Scored) -> str:
    return (
        f"Leak: this model, or a stage before it, was trained on {scored.scores['leaked']:,} of the "
        f"{len(scored.rows):,} {results.SPLITS[scored.split]}. Their figures may be too good."
    )
