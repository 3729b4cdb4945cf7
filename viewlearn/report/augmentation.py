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
from viewlearn.views.choice import MOST_ERROR_ADDED, Changes, Trial, ViewChoice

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
    for place, trial in enumerate(choice.trials, 1):
        verdict = "kept: chosen" if trial.changes == choice.changes else "kept" if trial.keeps_label else "lost"
        error = f"{100 * trial.error_added:+z.0f} %"
        table.append([f"{place}. {_named(trial.changes)}", number(trial.information), error, verdict])
    return Section("The views", TRIED, table, [_error_against_information(choice)], strips)


def _changes_of(view: Augment) -> Changes:
    plain = Augment(view.size)
    return {change: getattr(view, change) for change in NAMES if getattr(view, change) != getattr(plain, change)}


def _named(changes: Changes) -> str:
    return ", ".join(NAMES[change].format(value).replace("%", " %") for change, value in changes.items()) or "unchanged"


def _error_against_information(choice: ViewChoice) -> Chart:
    """The first series holds every dot, so that their numbers make way for each other. The others cover its dots."""

    def dots(trials: list[Trial], name: str) -> Series:
        return Series(
            [trial.information for trial in trials], [100 * trial.error_added for trial in trials], "dots", name
        )

    trials = list(choice.trials)
    every = replace(dots(trials, "label kept"), labels=[str(place + 1) for place in range(len(trials))])
    lost = dots([trial for trial in trials if not trial.keeps_label], "label lost")
    chosen = dots([trial for trial in trials if trial.changes == choice.changes], "chosen")
    x = Axis.around("shared with the image (nats)", every.x)
    y = Axis.around("error added", [0, 100 * MOST_ERROR_ADDED], every.y, unit=" %")
    return Chart("Error against shared information", x, y, [every, lost, chosen])
