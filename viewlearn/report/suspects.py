"""`audit`'s gallery."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from viewlearn.data import Dataset
from viewlearn.models.output import Output
from viewlearn.report.page import Picture, Section, Strip, number

IN_A_ROW = 6


def sections(
    output: Output, dataset: Dataset, target: int, suspects: pd.DataFrame, copies: Sequence[np.ndarray]
) -> list[Section]:
    """`suspects` has each image's path, hash, label and prediction. `copies` holds rows of the data set."""
    rows, name = {image: row for row, image in enumerate(dataset.hashes.tolist())}, output.target.name
    pictures = [
        Picture(dataset.pixels[rows[image]], f"{path}: labeled {label}, predicted {_short(output, guess)}", path)
        for image, path, label, guess in zip(
            *(suspects[c] for c in ("hash", "path", "label", "prediction")), strict=True
        )
        if image in rows and guess
    ]
    strips = [
        Strip(f"{start + 1} to {min(start + IN_A_ROW, len(pictures))}", pictures[start : start + IN_A_ROW])
        for start in range(0, len(pictures), IN_A_ROW)
    ]
    text = (
        "Each prediction was made without its label. A rare value is not doubted just for being rare. "
        "Some of these labels will be right and only hard: check them in order, and stop when most are."
    )
    twins = []
    for own in copies:
        labeled = zip(own[:IN_A_ROW], label_texts(output, dataset.labels[own[:IN_A_ROW], target]), strict=True)
        shown = [Picture(dataset.pixels[r], f"{dataset.names[r]}: {label}", dataset.names[r]) for r, label in labeled]
        twins.append(Strip(f"{len(own)} copies", shown))
    about = "Each row shows one picture, perhaps resized, cropped or mirrored." if twins else "There are none."
    return [
        Section(f"{name}: the most doubtful labels", text, strips=strips),
        Section(f"{name}: copies with different labels", about, strips=twins),
    ]


def label_texts(output: Output, labels: np.ndarray) -> list[str]:
    levels = output.target.levels
    return [levels[int(label)] if levels else f"{label:.10g}" for label in labels]


def _short(output: Output, prediction: str) -> str:
    return prediction if output.scale.discrete else number(float(prediction))
