"""Frozen features and an ensemble's predictions, beside plain loops: python -m benchmarks.frozen DATA RUN

DATA holds ages/, knees/ and steering/, as docs/results.md says, and RUN is a `fit` on faces.
Weights must be downloaded.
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
from viewlearn import hardware
from viewlearn.data import load_dataset
from viewlearn.learners.backbone import Backbone, recipe_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.model import Model
from viewlearn.settings import FitSettings

IMAGES, TRIAL_IMAGES, PREDICTED = 1280, 128, 384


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


def with_timm(name: str, size: tuple[int, int], paths: list[Path]) -> tuple[float, np.ndarray, float]:
    """The speed and features of its fastest settings, and the GFLOP of an image."""
    network = timm.create_model(name, pretrained=True, num_classes=0, **({"img_size": size} if "vit" in name else {}))
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, *size))
    network = network.eval().to(DEVICE, dtype := hardware.training_dtype(), memory_format=torch.channels_last)
    normalize = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    resize = transforms.Resize(size, transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.ToTensor(), normalize])

    def loop(batch: int, workers: int, fused: bool) -> Callable[[list[Path]], np.ndarray]:
        @torch.inference_mode()
        def features(paths: list[Path]) -> np.ndarray:
            for block in getattr(network, "blocks", ()):
                block.attn.fused_attn = fused
            context = "fork" if workers else None
            loader = DataLoader(Files(paths, transform), batch, num_workers=workers, multiprocessing_context=context)
            batches = (images.to(DEVICE, dtype, memory_format=torch.channels_last) for images in loader)
            return torch.cat([network(images).float().cpu() for images in batches]).numpy()

        return features

    loaders = ((16, 64), (0, 1)) if DEVICE == "cpu" else ((64, 256), (4, 16))
    settings = product(*loaders, (True, False) if "vit" in name else (True,))
    fastest = max((loop(*setting) for setting in settings), key=lambda work: timed(work, paths[:TRIAL_IMAGES])[0])
    return *timed(fastest, paths), counter.get_total_flops() / 1e9


def with_viewlearn(name: str, folder: Path, paths: list[Path]) -> tuple[float, np.ndarray, tuple[int, int], bool]:
    """The speed, the features, the size and whether it chose int8. It also computes the grids over middle layers."""
    dataset = load_dataset(folder / "labels.csv", size=Image.open(paths[0]).size[::-1])
    backbone = Backbone(Initialization(name, pretrained=True), dataset)
    model = Model(dataset.preprocessing, [backbone.member])
    return *timed(model.embed, paths), backbone.size, backbone.member.precision == torch.int8


def left_out_error(features: np.ndarray, table: pd.DataFrame) -> float:
    """The RMSE of a ridge's mean, with each group left out."""
    labels, groups = table.iloc[:, 1].to_numpy(float), table.get("patient", table.get("group"))
    head = ordinal.KernelRidge(features.shape[1], labels)
    return float(np.sqrt(np.square(head.fit(features, labels, groups) @ head.scale.values - labels).mean()))


def sample(folder: Path) -> tuple[pd.DataFrame, list[Path]]:
    table = pd.read_csv(folder / "labels.csv").query("split == 'train'").sample(IMAGES, random_state=0)
    return table, [folder / path for path in table["path"]]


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
    peak, rows = isolated(matrix_gigaflops), {}
    names = [name.removeprefix("timm/") for name in FitSettings.model_fields["backbones"].default]
    for name, folder in product(names, (Path(data, own) for own in ("ages", "knees", "steering"))):
        table, paths = sample(folder)
        ours, our_features, size, int8 = isolated(with_viewlearn, name, folder, paths)
        theirs, their_features, gigaflop = isolated(with_timm, name, size, paths)
        rows[f"{recipe_for(name).title}, {folder.name}"] = {
            "int8": float(int8),
            "viewlearn": ours,
            "timm": theirs,
            "ratio": ours / theirs,
            "% of peak": 100 * ours * gigaflop / peak,
            "timm's %": 100 * theirs * gigaflop / peak,
            "% more error": 100 * (left_out_error(our_features, table) / left_out_error(their_features, table) - 1),
        }
    show(f"Frozen features, images per second. The peak is {peak:.0f} GFLOP/s", rows)

    paths = sample(Path(data, "ages"))[1]
    ours, plain = (isolated(predictions, run, paths[:PREDICTED], plain) for plain in (False, True))
    with FlopCounterMode(display=False) as counter:
        viewlearn.load(run)(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    share = 100 * ours * counter.get_total_flops() / 1e9 / peak
    row = {"viewlearn": ours, "float32 loop": plain, "ratio": ours / plain, "% of peak": share}
    show("Predictions, images per second", {run: row})


if __name__ == "__main__":
    main(*sys.argv[1:])
