"""Where a model finds its evidence: hide one patch at a time, and see how the prediction moves.

This is occlusion (Zeiler and Fergus, 2014). It needs only predictions, so it explains the whole ensemble, whatever
its networks and heads. Gradients would be zero wherever a closed-form head is sure.
"""

from itertools import product

import numpy as np
from PIL import Image

from ordinal.indicators import indicators
from viewlearn.models.model import Encoded, Model


def heat_maps(model: Model, pixels: np.ndarray, background: np.ndarray, cells: int) -> np.ndarray:
    """(targets, cells, cells) for one image (H, W, 3): how much higher the prediction is for seeing each cell.

    Patches of 2 × 2 cells give way to the `background` (H, W, 3), and a cell gets the mean over those that hold it.
    For classes and circles, the prediction's probability stands in for its value.
    """
    corners = list(product(range(cells - 1), repeat=2))
    variants = np.repeat(pixels[None], 1 + len(corners), axis=0)
    covers = np.zeros((len(corners), cells, cells), np.float32)
    for variant, cover, (top, left) in zip(variants[1:], covers, corners, strict=True):
        cover[top : top + 2, left : left + 2] = 1
        # Its rim fades over one cell. A network would respond to a sharp seam, wherever that lay.
        soft = np.asarray(Image.fromarray(cover).resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
        variant[:] = np.rint((1 - soft) * pixels + soft * background)
    responses = _responses(model, model.encode(variants, np.arange(len(variants))))
    return np.tensordot(responses[:, :1] - responses[:, 1:], covers / covers.sum(0), 1)


def _responses(model: Model, encoded: Encoded) -> np.ndarray:
    """(targets, N), smooth in the image, where a decoded grade would move in steps or not at all."""
    responses = []
    heads = [readout.config for member in model.members for readout in member.readouts]
    for place, (output, found) in enumerate(zip(model.outputs, model.decode(encoded), strict=True)):
        scale, target = output.scale, output.target
        assert found.probabilities is not None
        if not target.ordered or target.period:
            near = indicators(scale, target.ordered, target.period)[scale.index(found.values[0])]
            responses.append(found.probabilities @ near)
        elif all(head.head in ("l1", "mse", "balanced-mse") for head in heads if head.target == place):
            responses.append(encoded.values[place])  # Their distributions are only this value, binned.
        else:
            responses.append(found.probabilities @ scale.values)
    return np.stack(responses)
