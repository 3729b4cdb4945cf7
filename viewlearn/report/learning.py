"""The sections on how a model learned: its views and its history."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from viewlearn.data import Dataset
from viewlearn.report.charts import Axis, Chart, Series
from viewlearn.report.page import Picture, Section, Strip, number
from viewlearn.sizes import default_size
from viewlearn.views.color import ColorTransform
from viewlearn.views.pairs import ViewMaker
from viewlearn.views.resample import whole

SHOWN = 8
CURVES = {
    "loss": "Training loss",
    "i_nce": "I_NCE in training (nats)",
    "label_loss": "Loss of the label heads",
    "val_mae": "MAE on validation images",
    "val_error": "Share of validation images misclassified",
}


def history(rows: list[dict[str, Any]]) -> Section:
    table = pd.DataFrame(rows)
    # Each stage counts its steps from zero.
    table["step"] = table.groupby("stage")["step"].diff().fillna(table["step"]).cumsum()
    drawn = []
    for name in (name for name in CURVES if name in table):
        stages = table.dropna(subset=name).groupby("stage", sort=False)
        lines = [Series(part["step"], part[name], name=str(stage) * (len(stages) > 1)) for stage, part in stages]
        drawn.append(Chart(CURVES[name], Axis.around("step", [0], table["step"]), Axis.around("", table[name]), lines))
    return Section("Training", plots=drawn)


def information(estimates: dict[str, dict[str, float]]) -> Section:
    rows = [[name, number(row["i_nce"]), str(row["candidates"])] for name, row in estimates.items() if row]
    text = (
        "I_NCE = log K − InfoNCE is a lower bound on what two views share. It is measured on held-out images, by "
        "critics that were trained with the views frozen. Good views share what the task needs and little else."
    )
    if not rows:
        return Section("Shared information", "It was not measured.")
    return Section("Shared information", text, [["views", "I_NCE (nats)", "candidates K"], *rows])


@torch.no_grad()
def color_views(dataset: Dataset, transforms: dict[str, ColorTransform]) -> Section:
    rows = np.random.default_rng(0).permutation(dataset.rows("train"))[:SHOWN]
    images = whole(torch.from_numpy(dataset.pixels[rows]), default_size(dataset.preprocessing.size))
    strips = [strip("Images", images)]
    for name, transform in transforms.items():
        channels = transform.eval()(images.to(transform.before.matrix.device)) / 5 + 0.5
        second, third = channels[:, 1:2], channels[:, 2:]
        strips.append(strip(f"{name}: first view", channels[:, :1].expand_as(channels)))
        strips.append(strip(f"{name}: second view", torch.cat([second, (second + third) / 2, third], 1)))
    text = "The first view is one channel. The second has two, shown here as red and blue."
    return Section("The two views", text, strips=strips)


@torch.no_grad()
def view_pairs(views: ViewMaker, pixels: Tensor) -> Section:
    first, second = views(pixels)
    last_frames = first.reshape(len(first), -1, *first.shape[-3:])[:, -1]
    text = "The encoder learns to match each image above with the one below it. Of a clip, the last frame is shown."
    return Section("Pairs", text, strips=[strip("First of the pair", last_frames), strip("Second", second)])


def strip(label: str, images: Tensor) -> Strip:
    pixels = (images.float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    return Strip(label, [Picture(picture) for picture in pixels])
