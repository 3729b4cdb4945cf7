"""Frozen features and an ensemble's predictions, beside plain loops: python -m benchmarks.frozen DATA RUN

DATA holds ages/, as docs/results.md says, and RUN is a `fit` on faces. Weights must be downloaded.
"""

import sys
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

import ordinal
import viewlearn
from benchmarks.harness import DEVICE, isolated, matrix_gigaflops, show
from viewlearn.data import load_dataset
from viewlearn.learners.backbone import Backbone, recipe_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.model import Model
from viewlearn.settings import FitSettings

IMAGES, TRIAL_IMAGES, PREDICTED = 1280, 192, 384


class Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], transform: Callable) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def timed(work: Callable[[list[Path]], object], paths: list[Path]) -> tuple[float, object]:
    """Images a second, after warming up, and the result."""
    work(paths[:32])
    began = time.perf_counter()
    result = work(paths)
    return len(paths) / (time.perf_counter() - began), result


def with_timm(name: str, paths: list[Path]) -> tuple[float, np.ndarray, float]:
    """The speed and features of its fastest settings, and the GFLOP of an image."""
    side = recipe_for(name).side
    network = timm.create_model(name, pretrained=True, num_classes=0, **({"img_size": side} if "vit" in name else {}))
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, side, side))
    network = network.eval().to(DEVICE, torch.bfloat16, memory_format=torch.channels_last)
    normalize = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    resize = transforms.Resize((side, side), transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.ToTensor(), normalize])

    def loop(batch: int, workers: int) -> Callable[[list[Path]], np.ndarray]:
        @torch.inference_mode()
        def features(paths: list[Path]) -> np.ndarray:
            context = "fork" if workers else None
            loader = DataLoader(Files(paths, transform), batch, num_workers=workers, multiprocessing_context=context)
            batches = (images.to(DEVICE, torch.bfloat16, memory_format=torch.channels_last) for images in loader)
            return torch.cat([network(images).float().cpu() for images in batches]).numpy()

        return features

    settings = product((16, 64), (0, 1)) if DEVICE == "cpu" else product((64, 256), (4, 16))
    fastest = max((loop(*setting) for setting in settings), key=lambda work: timed(work, paths[:TRIAL_IMAGES])[0])
    return *timed(fastest, paths), counter.get_total_flops() / 1e9


def with_viewlearn(name: str, paths: list[Path]) -> tuple[float, np.ndarray]:
    """It also computes the grids over middle layers, as in `fit`."""
    dataset = load_dataset(paths[0].parents[1] / "labels-1k.csv", size=(64, 64))
    member = Backbone(Initialization(name, pretrained=True), dataset).member
    return timed(Model(dataset.preprocessing, [member]).embed, paths)


def left_out_error(features: np.ndarray, ages: np.ndarray) -> float:
    head = ordinal.KernelRidge(features.shape[1], ages)
    return float(np.abs(head.ranks.decode(torch.from_numpy(head.fit(features, ages))).numpy() - ages).mean())


def predictions(run: str, paths: list[Path], plain: bool) -> float:
    model = viewlearn.load(run)
    if not plain:
        return timed(model.predict, paths)[0]

    @torch.inference_mode()
    def loop(paths: list[Path]) -> None:
        for pixels in DataLoader(Files(paths, np.array), 16):
            model(pixels.to(DEVICE))

    return timed(loop, paths)[0]


def main(data: str, run: str) -> None:
    table = pd.read_csv(Path(data, "ages", "labels.csv")).query("split == 'train'").sample(IMAGES, random_state=0)
    paths, ages = [Path(data, "ages", path) for path in table["path"]], table["age"].to_numpy(float)
    peak, rows = isolated(matrix_gigaflops), {}
    for name in (name.removeprefix("timm/") for name in FitSettings.model_fields["backbones"].default):
        ours, our_features = isolated(with_viewlearn, name, paths)
        theirs, their_features, gigaflop = isolated(with_timm, name, paths)
        rows[recipe_for(name).title] = {
            "viewlearn": ours,
            "timm": theirs,
            "ratio": ours / theirs,
            "% of peak": 100 * ours * gigaflop / peak,
            "timm's %": 100 * theirs * gigaflop / peak,
            "MAE": left_out_error(our_features, ages),
            "timm's MAE": left_out_error(their_features, ages),
        }
    show(f"Frozen features, images per second. The peak is {peak:.0f} GFLOP/s", rows)

    ours, plain = (isolated(predictions, run, paths[:PREDICTED], plain) for plain in (False, True))
    with FlopCounterMode(display=False) as counter:
        viewlearn.load(run)(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    share = 100 * ours * counter.get_total_flops() / 1e9 / peak
    row = {"viewlearn": ours, "float32 loop": plain, "ratio": ours / plain, "% of peak": share}
    show("Predictions, images per second", {run: row})


if __name__ == "__main__":
    main(*sys.argv[1:])
