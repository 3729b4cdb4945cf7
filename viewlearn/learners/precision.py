"""Lets a frozen network run in int8, if the machine can and the data's images bear it."""

import numpy as np
import torch
from torch import Tensor

from viewlearn import __version__, hardware
from viewlearn.data import Dataset
from viewlearn.learners import feature_cache
from viewlearn.models.encoders import Encoder
from viewlearn.models.int8 import measure_ranges
from viewlearn.models.member import Member

COMPARED_IMAGES = 12
MOST_NOISE = 0.3  # Noise of 0.25 adds about 1 % to a head's error. Images that are much alike can have more.


def allow_int8(member: Member, dataset: Dataset) -> None:
    """`member` must hold the published weights of its architecture."""
    if hardware.has_int8():
        member.set_ranges(_ranges(member.encoder))
        if not rounding_noise(member, dataset) < MOST_NOISE:
            member.set_ranges(None)


def rounding_noise(member: Member, dataset: Dataset) -> float:
    """What its precision does to the last layer's features, as a share of how far training images differ in them."""
    rows = dataset.rows("train", "val")
    by_hash = np.unique(dataset.hashes[rows], return_index=True)[1]  # An order that new labels leave alone
    rows = rows[by_hash[:COMPARED_IMAGES]]
    pooled = slice(member.encoder.pooled_width)
    rounded = torch.from_numpy(member.features(dataset.pixels, rows))[:, pooled]
    with torch.no_grad(), hardware.exact():
        exact = member(torch.from_numpy(dataset.pixels[rows]))[:, pooled]
    return float(((rounded - exact).square().mean(0).sum() / exact.var(0).sum()).sqrt())


def _ranges(encoder: Encoder) -> Tensor:
    subject = "ranges", __version__, encoder.config
    if (saved := next(feature_cache.read(subject), None)) is None:
        feature_cache.write(subject, None, saved := {"ranges": measure_ranges(encoder)})
    return saved["ranges"]
