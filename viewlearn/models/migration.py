"""Models of earlier formats, brought to today's."""

import re
from dataclasses import replace
from typing import Any

from torch import Tensor

from viewlearn.data import Target

Saved = tuple[dict[str, Any], dict[str, Tensor]]  # model.json and model.safetensors


def from_format_1(config: dict[str, Any], tensors: dict[str, Tensor]) -> Saved:
    """One encoder and at most one head, on square images, become an ensemble of one that predicts the same."""
    reading, head = config["reading"], config["head"]
    member = {"encoder": config["encoder"], "mirror": config["mirror"]}
    outputs = []
    if head:
        member["readouts"] = [{"head": head["name"], "options": head["options"]}]
        target = replace(Target(**head["target"]), period=head["options"].get("period"))
        outputs.append({"target": vars(target), "scale": head["scale"], "intervals": config["intervals"]})
    else:
        tensors = {name: tensor for name, tensor in tensors.items() if name not in ("center", "spread")}
    preprocessing = {"size": (reading["size"],) * 2, "white": reading["white"]}
    renamed = {
        re.sub(
            r"^(?=center|spread|head\.)", "members.0.readouts.0.", re.sub(r"^(?=encoder\.)", "members.0.", name)
        ): tensor
        for name, tensor in tensors.items()
    }
    return {"format": 2, "preprocessing": preprocessing, "members": [member], "outputs": outputs}, renamed
