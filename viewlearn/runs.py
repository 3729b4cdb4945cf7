"""The run folder: claiming one, what is written to it, and what a verb returns."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from viewlearn import hardware
from viewlearn.errors import InputError, TrainingError
from viewlearn.files import DRAFT, write_text
from viewlearn.models.model import Model
from viewlearn.models.saving import load, save
from viewlearn.settings import Settings


@dataclass
class Result:
    """What a verb wrote (`path`), its figures, and the run whose model it made or used."""

    path: Path
    metrics: dict[str, Any]
    run: Path | None = None

    @cached_property
    def model(self) -> Model:
        return load(self.run or self.path)

    @classmethod
    def of(cls, run: Path) -> Self:
        return cls(run, json.loads((run / "metrics.json").read_bytes()))


def is_finished(path: Path) -> bool:
    return (path / "metrics.json").exists()


def refuse_finished(out: Path | None) -> None:
    if out and is_finished(out):
        raise InputError(f"{out} holds a finished run, which is never overwritten: choose another --out")


def new_folder(name: str) -> Path:
    """The first free `runs/name-N`. Making it is what claims it."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        try:
            (path := Path("runs", f"{name}-{number}").absolute()).mkdir()
        except FileExistsError:
            continue
        return path
    raise AssertionError


@contextmanager
def _relaying(workers: subprocess.Popen[bytes]) -> Iterator[None]:
    """Pass SIGTERM on, or the workers would outlive this process. Only the main thread gets signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: workers.terminate())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


class Run:
    """A folder claimed for these settings: a new one, or an unfinished run of the very same settings."""

    def __init__(self, settings: Settings, out: Path | None, fingerprint: str = "") -> None:
        if hardware.world_size() > 1 and (out is None or settings.verb not in ("views", "pretrain", "finetune")):
            raise InputError("torchrun runs `views`, `pretrain` and `finetune`, each with an --out for all processes")
        self.path = out or new_folder(settings.verb)
        self.started = time.monotonic()
        self.writes = hardware.rank() == 0
        if self.writes:
            self._claim(settings)
            self._require_same_data(fingerprint)
            for draft in self.path.rglob(f"{DRAFT}*"):  # Left by a kill
                draft.unlink()

    def _claim(self, settings: Settings) -> None:
        refuse_finished(self.path)
        config, recipe = self.path / "config.yaml", settings.recipe()
        if config.exists():
            if type(settings).resolve(config).recipe() != recipe:
                raise InputError(
                    f"{self.path} holds an unfinished run with other settings: "
                    "`viewlearn resume` it, or choose another --out"
                )
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} exists and is not empty: choose another --out")
        else:
            write_text(config, recipe)

    def _require_same_data(self, fingerprint: str) -> None:
        record = self.path / "checkpoints" / "data.txt"
        if fingerprint and not record.exists():
            write_text(record, fingerprint)
        elif fingerprint and record.read_text() != fingerprint:
            raise InputError(f"the data has changed since {self.path} began: restore it, or start a new run")

    def in_processes(self, count: int) -> Result:
        """Hand the run to one process per device. Unlike Lightning's launcher, this reruns no user's script."""
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            f"--nproc-per-node={count}",
        ]
        with subprocess.Popen([*torchrun, "-m", "viewlearn", "resume", str(self.path)]) as workers, _relaying(workers):
            workers.wait()
        if workers.returncode:
            raise TrainingError(f"a training process failed; `viewlearn resume {self.path}` goes on")
        return Result.of(self.path)

    def finish(self, metrics: dict[str, Any], report: str, model: Model | None = None) -> Result:
        """The figures are written last, since they mark the run as finished."""
        if model is not None:
            save(model, self.path / "model")
        write_text(self.path / "report.html", report)
        metrics = metrics | {"seconds": round(time.monotonic() - self.started, 1)}
        write_text(self.path / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False) + "\n")
        return Result.of(self.path)
