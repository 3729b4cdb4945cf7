"""The sections on how well a model predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

import ordinal
from ordinal.circle import wrapped
from viewlearn.data import Dataset
from viewlearn.models.neighbors import directions, nearest
from viewlearn.models.output import Output, Predictions
from viewlearn.report import errors as error_charts
from viewlearn.report import reliability
from viewlearn.report.by_label import names_of
from viewlearn.report.charts import Axis, Cell, Chart
from viewlearn.report.page import Picture, Section, Strip, number
from viewlearn.report.tables import SPLITS, label_table, rarity_table, score_table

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


def sections(output: Output, scored: Scored, metrics: dict[str, Any]) -> list[Section]:
    """The figures. `metrics` are the target's, as in metrics.json."""
    predictions, target = scored.predictions, output.target
    text = "Each label was predicted without it or its group. " * (scored.split == "out_of_fold")
    if target.ordered:
        text += "Balanced figures count every value alike, however rare. Bias is the mean of predicted minus true."
    else:
        text += "Balanced accuracy counts every class alike, however rare."
    if output.intervals and "coverage" in scored.scores["all"]:
        text += f" The intervals are meant to hold {100 * output.intervals.coverage:g} % of true values."
    charts = [
        *error_charts.against_truth(output, scored.labels, predictions.values),
        *error_charts.along_the_scale(output, metrics["by_label"]),
    ]
    table = score_table(scored.scores, output.metric, metrics["constant"])
    found = [
        Section(f"Results on {SPLITS[scored.split]}", text, table),
        Section("By label", "Brackets hold 95 % ranges.", label_table(metrics["by_label"], target.name), charts),
    ]
    if table := rarity_table(scored.scores):
        found.append(Section("Common and rare labels", "Labels are grouped by their training images.", table))
    # The calibration was fitted to the validation images, so on them it would say nothing.
    if output.calibration and output.learned and predictions.probabilities is not None and scored.split != "val":
        found += reliability.sections(output, predictions.probabilities, scored.labels)
    return found


def examples(output: Output, dataset: Dataset, scored: Scored, bank: Bank, target: int) -> list[Section]:
    """The images to look at."""
    predictions = scored.predictions
    if scored.split == "out_of_fold":
        return [_doubtful(output, dataset, scored)] if output.learned else []
    errors = np.abs(wrapped(predictions.values - scored.labels, output.target.period))
    found = []
    if not output.target.ordered and predictions.probabilities is not None:
        errors = (errors > 0) * predictions.probabilities.max(1)
    elif scored.embeddings is not None:
        found = _feature_order(output, scored.embeddings, scored.labels)
    return [*found, _mistakes(output, dataset, dataset.labels[:, target], scored, errors, bank)]


def neighbors(scores: dict[str, Any], count: int) -> list[Section]:
    text = f"The {count} training images with the most similar features vote."
    return [
        Section(f"Nearest neighbors, on {SPLITS[split]}", text, score_table(scores[split]))
        for split in list(scores)[-1:]
    ]


def _doubtful(output: Output, dataset: Dataset, scored: Scored) -> Section:
    target, predictions = output.target, scored.predictions
    assert predictions.probabilities is not None
    doubts = ordinal.label_doubt(
        predictions.probabilities, scored.labels, output.scale, ordered=target.ordered, period=target.period
    )
    worst = np.argsort(-doubts, kind="stable")[:MISTAKES]
    labels, guesses = names_of(output, scored.labels[worst]), names_of(output, predictions.values[worst])
    pictures = [
        Picture(dataset.pixels[row], f"labeled {label}, predicted {guess}", dataset.names[row])
        for row, label, guess in zip(scored.rows[worst], labels, guesses, strict=True)
        if label != guess
    ]
    if not pictures:
        return Section("Doubtful labels", "There are none.")
    text = "A model that had not seen these labels disagrees with them most. `viewlearn audit` ranks them all."
    return Section("Doubtful labels", text, strips=[Strip("The most doubtful first", pictures)])


def _feature_order(output: Output, features: np.ndarray, targets: np.ndarray) -> list[Section]:
    ranges = output.scale.index(targets) * min(len(output.scale), 20) // len(output.scale)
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
    axis = Axis.of_names(output.target.name, names_of(output, centers))
    cells = [Cell(column, row, float(shade)) for (row, column), shade in np.ndenumerate(means @ means.T)]
    drawn = Chart("Similarity of features: blue is alike, orange unlike", axis, axis, cells=cells)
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
        labels, guess = names_of(output, all_labels[rows]), names_of(output, scored.predictions.values[[place]])[0]
        captions = [f"is {labels[0]}", *(f"training: {label}" for label in labels[1:])]
        pictures = [Picture(dataset.pixels[r], c, dataset.names[r]) for r, c in zip(rows, captions, strict=True)]
        strips.append(Strip(f"{dataset.names[rows[0]]}: predicted {guess}", pictures))
    text = "Look for wrong labels here too."
    if len(known):
        text += f" Beside each image are the most similar of {len(known):,} training images."
    return Section("The worst mistakes", text, strips=strips)
