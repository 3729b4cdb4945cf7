"""What each of `fit`'s learners added, and whether the unlabeled images and the views helped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from viewlearn.models.output import Predictions
from viewlearn.report.gains import gain
from viewlearn.report.page import Section
from viewlearn.report.tables import METRICS, comparison_table, formatted, signed
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.scoring import score
from viewlearn.selection.validation import constant, cross_validate


class Contributions:
    """Cross-validates parts of an ensemble, each once."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.task = ensemble, ensemble.task
        self._found = {tuple(ensemble.eligible): ensemble.out_of_fold}

    def of_learners(self, scores: dict[str, Any], seconds: dict[str, float]) -> dict[str, dict[str, Any]]:
        """A constant, each learner by itself and the ensemble, on the same labels wherever a learner scored them."""
        rows = self.ensemble.rows
        table = {"A constant": self._scores(constant(self.task, len(rows)), rows)}
        for learner, took in seconds.items():
            own = [candidate for candidate in self.ensemble.candidates if candidate.learner == learner]
            if own and len(known := rows[~np.isnan(self._of(own).values[rows])]):
                weight = sum(self.ensemble.weights.get(candidate, 0) for candidate in own)
                table[learner] = self._scores(self._of(own)[known], known) | {
                    "weight": weight,
                    "seconds": round(took, 1),
                }
        if len(self.ensemble.eligible) == len(self.ensemble.candidates):
            return table | {"The ensemble": scores}
        together = self._of(self.ensemble.candidates)
        known = rows[~np.isnan(together.values[rows])]
        return table | {"All models together": self._scores(together[known], known), "The small network": scores}

    def of_views(self, seconds: dict[str, float]) -> dict[str, dict[str, Any]]:
        """Paired differences, with and without what was learned from views of the images, and each side's time."""
        candidates = self.ensemble.candidates
        plain = [candidate for candidate in candidates if not candidate.from_views]
        shared = [c for c in candidates if c.from_views and any(c.network is other.network for other in plain)]
        trained = [candidate for candidate in candidates if candidate.from_views and candidate not in shared]
        backbones = [candidate for candidate in candidates if any(candidate.network is s.network for s in shared)]
        pairs = {
            "Shared views, on the same frozen networks": (backbones, shared),
            "Networks trained on views, beside all other models": (candidates, trained),
        }
        if len(backbones) < len(candidates) and shared:
            pairs["All that was learned from views, beside all other models"] = candidates, shared + trained
        name, found = self.task.metric.replace("-", "_"), {}
        for title, (whole, left_out) in pairs.items():
            if not (left_out and (rest := [candidate for candidate in whole if candidate not in left_out])):
                continue
            new, old, rows = self._of(whole), self._of(rest), self.ensemble.rows
            if len(rows := rows[~np.isnan(new.values + old.values)[rows]]):
                sides = {"without": old, "with": new}
                found[title] = {
                    "images": max(len(candidate.seen) for candidate in left_out),
                    "seconds": {side: _time_of(own, seconds) for side, own in zip(sides, (rest, whole), strict=True)},
                    **{side: self._scores(own[rows], rows, 0)["all"][name] for side, own in sides.items()},
                    **gain(self.task, new.values[rows], old.values[rows], rows),
                }
        return found

    def _of(self, candidates: Sequence[Candidate]) -> Predictions:
        if (key := tuple(candidates)) not in self._found:
            learned = self.ensemble.output.learned
            self._found[key] = cross_validate(self.task, candidates, self.ensemble.rows, learned=learned)
        return self._found[key]

    def _scores(self, predictions: Predictions, rows: np.ndarray, bootstrap: int = 200) -> dict[str, Any]:
        task, plain = self.task, Predictions(predictions.values)
        return score(task.target, task.scale, plain, task.labels[rows], task.groups[rows], bootstrap)


def _time_of(candidates: Sequence[Candidate], seconds: dict[str, float]) -> float:
    return round(sum(seconds[learner] for learner in {candidate.learner for candidate in candidates}), 1)


def learners_section(comparison: dict[str, dict[str, Any]], metric: str) -> Section:
    text = (
        "viewlearn trains several models and averages those that help. Each label here was predicted without it or its "
        "group. Brackets hold 95 % ranges."
    )
    return Section("What each model added", text, comparison_table(comparison, metric))


def views_section(views: dict[str, dict[str, Any]], metric: str, unlabeled: int) -> Section:
    title, name = "Did the unlabeled images and the views help?", metric.replace("-", "_")
    if not views:
        remedy = "more `--minutes` or more images" if unlabeled else "images without labels, with `--unlabeled`"
        return Section(title, f"The model does not use them. To try them, give {remedy}.")
    rows = [
        [
            what,
            "yes" if row["better"] else "no, it hurt" if row["worse"] else "not clearly",
            *(formatted({name: row[side]}, name) for side in ("without", "with")),
            signed(row, name),
            f"{row['images']:,}",
            "{without:.0f} s, {with:.0f} s".format(**row["seconds"]),
        ]
        for what, row in views.items()
    ]
    text = "Both sides predicted the same held-out labels, so the difference is paired. Brackets hold its 95 % range."
    text += "" if unlabeled else " There were no unlabeled images, so the views are of the labeled ones."
    header = ["", "helped", f"{METRICS[name]} without", "with", "difference", "images", "time without, with"]
    return Section(title, text, [header, *rows])
