"""A whole model as one module with flat outputs, and the description that travels with its ONNX file."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from viewlearn.models.model import Model
from viewlearn.models.output import Output

OUTPUTS = ("prediction", "lower", "upper", "probabilities")


class Graph(nn.Module):
    """uint8 pixels (N, height, width, 3) → `OUTPUTS`, in float32. Bounds are NaN for a target without intervals.

    One target gives three of shape (N,), and (N, K). Several give (N, targets), and their probabilities side by side.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        distributions, values = self.model.mix([member(pixels) for member in self.model.members])
        columns, chances = [], []
        for output, distribution, own in zip(self.model.outputs, distributions, values, strict=True):
            prediction, probabilities, bounds = output(distribution, own)
            lower, upper = (torch.full_like(prediction, torch.nan),) * 2 if bounds is None else bounds.float()
            columns.append([_as_level(output, column) for column in (prediction, lower, upper)])
            chances.append(probabilities)
        joined = columns[0] if len(columns) == 1 else [torch.stack(own, 1) for own in zip(*columns, strict=True)]
        return *joined, torch.cat(chances, 1)


def metadata(model: Model) -> dict[str, Any]:
    """What a program needs to feed the graph and to read its outputs, as JSON values."""
    height, width = model.preprocessing.size
    reading = {name: value for name, value in asdict(model.preprocessing).items() if name != "size"}
    preprocessing = {"height": height, "width": width, "channels": "RGB", "dtype": "uint8", "resize": "bicubic"}
    targets, start = [], 0
    for output in model.outputs:
        described = {
            "ranks": output.scale.values.tolist(),
            "columns": [start, start := start + len(output.scale)],
            "coverage": output.intervals.coverage if output.intervals else None,
            "calibrated": output.calibration is not None,
            "learned": output.learned,
        }
        targets.append(asdict(output.target) | described)
    found = {"preprocessing": preprocessing | reading, "targets": targets, "warnings": model.warnings}
    return found | ({"levels": targets[0]["levels"]} if len(targets) == 1 and targets[0]["levels"] else {})


def _as_level(output: Output, values: Tensor) -> Tensor:
    """For grades that are words, the index of the word that `predict` gives."""
    if not output.target.levels:
        return values
    if period := output.target.period:
        values = values - period * ((values + 0.5) / period).floor()
    edges = values.new_tensor(output.scale.edges[1:-1].tolist())
    return torch.where(values.isnan(), values, (values[:, None] > edges).sum(1).float())
