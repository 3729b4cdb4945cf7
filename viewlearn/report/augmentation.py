"""The section on the choice of views: what was tried, and what the chosen ones look like."""

from dataclasses import replace

import numpy as np
import torch

from viewlearn.data import Dataset
from viewlearn.report.charts import Axis, Chart, Series
from viewlearn.report.learning import SHOWN, strip
from viewlearn.report.page import Section, number
from viewlearn.sizes import default_size
from viewlearn.views.augment import DRAWS, Augment
from viewlearn.views.choice import Changes, Trial, ViewChoice

NAMES = {
    "flip": "mirroring",
    "crop_area": "crops to {:.0%}",
    "shift": "shifts by {:.0%}",
    "jitter": "color jitter {:g}",
    "gray": "gray",
    "blur": "blur",
}
TRIED = (
    "Good views of an image share its label and little else. A model of plain images predicted held-out labels "
    "through each change, and then through all that passed together."
)
UNTRIED = "No change was tried on the labels: the options set them all, or there was too little to judge by."


def section(choice: ViewChoice, dataset: Dataset, views: dict[str, Augment]) -> Section:
    """`views` are those that were used, by what they were used for."""
    rows = np.random.default_rng(0).permutation(dataset.rows("train", "val"))[:SHOWN]
    pixels, size = torch.from_numpy(dataset.pixels[rows]), default_size(dataset.preprocessing.size)
    draws = torch.rand(DRAWS, len(pixels), generator=torch.Generator().manual_seed(0))
    shown = {f"{use}: {_named(_changes_of(view))}": view for use, view in views.items()}
    shown = {"Images": Augment(size)} | shown if views else {}
    strips = [strip(label, replace(view, size=size)(pixels, draws)) for label, view in shown.items()]
    if not choice.trials:
        return Section("The views", UNTRIED, strips=strips)
    table = [["view", "shared with the image (nats)", "error added", "label"]]
    for trial in choice.trials:
        verdict = "kept: chosen" if trial.changes == choice.changes else "kept" if trial.keeps_label else "lost"
        table.append([_named(trial.changes), number(trial.information), f"{100 * trial.error_added:+z.0f} %", verdict])
    return Section("The views", TRIED, table, [_error_against_information(choice)], strips)


def _changes_of(view: Augment) -> Changes:
    plain = Augment(view.size)
    return {change: getattr(view, change) for change in NAMES if getattr(view, change) != getattr(plain, change)}


def _named(changes: Changes) -> str:
    return ", ".join(NAMES[change].format(value).replace("%", " %") for change, value in changes.items()) or "unchanged"


def _error_against_information(choice: ViewChoice) -> Chart:
    """The first series holds every dot and name, so that names make way for each other. The others cover its dots."""

    def dots(trials: list[Trial], name: str) -> Series:
        return Series(
            [trial.information for trial in trials], [100 * trial.error_added for trial in trials], "dots", name
        )

    trials = list(choice.trials)
    names = [_named(t.changes) if len(t.changes) == 1 else "together" * (t.changes == choice.changes) for t in trials]
    every = replace(dots(trials, "label kept"), labels=names)
    lost = dots([trial for trial in trials if not trial.keeps_label], "label lost")
    chosen = dots([trial for trial in trials if trial.changes == choice.changes], "chosen")
    x, y = Axis.around("shared with the image (nats)", every.x), Axis.around("error added", [0], every.y, unit=" %")
    return Chart("Error against shared information", x, y, [every, lost, chosen])
