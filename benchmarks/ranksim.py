"""RankSim on labels that training lacks: python -m benchmarks.ranksim DATA [--labels 250 2000] [--seeds 3]

DATA holds ages/, prepared as docs/results.md says. A small network learns from a frozen ConvNeXt's features, with and
without RankSim, and with and without three ranges of ages. `fit`'s closed-form head is the yardstick.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import ordinal
from viewlearn.data import load_dataset
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member

BACKBONE, SIZE = "timm/convnext_tiny.fb_in22k", (128, 128)
FACES, TEST_FACES = 3000, 1000
GAPS = ((16, 26), (41, 51), (65, 75))
HEADS = {"l1": ordinal.L1, "sord": ordinal.SORD, "hca": partial(ordinal.HCA, distill=False)}
WIDTH, BATCH_SIZE = 64, 64


def faces(root: Path) -> tuple[Tensor, Tensor]:
    """The features and the ages of some training and validation images."""
    dataset = load_dataset(root / "ages" / "labels.csv", size=(64, 64))
    rows = np.sort(np.random.default_rng(0).choice(dataset.rows("train", "val"), FACES, replace=False))
    encoder = Initialization.of(BACKBONE, image_size=SIZE).encoder(dataset, 0, bicubic=True)
    features = torch.from_numpy(Member(encoder, bfloat16=True).features(dataset.pixels, rows))
    return (features - features.mean(0)) / features.std(0).mean(), torch.from_numpy(dataset.labels[rows, 0]).float()


def trained(head: ordinal.Head, ranksim: bool, features: Tensor, ages: Tensor, steps: int) -> nn.Module:
    network = nn.Sequential(nn.Dropout(0.3), nn.Linear(features.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
    objective = ordinal.Objective(head, ordinal.RankSim() if ranksim else None, "sqrt-inverse")
    model = nn.Sequential(network, head)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for rows in torch.randint(len(ages), (steps, BATCH_SIZE)):
        optimizer.zero_grad()
        objective(network(features[rows]), ages[rows]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def models(features: Tensor, ages: Tensor, steps: int, seed: int) -> Iterator[tuple[str, nn.Module]]:
    """With and without RankSim, a network starts from the same weights and sees the same batches."""
    ridge = ordinal.KernelRidge(features.shape[1], ages.numpy())
    ridge.fit(features, ages.numpy())
    yield "kernel ridge", ridge
    for (name, head), ranksim in product(HEADS.items(), (False, True)):
        torch.manual_seed(seed)
        yield name + " + RankSim" * ranksim, trained(head(WIDTH, ages.numpy()), ranksim, features, ages, steps)


def measure(features: Tensor, ages: Tensor, labels: int, steps: int, seed: int) -> pd.DataFrame:
    """Each model's MAE in the gaps and elsewhere, and on all ages after training without gaps."""
    order = torch.randperm(len(ages), generator=torch.Generator().manual_seed(seed))
    test, training = order[:TEST_FACES], order[TEST_FACES:][:labels]
    in_gap = torch.stack([(low <= ages) & (ages <= high) for low, high in GAPS]).any(0)

    def errors(rows: Tensor) -> pd.DataFrame:
        found = models(features[rows], ages[rows], steps, seed)
        return pd.DataFrame({name: (model(features[test]).detach() - ages[test]).abs() for name, model in found})

    gapped, unseen = errors(training[~in_gap[training]]), in_gap[test].numpy()
    columns = {"in gaps": gapped[unseen], "elsewhere": gapped[~unseen], "without gaps": errors(training)}
    return pd.DataFrame({name: column.mean() for name, column in columns.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[250, 2000])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    features, ages = faces(options.data)
    for labels in options.labels:
        runs = pd.concat(measure(features, ages, labels, options.steps, seed) for seed in range(options.seeds))
        changes = pd.concat(runs.loc[[f"{name} + RankSim"]] - runs.loc[[name]].to_numpy() for name in HEADS)
        tables = {
            f"{labels} labels: MAE": runs.groupby(level=0, sort=False).mean(),
            "What RankSim adds to it": changes.groupby(level=0, sort=False).agg(["mean", "sem"]),
        }
        for title, table in tables.items():
            print(f"\n{title}\n{table.astype(float).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
