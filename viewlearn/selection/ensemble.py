"""The delivered ensemble: for each target its weights, its output and its out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from viewlearn.data import Preprocessing
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.models.output import Output, Predictions
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.task import Task
from viewlearn.selection.validation import beats_the_prior, calibrated, cross_validate
from viewlearn.selection.weighing import Weights, choose, scored_rows


@dataclass(frozen=True)
class Ensemble:
    """For one target.

    Attributes:
        eligible: the candidates that it was chosen from. With `--small`, they are not all that were tried.
        out_of_fold: for every labeled row, NaN where no candidate has scored it.
        rows: those that all of the delivered members have scored, on which its figures are given.
    """

    task: Task
    eligible: Sequence[Candidate]
    candidates: Sequence[Candidate]
    weights: Weights
    output: Output
    out_of_fold: Predictions
    rows: np.ndarray

    @classmethod
    def of(
        cls, task: Task, candidates: Sequence[Candidate], coverage: float, eligible: Sequence[Candidate] = ()
    ) -> Self:
        eligible = eligible or candidates
        weights, known = choose(task, eligible), np.flatnonzero(task.known)
        found, rows = cross_validate(task, eligible, known, coverage), scored_rows(task, weights)
        judged = rows[~np.isnan(found.values[rows])]
        assert found.probabilities is not None
        if not (learned := beats_the_prior(task, found.probabilities[judged], judged)):
            found = cross_validate(task, eligible, known, coverage, learned)
        output = calibrated(task, weights, rows, coverage, learned)
        return cls(task, eligible, candidates, weights, output, found, judged)


def assemble(ensembles: Sequence[Ensemble], preprocessing: Preprocessing) -> Model:
    """The model that holds the weighted heads of every target, each on its network."""
    totals: dict[Member, float] = {}
    for ensemble in ensembles:
        for candidate, weight in ensemble.weights.items():
            for member, readout in candidate.parts:
                readout.config = readout.config.model_copy(update={"weight": weight / len(candidate.parts)})
                member.readouts.append(readout)
                totals[member] = totals.get(member, 0) + readout.config.weight
    model = Model(preprocessing, sorted(totals, key=lambda member: -totals[member]), [e.output for e in ensembles])
    model.seen = np.unique(np.concatenate([candidate.seen for e in ensembles for candidate in e.weights]))
    return model
