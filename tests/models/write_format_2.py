"""Writes `format-2`: a tiny ensemble, some images, and what it predicts for them.

    python tests/models/write_format_2.py

Run it only while format 2 is unreleased. Afterwards the folder is what later versions are held to.
"""

from pathlib import Path

import numpy as np
import torch

import ordinal
from viewlearn.data import Preprocessing, Target
from viewlearn.models.config import ColorConfig, EncoderConfig, ReadoutConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.models.member import Member, Readout
from viewlearn.models.model import Model
from viewlearn.models.neighbors import Familiarity
from viewlearn.models.output import Output
from viewlearn.models.saving import load, save

FOLDER = Path(__file__).with_name("format-2")
SIZE, COUNT = (16, 32), 120
TARGETS = Target("length"), Target("grade", ("low", "middle", "high"))


def main():
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    shades = random.random((COUNT, 3))
    pixels = (200 * shades[:, None, None] + random.integers(0, 50, (COUNT, *SIZE, 3))).astype("u1")
    labels = 10 * shades[:, 0] ** 2, np.floor(3 * shades[:, 1])
    scales = ordinal.Scale.from_targets(labels[0], 8), ordinal.Scale.from_targets(labels[1], ranks=np.arange(3))
    training, held_out = np.split(np.arange(COUNT), [40])

    form = {"architecture": "small", "width": 2, "image_size": SIZE}
    frozen = build_encoder(EncoderConfig(**form, grids=((0, 2),), bicubic=True))
    split = build_encoder(EncoderConfig(**form, color=ColorConfig(space="ydbdr", flow="vp")))
    ridges = [
        Readout(ReadoutConfig(head="kernel-ridge", options={"centers": 40}, weight=0.8, **own), frozen.width, scale)
        for own, scale in zip(({"columns": (16, 24)}, {"target": 1, "projected": 6}), scales, strict=True)
    ]
    heads = [
        Readout(ReadoutConfig(head=head, target=target, weight=0.2), split.width, scales[target])
        for target, head in enumerate(("hca", "sord"))
    ]
    members = [Member(frozen, ridges, "frozen", mirror=True), Member(split, heads, "split")]
    features = torch.from_numpy(members[0].features(pixels, training))
    ridges[1].projection.normal_()
    for ridge, own in zip(ridges, labels, strict=True):
        ridge.center, ridge.spread = features[:, ridge.columns].mean(0), features[:, ridge.columns].std(0) + 1e-3
        ridge.head.fit(ridge.inputs(features), own[training])

    outputs = [Output(*parts) for parts in zip(TARGETS, scales, ("mae", "kappa"), strict=True)]
    model = Model(Preprocessing(SIZE), members, outputs)
    encoded = model.encode(pixels, held_out)
    for output, distributions, own in zip(outputs, encoded.distributions, labels, strict=True):
        output.fit_intervals(output.calibrate(distributions, own[held_out]).predict(distributions), own[held_out], 0.9)
    model.familiarity = Familiarity.fit(model.encode(pixels, training).embeddings, encoded.embeddings)

    save(model, FOLDER)
    np.save(FOLDER / "images.npy", pixels[:6])
    load(FOLDER).predict(pixels[:6], probabilities=True).to_csv(FOLDER / "predictions.csv", index=False)


if __name__ == "__main__":
    main()
