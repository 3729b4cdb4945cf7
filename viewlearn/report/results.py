"""The sections on how well a model predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ordinal.circle import wrapped
from ordinal.metrics import covers
from viewlearn.data import Dataset
from viewlearn.models.neighbors import directions, nearest
from viewlearn.models.output import Output, Predictions
from viewlearn.report import plots
from viewlearn.report.page import Picture, Section, Strip, number
from viewlearn.report.tables import SPLITS, score_table

MISTAKES, NEIGHBORS = 8, 4


@dataclass(frozen=True)
class Scored:
    """One split's rows that have a label for one target, and what the model made of them."""

    split: str
    rows: np.ndarray
    labels: np.ndarray
    predictions: Predictions
    scores: dict[str, Any]
    embeddings: np.ndarray | None = None


@dataclass(frozen=True)
class Bank:
    """Training rows to show beside the mistakes."""

    rows: np.ndarray
    embeddings: np.ndarray


def sections(output: Output, dataset: Dataset, scored: Scored, bank: Bank, target: int) -> list[Section]:
    errors = np.abs(wrapped(scored.predictions.values - scored.labels, output.target.period))
    text = (
        "Labels are grouped by how many training images have them. "
        "Brackets hold the range in which the figure lies with 95 % confidence."
    )
    table = score_table(scored.scores, output.metric)
    found = [Section(f"Results on {SPLITS[scored.split]}", text, table, _errors(output, scored, errors))]
    if not output.target.ordered and scored.predictions.probabilities is not None:
        errors = (errors > 0) * scored.predictions.probabilities.max(1)
    elif scored.embeddings is not None:
        found += _feature_order(output, scored.embeddings, scored.labels)
    return [*found, _mistakes(output, dataset, dataset.labels[:, target], scored, errors, bank)]


def neighbors(scores: dict[str, Any], count: int) -> list[Section]:
    text = f"The {count} training images with the most similar features vote."
    return [
        Section(f"Nearest neighbors, on {SPLITS[split]}", text, score_table(scores[split]))
        for split in list(scores)[-1:]
    ]


def _errors(output: Output, scored: Scored, errors: np.ndarray) -> list[plots.Plot]:
    scale, target, targets, predictions = output.scale, output.target, scored.labels, scored.predictions
    if scale.discrete:
        drawn = [plots.confusion(scale.index(targets), scale.index(predictions.values), _names(output, scale.values))]
    else:
        drawn = [plots.predicted_against_true(targets, predictions.values, target.name)]
    if target.ordered:
        names = target.name, "mean absolute error"
        drawn.append(plots.by_label("Error by label", scale, targets, {"error": errors}, names, target.levels))
    if predictions.bounds is not None and output.intervals and "coverage" in scored.scores["all"]:
        covered = {"covered": covers(predictions.bounds[0], predictions.bounds[1], targets, scale, target.period)}
        names, goal = (target.name, "share inside the interval"), output.intervals.coverage
        drawn.append(plots.by_label("Interval coverage by label", scale, targets, covered, names, target.levels, goal))
    return drawn


def _feature_order(output: Output, features: np.ndarray, targets: np.ndarray) -> list[Section]:
    ranges = plots.label_ranges(output.scale, targets)
    members = [ranges == value for value in np.unique(ranges)]
    if len(members) < 3:
        return []
    means = np.stack([features[chosen].mean(0) for chosen in members])
    means = directions(means - means.mean(0))
    centers = np.array([np.sort(targets[chosen])[chosen.sum() // 2] for chosen in members])
    pairs = np.triu_indices(len(means), 1)
    ranked = scipy.stats.rankdata([(means @ means.T)[pairs], -np.abs(centers[:, None] - centers)[pairs]], axis=1)
    with np.errstate(invalid="ignore"):
        agreement = np.corrcoef(ranked)[0, 1]
    text = (
        "If they do, images with close labels look alike to the encoder, and the plot fades away from its diagonal. "
        f"The rank correlation of similarity with closeness in label is {number(agreement)}, where 1 is perfect."
    )
    drawn = plots.feature_order(means, _names(output, centers), output.target.name)
    return [Section("Do the features line up in label order?", text, plots=[drawn])]


def _mistakes(
    output: Output, dataset: Dataset, all_labels: np.ndarray, scored: Scored, errors: np.ndarray, bank: Bank
) -> Section:
    worst = [place for place in np.argsort(-errors)[:MISTAKES] if errors[place] > 0]
    if not worst:
        return Section("The worst mistakes", "There are none.")
    usable = ~np.isnan(all_labels[bank.rows]) & (scored.embeddings is not None)
    known, similar = bank.rows[usable], np.empty((len(worst), 0), int)
    if scored.embeddings is not None and len(known):
        center = bank.embeddings.mean(0)
        queries = directions(scored.embeddings[worst] - center)
        similar = known[nearest(directions(bank.embeddings[usable] - center), queries, NEIGHBORS)[1]]
    strips = []
    for place, others in zip(worst, similar, strict=True):
        rows = [scored.rows[place], *others]
        labels, guess = _names(output, all_labels[rows]), _names(output, scored.predictions.values[[place]])[0]
        captions = [f"is {labels[0]}", *(f"training: {label}" for label in labels[1:])]
        pictures = [Picture(dataset.pixels[r], c, dataset.names[r]) for r, c in zip(rows, captions, strict=True)]
        strips.append(Strip(f"{dataset.names[rows[0]]}: predicted {guess}", pictures))
    text = "Look for wrong labels here too."
    if len(known):
        text += f" Beside each image are the most similar of {len(known):,} training images."
    return Section("The worst mistakes", text, strips=strips)


def _names(output: Output, values: np.ndarray) -> list[str]:
    digits = 1 - int(np.floor(np.log10(output.scale.step)))
    return [f"{round(name, digits):.10g}" if isinstance(name, float) else str(name) for name in output.named(values)]
