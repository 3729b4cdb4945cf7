"""The run folder: claiming one, what is written to it, and what a verb returns."""

import itertools
import json
import shutil
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from viewlearn import hardware
from viewlearn.console import say
from viewlearn.data import Dataset, write_splits
from viewlearn.errors import InputError
from viewlearn.files import DRAFT, write_text
from viewlearn.launching import resume_in_processes
from viewlearn.models.model import Model
from viewlearn.models.saving import save
from viewlearn.moving import HOME, follow_move, note_home
from viewlearn.result import Result
from viewlearn.settings import EvaluateSettings, RunSettings

CHECKPOINTS = "format 2"  # Change it only when older checkpoints can no longer be resumed.

SECONDS_TO_WAIT_FOR_A_RUN = 3  # The workers of a killed command take a moment to follow it.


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


@cache
def announce_hardware(training: bool) -> None:
    """Once for a command, however many stages it has."""
    processes = f", in {hardware.world_size()} processes" * (hardware.world_size() > 1)
    precision = f" Training is in {str(hardware.training_dtype()).removeprefix('torch.')}." if training else ""
    # A CPU is what a prediction is expected to run on, unless the machine has something better that goes unused.
    if training or processes or hardware.device_name() != "the CPU":
        say(f"Running on {hardware.device_name()}{processes}.{precision}")


class Run:
    """A folder for these settings: a new one, or an unfinished run of the very same settings.

    Entering claims it, and keeps other commands out until the block ends.
    """

    def __init__(self, settings: RunSettings | EvaluateSettings, dataset: Dataset | None = None) -> None:
        out = settings.out
        if hardware.world_size() > 1 and (out is None or settings.verb not in ("fit", "views", "pretrain", "finetune")):
            raise InputError(
                "torchrun runs `predict` and `embed`, and with an --out for all processes "
                "`fit`, `views`, `pretrain` and `finetune`"
            )
        # A process that only launches others must not take the GPU's memory.
        self._computes = not hardware.needs_processes(getattr(settings, "devices", 1))
        self.settings, self.dataset = settings, dataset
        self.loggers: list[Any] = []  # The caller's Lightning loggers
        self.history: list[dict[str, Any]] = []  # Of a verb that trains several networks in turn
        self.path = out or new_folder(settings.verb)
        self.started = time.monotonic()
        self.writes = hardware.rank() == 0
        self._held = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self.writes:
                self._claim(stack)
            if self._computes:
                announce_hardware(training=self.settings.verb != "evaluate")
                stack.enter_context(hardware.forked_random_state())
            self._held = stack.pop_all()
        return self

    def _claim(self, stack: ExitStack) -> None:
        if not (self.path / "config.yaml").exists() and (self.path.is_file() or any(self.path.glob("[!.]*"))):
            raise InputError(f"{self.path} exists and is not empty: choose another --out")
        try:
            stack.enter_context(FileLock(self.path / ".lock", timeout=SECONDS_TO_WAIT_FOR_A_RUN))
        except Timeout:
            raise InputError(f"another command is running in {self.path}: wait for it, or stop it") from None
        follow_move(self.path)
        self._require_same_settings()
        self._require_same_data()
        note_home(self.path)
        for draft in self.path.rglob(f"{DRAFT}*"):  # Left by a kill
            draft.unlink()

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def _require_same_settings(self) -> None:
        refuse_finished(self.path)
        config, recipe = self.path / "config.yaml", self.settings.recipe()
        if not config.exists():
            write_text(config, recipe)
        elif type(self.settings).resolve(config).recipe() != recipe:
            raise InputError(
                f"{self.path} holds an unfinished run with other settings: "
                "`viewlearn resume` it, or choose another --out"
            )

    def _require_same_data(self) -> None:
        if self.dataset is None:
            return
        record, fingerprint = self.path / "checkpoints" / "data.txt", f"{CHECKPOINTS}: {self.dataset.fingerprint}"
        if record.exists() and not record.read_text().startswith(f"{CHECKPOINTS}:"):
            say(f"{self.path} was begun by an earlier viewlearn, and starts again.")
            shutil.rmtree(record.parent)
        if not record.exists():
            if self.dataset.targets:
                write_splits(self.dataset, self.path / "splits.csv")
            write_text(record, fingerprint)
        elif record.read_text() != fingerprint:
            raise InputError(f"the data has changed since {self.path} began: restore it, or start a new run")

    def record(self, **choices: Any) -> None:
        """Add to config.yaml settings that were decided on the way."""
        self.settings = self.settings.replace(**choices)
        write_text(self.path / "config.yaml", self.settings.recipe())

    def in_processes(self, count: int) -> Result:
        """Hand the run to one process per device."""
        self._held.close()
        resume_in_processes(self.path, count)
        return Result.of(self.path)

    def finish(self, metrics: dict[str, Any], report: str, model: Model | None = None) -> Result:
        """The metrics are written last, since they mark the run as finished."""
        if model is not None:
            save(model, self.path / "model")
        write_text(self.path / "report.html", report)
        metrics = metrics | {"seconds": round(time.monotonic() - self.started, 1)}
        write_text(self.path / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False) + "\n")
        (self.path / HOME).unlink(missing_ok=True)
        return Result.of(self.path)
