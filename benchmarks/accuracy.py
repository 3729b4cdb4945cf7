"""Time to 56 % linear accuracy on STL-10: `python -m benchmarks.accuracy DATA [MINUTES]`.

lightly's tutorial recipe gets a whole schedule that fills MINUTES (30 by default), and then the same probe.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import viewlearn
from benchmarks.harness import WARM_UP_STEPS, isolated, show, time_training
from benchmarks.rivals import SIZE, with_lightly
from viewlearn.data import load_dataset
from viewlearn.models.config import EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.models.saving import save

RECIPE = Path(__file__).parents[1] / "configs" / "quick-pretraining.yaml"
BATCH_SIZE = 128


def ours(data: str, out: Path) -> None:
    viewlearn.pretrain(data, config=RECIPE, out=out)


def lightlys(data: str, out: Path, steps: int) -> None:
    dataset = load_dataset(data, size=(SIZE, SIZE))
    trained = with_lightly(dataset.pixels[dataset.rows("train")], BATCH_SIZE, steps)
    config = EncoderConfig(architecture="resnet18", image_size=(SIZE, SIZE))
    model = Model(dataset.preprocessing, [Member(build_encoder(config))])
    model.encoder.tower.load_state_dict(trained.backbone.state_dict())
    save(model, out)


def main(data: str, minutes: str = "30") -> None:
    pixels = np.array(load_dataset(data, size=(SIZE, SIZE)).pixels[:2048])
    steps = round(60 * float(minutes) / time_training(with_lightly, pixels, BATCH_SIZE, WARM_UP_STEPS + 4).step)
    rows = {}
    for name, train, options in (("viewlearn", ours, {}), ("lightly's tutorial", lightlys, {"steps": steps})):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            isolated(train, data, Path(folder, "run"), **options)
            seconds = time.perf_counter() - began
            scores = viewlearn.probe(Path(folder, "run"), data, out=Path(folder, "probe")).metrics["test"]
        rows[name] = {"seconds": seconds, "accuracy %": 100 * scores["all"]["accuracy"]}
    show("Pretraining, then a linear probe", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
