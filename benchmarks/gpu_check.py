"""Settles on a real GPU what the tests can only pretend: `make gpu-check`. It needs no network.

It runs every verb, compares results with those of a process that sees no GPU, and then runs the benchmarks until its
time is up. `--tiny` tries the script itself, on any machine.
"""

import argparse
import io
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import timm
import torch

import viewlearn
from viewlearn import hardware
from viewlearn.runs import Result

SECONDS = 450  # With starting and cleaning up, under eight minutes
BENCHMARKS = ("pretraining", "supervised", "augmentation", "views", "objectives")
WITHOUT_GPU = {"CUDA_VISIBLE_DEVICES": ""}
FEATURES_TOLERANCE, PREDICTIONS_TOLERANCE = 1e-4, 1e-3  # TF32 would miss the first. The second is of the range.
# A GPU draws other random numbers, so training matches only as one seed matches another.
TRAINING_TOLERANCE = 0.25


class Skipped(Exception):
    """A check that this machine cannot make."""


@dataclass
class Checks:
    """Each check returns what it measured, or raises. Later ones use the runs of earlier ones."""

    folder: Path
    tiny: bool

    def in_order(self) -> list[Callable[[], str]]:
        """The dear and the optional come last."""
        return [
            *(self.check, self.views, self.pretrain, self.finetune, self.probe, self.fit, self.predict, self.embed),
            *(self.evaluate, self.export, self.resume_in_fp16, self.study, self.demo, self.default_backbones),
            *(self.audit, self.explain, self.compare, self.suggest, self.compiling, self.two_gpus),
        ]

    @cached_property
    def table(self) -> Path:
        counts = (60, 20, 20, 20) if self.tiny else (1000, 200, 400, 1000)
        return viewlearn.demo_data(
            self.folder, images=dict(zip(("train", "val", "test", "unlabeled"), counts, strict=True))
        )

    @property
    def training(self) -> dict[str, Any]:
        if self.tiny:
            return {"width": 4, "image_size": 16, "batch_size": 16, "steps": 3}
        return {"width": 16, "image_size": 32, "batch_size": 64, "steps": 200}

    def check(self) -> str:
        assert not viewlearn.check(self.table).metrics["problems"]
        return ""

    def views(self) -> str:
        steps = self.training["steps"] // 2
        found = self._run("views", self.table, **self.training | {"steps": steps}, critic_steps=steps).metrics
        return f"I_NCE {found['before']['i_nce']:.2f} before, {found['after']['i_nce']:.2f} after"

    def pretrain(self) -> str:
        return self._trains_as_on_cpu("pretrain", lambda metrics: metrics["loss"], views=self.folder / "views")

    def finetune(self) -> str:
        options = {"head": "hca", "regularizer": "ranksim"}
        return self._trains_as_on_cpu("finetune", lambda metrics: metrics["test"]["all"]["mae"], **options)

    def probe(self) -> str:
        return _test_error(self._run("probe", self.folder / "pretrain", self.table))

    def fit(self) -> str:
        return _fitted(self._run("fit", self.table, init="none", minutes=0.05 if self.tiny else 0.5))

    def predict(self) -> str:
        """By the expected value, since a whole count may round either way."""
        arguments = self.folder / "fit", self.folder / "images"
        found = self._run("predict", *arguments, name="p.csv", probabilities=True).path
        expected = self._on_cpu("predict", *arguments, "--probabilities", name="p.csv")
        ours, theirs = (pd.read_csv(path, index_col="path").filter(like="p(") for path in (found, expected))
        assert ours.index.equals(theirs.index)
        difference = np.abs((ours - theirs).to_numpy() @ np.linspace(0, 1, ours.shape[1])).max()
        return _within(difference, PREDICTIONS_TOLERANCE, "of the range from the CPU's")

    def embed(self) -> str:
        arguments = self.folder / "finetune", self.folder / "images"
        paths = self._run("embed", *arguments, name="f.npz").path, self._on_cpu("embed", *arguments, name="f.npz")
        ours, theirs = (np.load(path)["features"] for path in paths)
        return _within(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs), FEATURES_TOLERANCE, "from the CPU's")

    def evaluate(self) -> str:
        return _test_error(self._run("evaluate", self.folder / "fit", self.table))

    def audit(self) -> str:
        return self._run("audit", self.folder / "fit", name="audit.csv", count=4).path.name

    def explain(self) -> str:
        return self._run("explain", self.folder / "fit", self.folder / "images" / "00000.png").path.name

    def compare(self) -> str:
        return self._run("compare", self.folder / "fit", self.folder / "finetune", name="compared.html").path.name

    def suggest(self) -> str:
        return self._run("suggest", self.folder / "fit", self.folder / "images", name="next.csv", count=4).path.name

    def export(self) -> str:
        form = "safetensors" if self.tiny else "onnx"
        return (
            f"{self._run('export', self.folder / 'finetune', name=f'm.{form}', format=form).metrics['bytes']:,} bytes"
        )

    def resume_in_fp16(self) -> str:
        """The CPU's run, set back to half of its length, goes on as it would on an older GPU."""
        (run := self.folder / "cpu-pretrain").joinpath("metrics.json").unlink()
        state = torch.load(checkpoint := run / "checkpoints" / "pretrain.pt")
        torch.save(state | {"done": state["done"] // 2}, checkpoint)
        dtype = torch.float16 if hardware.has_gpu() else hardware.training_dtype()
        with patch.object(hardware, "training_dtype", lambda: dtype):
            viewlearn.resume(run)
        return f"in {dtype}"

    def study(self) -> str:
        self._run("study", "colors", self.table, only="lab", **self.training)
        return ""

    def demo(self) -> str:
        if self.tiny:
            raise Skipped("it has no tiny size")
        return _fitted(self._run("demo", minutes=0.2))

    def default_backbones(self) -> str:
        """The networks of a default `fit`, with random weights in place of the download."""
        create = timm.create_model
        options = {"minutes": 0.05, "backbones": "timm/resnet18", "image_size": 32} if self.tiny else {"minutes": 0.5}
        with patch.object(
            timm, "create_model", lambda name, *_, **given: create(name, **given | {"pretrained": False})
        ):
            return _fitted(self._run("fit", self.table, name="default-fit", **options))

    def compiling(self) -> str:
        if not hardware.compiling_pays(sys.maxsize):
            raise Skipped("it needs a GPU, Triton, a C compiler and Python.h")
        options = self.training | {"views": self.folder / "views", "compile": True}
        with redirect_stderr(said := io.StringIO()):
            loss = self._run("pretrain", self.table, name="compiled", **options).metrics["loss"]
        assert "Compiling failed" not in said.getvalue(), said.getvalue()
        return self._no_worse(loss, Result.of(self.folder / "pretrain").metrics["loss"], "eagerly")

    def two_gpus(self) -> str:
        if torch.cuda.device_count() < 2:
            raise Skipped("it needs two GPUs")
        options = self.training | {"views": self.folder / "views", "devices": 2}
        loss = self._run("pretrain", self.table, name="two", **options).metrics["loss"]
        return self._no_worse(loss, Result.of(self.folder / "pretrain").metrics["loss"], "on one")

    def _run(self, verb: str, *arguments: Any, name: str = "", **options: Any) -> Result:
        return viewlearn.function_of(verb)(*arguments, out=self.folder / (name or verb), **options)

    def _on_cpu(self, verb: str, *arguments: Any, name: str = "") -> Path:
        out = self.folder / f"cpu-{name or verb}"
        done = subprocess.run(
            [sys.executable, "-m", "viewlearn", verb, *arguments, "--out", out],
            env=os.environ | WITHOUT_GPU,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, done.stderr
        return out

    def _trains_as_on_cpu(self, verb: str, error: Callable[[dict[str, Any]], float], **options: Any) -> str:
        options |= self.training
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        found, expected = self._run(verb, self.table, **options), Result.of(self._on_cpu(verb, self.table, *flags))
        return self._no_worse(error(found.metrics), error(expected.metrics), "on the CPU")

    def _no_worse(self, found: float, expected: float, where: str) -> str:
        figures = f"{found:.3f}, and {expected:.3f} {where}"
        assert found <= (1 + TRAINING_TOLERANCE) * expected, figures
        return figures


def _within(difference: float, tolerance: float, meaning: str) -> str:
    assert difference <= tolerance, f"{difference:.1e} {meaning}, where {tolerance:.0e} is allowed"
    return f"{difference:.1e} {meaning}"


def _test_error(result: Result) -> str:
    return f"MAE {result.metrics['test']['all']['mae']:.2f}"


def _fitted(result: Result) -> str:
    return f"{_test_error(result)}, of: {'; '.join(result.metrics['comparison'])}"


def passes(check: Callable[[], str], deadline: float) -> bool:
    """Prints a line for the check, and if it fails, all that it said."""
    began, said = time.monotonic(), io.StringIO()
    try:
        with until(deadline), redirect_stderr(said):
            verdict, note = "ok", check()
    except Skipped as reason:
        verdict, note = "skipped", str(reason)
    except Exception:
        verdict, note = "FAILED", f"\n{said.getvalue()}{traceback.format_exc()}"
    print(f"{verdict:8}{check.__name__:18}{time.monotonic() - began:4.0f} s  {note}", flush=True)
    return verdict != "FAILED"


@contextmanager
def until(deadline: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError("the time is up")

    if (left := deadline - time.monotonic()) <= 0:
        stop()
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, left)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def benchmark(name: str, deadline: float) -> bool:
    """Whether it did not fail. One that the time cuts short is named, to be run by itself."""
    if (left := deadline - time.monotonic()) > 0:
        with subprocess.Popen([sys.executable, "-m", f"benchmarks.{name}"], start_new_session=True) as process:
            try:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(left) == 0
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # Its contenders have processes of their own.
    print(f"No time was left for `python -m benchmarks.{name}`.", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few steps of each, and only the start of a benchmark")
    tiny, deadline = parser.parse_args().tiny, time.monotonic() + SECONDS
    print(f"torch {torch.__version__} on {hardware.device_name()}, training in {hardware.training_dtype()}", flush=True)
    if not (hardware.has_gpu() or tiny):
        print("There is no GPU to check.")
        return 2
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"VIEWLEARN_CACHE": f"{folder}/cache", "HF_HUB_OFFLINE": "1"}
        failed = [check.__name__ for check in Checks(Path(folder), tiny).in_order() if not passes(check, deadline)]
        print(f"Failed: {', '.join(failed)}" if failed else "No check failed.", flush=True)
        torch.cuda.empty_cache()
        deadline = time.monotonic() + 1 if tiny else deadline
        failed += [name for name in BENCHMARKS if not benchmark(name, deadline)]
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
