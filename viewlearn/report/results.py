"""The sections on how well a model predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ordinal.circle import wrapped
from ordinal.metrics import covers
from viewlearn.data import Dataset
from viewlearn.models.model import Answers, Model
from viewlearn.models.neighbors import directions, nearest
from viewlearn.report import plots
from viewlearn.report.page import Picture, Section, Strip, number
from viewlearn.report.tables import score_table

MISTAKES, NEIGHBORS = 8, 4
SPLITS = {
    "test": "test images",
    "val": "validation images",
    "train": "training images",
    "all": "all labeled images",
}


@dataclass(frozen=True)
class Scored:
    """One split's rows, and what the model made of them."""

    split: str
    rows: np.ndarray
    features: np.ndarray
    answers: Answers
    scores: dict[str, Any]


def sections(model: Model, dataset: Dataset, scored: Scored, known: np.ndarray, bank: np.ndarray) -> list[Section]:
    """`known` are training rows to show beside the mistakes, and `bank` their features."""
    targets = dataset.targets[scored.rows]
    errors = np.abs(wrapped(scored.answers.values - targets, model.head_card.period))
    text = (
        "Labels are grouped by how many training images have them. "
        "Brackets hold the range in which the figure lies with 95 % confidence."
    )
    found = [
        Section(
            f"Results on {SPLITS[scored.split]}",
            text,
            score_table(scored.scores),
            _errors(model, scored, targets, errors),
        )
    ]
    if model.head_card.target.ordered:
        found += _feature_order(model, scored.features, targets)
    elif scored.answers.distributions is not None:
        errors = (errors > 0) * scored.answers.distributions.max(1)
    return [*found, _mistakes(model, dataset, scored, errors, known, bank)]


def neighbors(scores: dict[str, Any], count: int) -> list[Section]:
    text = f"The {count} training images with the most similar features vote."
    return [
        Section(f"Nearest neighbors, on {SPLITS[split]}", text, score_table(scores[split]))
        for split in list(scores)[-1:]
    ]


def _errors(model: Model, scored: Scored, targets: np.ndarray, errors: np.ndarray) -> list[plots.Plot]:
    scale, target, answers = model.scale, model.head_card.target, scored.answers
    if scale.discrete:
        drawn = [plots.confusion(scale.index(targets), scale.index(answers.values), _names(model, scale.values))]
    else:
        drawn = [plots.predicted_against_true(targets, answers.values, target.name)]
    if target.ordered:
        names = target.name, "mean absolute error"
        drawn.append(plots.by_label("Error by label", scale, targets, {"error": errors}, names, target.levels))
    if answers.bounds and model.intervals and "coverage" in scored.scores["all"]:
        covered = {"covered": covers(*answers.bounds, targets, scale, model.head_card.period)}
        names, goal = (target.name, "share inside the interval"), model.intervals.coverage
        drawn.append(plots.by_label("Interval coverage by label", scale, targets, covered, names, target.levels, goal))
    return drawn


def _feature_order(model: Model, features: np.ndarray, targets: np.ndarray) -> list[Section]:
    ranges = plots.label_ranges(model.scale, targets)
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
    drawn = plots.feature_order(means, _names(model, centers), model.head_card.target.name)
    return [Section("Do the features line up in label order?", text, plots=[drawn])]


def _mistakes(
    model: Model, dataset: Dataset, scored: Scored, errors: np.ndarray, known: np.ndarray, bank: np.ndarray
) -> Section:
    worst = [place for place in np.argsort(-errors)[:MISTAKES] if errors[place] > 0]
    if not worst:
        return Section("The worst mistakes", "There are none.")
    similar = np.empty((len(worst), 0), int)
    if len(known):
        center = bank.mean(0)
        similar = known[nearest(directions(bank - center), directions(scored.features[worst] - center), NEIGHBORS)[1]]
    strips = []
    for place, others in zip(worst, similar, strict=True):
        rows = [scored.rows[place], *others]
        labels, guess = _names(model, dataset.targets[rows]), _names(model, scored.answers.values[[place]])[0]
        captions = [f"is {labels[0]}", *(f"training: {label}" for label in labels[1:])]
        pictures = [Picture(dataset.pixels[r], c, dataset.names[r]) for r, c in zip(rows, captions, strict=True)]
        strips.append(Strip(f"{dataset.names[rows[0]]}: predicted {guess}", pictures))
    text = "Look for wrong labels here too."
    if len(known):
        text += f" Beside each image are the most similar of {len(known):,} training images."
    return Section("The worst mistakes", text, strips=strips)


def _names(model: Model, values: np.ndarray) -> list[str]:
    digits = 1 - int(np.floor(np.log10(model.scale.step)))
    return [f"{round(name, digits):.10g}" if isinstance(name, float) else str(name) for name in model.named(values)]
