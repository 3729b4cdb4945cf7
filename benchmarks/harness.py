"""Made-up images, and timing a contender in a process of its own."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.optim.optimizer import register_optimizer_step_post_hook

from viewlearn import hardware
from viewlearn.console import console

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
# On a GPU, past the batches that a DataLoader's workers pile up while the first step is under way
WARM_UP_STEPS = 48 if GPU else 3


@dataclass(frozen=True)
class Timing:
    step: float  # Seconds: the mean after warming up
    warm_up: float  # Seconds until the steps that warm up have ended
    gigabytes: float  # Peak memory: the GPU's, or else the main process's


@contextmanager
def photos(count: int, size: tuple[int, int], seed: int = 0) -> Iterator[Path]:
    """A temporary table of JPEG files, cut from scikit-learn's two photos, with a long-tailed target."""
    random = np.random.default_rng(seed)
    sources = [Image.fromarray(photo) for photo in load_sample_images().images]
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "images")).mkdir()
        for number, (left, top, side) in enumerate(random.random((count, 3)) * (300, 150, 150) + (0, 0, 64)):
            picture = sources[number % 2].resize(size, Image.Resampling.NEAREST, (left, top, left + side, top + side))
            picture.save(folder / f"{number}.jpg", quality=90)
        table = pd.DataFrame({"path": [f"images/{number}.jpg" for number in range(count)]})
        # The target follows from the file, so that two files that happen to be equal do not contradict each other.
        table["age"] = [20 + (Path(name, path).stat().st_size % 100) ** 2 // 150 for path in table["path"]]
        table.to_csv(Path(name, "labels.csv"), index=False)
        yield Path(name, "labels.csv")


def isolated(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Contenders must not share a process: viewlearn tunes the allocator, which would speed up the others."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **options).result()


def time_training(train: Callable[..., object], *arguments: Any, **options: Any) -> Timing:
    """Time whatever calls an optimizer's `step`, from the outside."""
    return isolated(_timed, train, *arguments, **options)


def _timed(train: Callable[..., object], *arguments: Any, **options: Any) -> Timing:
    console.quiet, ends = True, []
    register_optimizer_step_post_hook(lambda *_: ends.append(_now()))
    began = _now()
    train(*arguments, **options)
    warm, steps = ends[WARM_UP_STEPS - 1], len(ends) - WARM_UP_STEPS
    peak = torch.cuda.max_memory_allocated() if GPU else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(_seconds(warm, ends[-1]) / steps, _seconds(began, warm), peak / 1e9)


def _now() -> Any:
    """On a GPU, a mark in its queue: waiting for it would keep the next step from being queued meanwhile."""
    return torch.cuda.current_stream().record_event(torch.cuda.Event(True)) if GPU else time.perf_counter()


def _seconds(began: Any, ended: Any) -> float:
    if not GPU:
        return ended - began
    ended.synchronize()
    return began.elapsed_time(ended) / 1000


def run_verb(verb: str, *arguments: Any, **options: Any) -> Any:
    """One of viewlearn's verbs, into a temporary folder."""
    import viewlearn

    with tempfile.TemporaryDirectory() as folder:
        return getattr(viewlearn, verb)(*arguments, out=Path(folder, "out"), **options).metrics


def show(title: str, rows: dict[str, dict[str, float]], digits: int = 2) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).T.round(digits).to_string()}", flush=True)


def matrix_gigaflops() -> float:
    """The most that this device computes in a second, multiplying matrices in its fastest type."""
    side = 8192 if GPU else 2048
    matrix, times = torch.randn(side, side, device=DEVICE, dtype=hardware.training_dtype()), []
    for _ in range(20):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times) / 1e9
