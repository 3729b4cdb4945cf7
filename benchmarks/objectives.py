"""What the heads and regularizers cost, as ratios within one run."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional

import ordinal
from viewlearn import hardware
from viewlearn.models.small import SmallEncoder

DEVICE = hardware.device()
WIDTH = 256
HEADS = [
    ordinal.L1,
    ordinal.MSE,
    ordinal.BalancedMSE,
    ordinal.SORD,
    ordinal.HCA,
    ordinal.CORAL,
    ordinal.CORN,
    ordinal.Classes,
]


def seconds(*steps: Callable[[], None], repeats: int) -> list[float]:
    """The median time of each step. They take turns, so that a noisy machine slows them all alike."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(repeats + 1):
        for step, record in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            record.append(time.perf_counter() - start)
    return [median(record[1:]) for record in times]


def rank(row: Tensor) -> Tensor:
    return (row.argsort(descending=True).argsort() + 1) / len(row)


class BlackboxRank(torch.autograd.Function):
    """One row's ranks, with the gradient (rk(s + λG) − rk(s)) / λ at λ = 2."""

    @staticmethod
    def forward(context: torch.autograd.Function, row: Tensor) -> Tensor:
        ranks = rank(row)
        context.save_for_backward(row, ranks)
        return ranks

    @staticmethod
    def backward(context: torch.autograd.Function, slope: Tensor) -> Tensor:
        row, ranks = context.saved_tensors
        return (rank(row + 2 * slope) - ranks) / 2


def ranksim_by_rows(features: Tensor, targets: Tensor) -> Tensor:
    """The paper's formula as it is written, a row at a time."""
    directions = functional.normalize(features, dim=1)
    similarities = directions @ directions.T
    losses = [
        functional.mse_loss(BlackboxRank.apply(similarities[i]), rank(-(targets[i] - targets).abs()))
        for i in range(len(targets))
    ]
    return 100 * torch.stack(losses).sum()


def backward(loss: Callable[[Tensor, Tensor], Tensor], features: Tensor, targets: Tensor) -> None:
    loss(features, targets).backward()


def compare_ranksim() -> None:
    print("RankSim, forward and backward\n  batch   ordinal, ms   row by row, ms   speed-up")
    for batch, repeats in [(64, 100), (256, 30), (1024, 3)]:
        features = torch.randn(batch, WIDTH, device=DEVICE, requires_grad=True)
        targets = torch.rand(batch, device=DEVICE)
        losses = ordinal.RankSim(), ranksim_by_rows
        torch.testing.assert_close(*(loss(features, targets) for loss in losses), rtol=1e-3, atol=0)
        ours, rows = seconds(*(partial(backward, loss, features, targets) for loss in losses), repeats=repeats)
        print(f"  {batch:5}   {1000 * ours:11.2f}   {1000 * rows:14.2f}   {rows / ours:7.1f}×")


def training_step(module: nn.Module, loss: Callable[[], Tensor]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with hardware.mixed_precision():
            value = loss()
        value.backward()
        optimizer.step()

    return step


def objectives(scale: ordinal.Scale) -> dict[str, ordinal.Objective]:
    options = {
        "RankSim": {"regularizer": ordinal.RankSim()},
        "RankNContrast": {"regularizer": ordinal.RankNContrast()},
        "weights, LDS, FDS": {"reweight": "sqrt-inverse", "lds": True, "fds": True},
    }
    alone = {head.__name__: ordinal.Objective(head(WIDTH, scale)) for head in HEADS}
    return alone | {
        f"SORD + {name}": ordinal.Objective(ordinal.SORD(WIDTH, scale), **extra) for name, extra in options.items()
    }


def compare_objectives() -> None:
    """Each objective is timed on ready features, since its cost is less than the noise of a whole step."""
    encoder = SmallEncoder(channels=3, width=32).to(DEVICE, memory_format=torch.channels_last)
    images = torch.rand(64, 3, 64, 64, device=DEVICE).contiguous(memory_format=torch.channels_last)
    features = torch.rand(64, WIDTH, device=DEVICE, dtype=hardware.training_dtype(), requires_grad=True)
    ages = torch.randint(1, 101, (10_000,), device=DEVICE).float()
    encoder_step = training_step(encoder, lambda: encoder(images).float().square().mean())

    print("\nAdded to a training step of the small encoder: batch 64, 64 px, 100 ranks")
    for name, objective in objectives(ordinal.Scale.from_targets(ages)).items():
        objective_step = training_step(objective.to(DEVICE), partial(objective, features, ages[:64]))
        base, added = seconds(encoder_step, objective_step, repeats=20)
        print(f"  {name:26} {1000 * added:5.2f} ms on {1000 * base:5.1f} ms   {added / base:5.1%}")


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{DEVICE}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    compare_ranksim()
    compare_objectives()
