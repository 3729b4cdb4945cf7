"""The section on `fit`'s choice of views."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from viewlearn.data import Dataset
from viewlearn.report.charts import Axis, Chart, Series
from viewlearn.report.learning import SHOWN, strip
from viewlearn.report.page import Section, number
from viewlearn.sizes import default_size
from viewlearn.views.augment import DRAWS
from viewlearn.views.resample import whole

if TYPE_CHECKING:
    from viewlearn.learners.view_choice import ViewChoice

CHANGES = {"flip": "mirroring", "crop_area": "crops down to {:.0%}", "jitter": "color jitter", "gray": "gray"}


def view_choice(choice: "ViewChoice", dataset: Dataset, rows: np.ndarray) -> list[Section]:
    if not choice.trials:
        return []
    table = [["change", "shared with the image (nats)", "error added", "used"]]
    for trial in choice.trials:
        used = "yes" if choice.changes.get(trial.change) == trial.value else "no"
        name = CHANGES[trial.change].format(trial.value)
        table.append([name, number(trial.information), f"{100 * trial.error_added:+z.0f} %", used])
    pixels, size = torch.from_numpy(dataset.pixels[rows[:SHOWN]]), default_size(dataset.preprocessing.size)
    draws = torch.rand(DRAWS, len(pixels), generator=torch.Generator().manual_seed(0))
    second = replace(choice.second_view, size=size)(pixels, draws)
    text = (
        "Good views of an image share its label and little else. Each change was tried on held-out labels, and the "
        "strongest ones that keep the label make the second view, and the augmentation for tuning."
    )
    strips = [strip("Images", whole(pixels, size)), strip("Second views", second)]
    return [Section("The views", text, table, [_error_against_information(choice)], strips)]


def _error_against_information(choice: "ViewChoice") -> Chart:
    trials = sorted(choice.trials, key=lambda trial: trial.information)
    information, errors = [trial.information for trial in trials], [100 * trial.error_added for trial in trials]
    names = [CHANGES[trial.change].format(trial.value).replace(" down", "") for trial in trials]
    x, y = Axis.around("shared with the image (nats)", information), Axis.around("error added", [0], errors, unit=" %")
    return Chart("Error against shared information", x, y, [Series(information, errors, "dots", labels=names)])
