"""The sections on what `fit` tried: its learners, and its choice of views."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from viewlearn.data import Dataset
from viewlearn.report.learning import SHOWN, strip
from viewlearn.report.page import Section, number
from viewlearn.report.tables import comparison_table
from viewlearn.sizes import default_size
from viewlearn.views.augment import DRAWS
from viewlearn.views.resample import whole

if TYPE_CHECKING:
    from viewlearn.learners.view_choice import ViewChoice

CHANGES = {"flip": "mirroring", "crop_area": "crops down to {:.0%}", "jitter": "color jitter", "gray": "gray"}


def learners(comparison: dict[str, dict[str, Any]], metric: str) -> Section:
    text = (
        "viewlearn trains several models and averages those that help. Each label here was predicted without it or its "
        "group. Brackets hold 95 % ranges."
    )
    return Section("What each model added", text, comparison_table(comparison, metric))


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
    return [
        Section("The views", text, table, strips=[strip("Images", whole(pixels, size)), strip("Second views", second)])
    ]
