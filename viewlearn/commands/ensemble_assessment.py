"""Scores `fit`'s ensemble, and measures what its learners, its labels and the unlabeled images each gave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

import ordinal
from viewlearn.commands.assessment import BANK_IMAGES, Assessment, bank_rows, scored_split, summarized
from viewlearn.commands.calibration import FEWEST_HELD_OUT
from viewlearn.commands.likeness import Likeness
from viewlearn.data import Dataset
from viewlearn.models.model import Model
from viewlearn.models.neighbors import Familiarity
from viewlearn.report import learning_curve
from viewlearn.report.contributions import Contributions, learners_section, views_section
from viewlearn.report.page import Section
from viewlearn.report.results import Bank, Scored
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.scoring import score

FAMILIAR_IMAGES = 320  # The bank's labeled images, and unlabeled ones up to this number


def assess_ensemble(
    model: Model,
    dataset: Dataset,
    labeled: np.ndarray,
    ensembles: Sequence[Ensemble],
    seconds: dict[str, float],
    warnings: Sequence[str],
) -> Assessment:
    """Score `fit`'s model on its out-of-fold predictions for the rows `labeled`, and on any test images."""
    known = bank_rows(dataset, labeled, most=BANK_IMAGES // 4)
    bank = Bank(known, _embeddings(model, dataset, labeled, ensembles[0], known))
    model.familiarity = _familiarity(model, dataset, bank)

    out_of_fold: list[Scored | None] = []
    warnings, extras = list(warnings), []
    for ensemble in ensembles:
        task, output = ensemble.task, ensemble.output
        rows, caveats = _random_rows(ensemble, dataset.suggested[labeled])
        warnings += caveats
        scores = score(task.target, task.scale, ensemble.out_of_fold[rows], task.labels[rows], task.groups[rows])
        out_of_fold.append(Scored("out_of_fold", labeled[rows], task.labels[rows], ensemble.out_of_fold[rows], scores))
        extras.append(_how_it_learned(ensemble, rows, dataset, scores, seconds))
        if task.target.ordered and output.intervals is None:
            warnings.append(
                f"No intervals for {task.target.name!r}: its {len(rows)} labels are too few to calibrate them."
            )
    scored = [out_of_fold]
    if len(test := dataset.rows("test", labeled=True)):
        scored.append(scored_split(model, dataset, "test", test, model.encode(dataset.pixels, test)))
    assessment = summarized(model, dataset, scored, bank, warnings, extras)
    return replace(assessment, metrics=assessment.metrics | {"suggested": int(dataset.suggested[labeled].sum())})


def _familiarity(model: Model, dataset: Dataset, bank: Bank) -> Familiarity | None:
    """Unlabeled images make up for few labels, and show how far an image lies that no network was tuned on."""
    unlabeled = dataset.rows("train", "val", labeled=False)
    # In the order in which the learners took them, so that the cache has their features.
    more = unlabeled[np.argsort(dataset.hashes[unlabeled])[: FAMILIAR_IMAGES - len(bank.rows)]]
    if len(rows := np.concatenate([bank.rows, more])) < FEWEST_HELD_OUT:
        return None
    further = Likeness(model.members[0]).features(dataset, more)[:, : model.encoder.pooled_width].numpy()
    return Familiarity.cross_validated(np.concatenate([bank.embeddings, further]), dataset.groups[rows])


def _random_rows(ensemble: Ensemble, suggested: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The rows to give figures on, and a warning. `suggest` picks hard images, which would make a model look worse."""
    rows = ensemble.rows[~suggested[ensemble.rows]]
    if not (count := len(ensemble.rows) - len(rows)):
        return rows, []
    chosen = f"`suggest` chose {count:,} labels of {ensemble.task.target.name!r}, which are no random sample."
    if len(rows) >= FEWEST_HELD_OUT:
        return rows, [f"{chosen} The model learns from them, but the held-out figures are on the other {len(rows):,}."]
    return ensemble.rows, [
        f"{chosen} The held-out figures include them, so they may not hold for typical images: "
        f"add {FEWEST_HELD_OUT} or more labels of images drawn at random."
    ]


def _how_it_learned(
    ensemble: Ensemble, rows: np.ndarray, dataset: Dataset, scores: dict[str, Any], seconds: dict[str, float]
) -> tuple[dict[str, Any], list[Section]]:
    metric, parts = ensemble.task.metric, Contributions(replace(ensemble, rows=rows))
    comparison, views = parts.of_learners(scores, seconds), parts.of_views(seconds)
    curve = learning_curve.measure(ensemble)
    sections = [learning_curve.section(curve, metric)] if curve else []
    sections.append(learners_section(comparison, metric))
    if ensemble.output.learned:
        sections.append(views_section(views, metric, len(dataset.rows("train", "val", labeled=False))))
    return {"metric": metric, "comparison": comparison, "views": views, "learning_curve": curve}, sections


def _embeddings(
    model: Model, dataset: Dataset, labeled: np.ndarray, ensemble: Ensemble, rows: np.ndarray
) -> np.ndarray:
    """Encoding is most of an assessment's time, and a kernel head on the pooled features still has them as centers."""
    for candidate in filter(learning_curve.has_features, ensemble.candidates):
        member, readout = candidate.parts[0]
        pooled = readout.columns == slice(0, member.encoder.pooled_width) and readout.projection is None
        head = cast(ordinal.KernelRidge, readout.head)
        if (
            member is model.members[0]
            and pooled
            and np.isin(rows, kept := labeled[candidate.scored][head.is_center]).all()
        ):
            features = (head.centers * head.norm + head.mean) * readout.spread + readout.center
            return features.cpu().numpy()[np.searchsorted(kept, rows)]
    return model.encoder_alone().encode(dataset.pixels, rows).embeddings
