"""The record of a loop: its progress bar, its history and its checkpoint."""

import io
import math
import pickle
import re
import time
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from rich.progress import Progress
from torch import Tensor

from viewlearn.console import say
from viewlearn.data import write_table
from viewlearn.errors import Diverged, InputError
from viewlearn.files import atomically
from viewlearn.runs import Run
from viewlearn.training.loop import Loop

STEPS_BETWEEN_LOOKS = 25  # Reading a loss makes a GPU wait.
# A checkpoint that is slow to write is written less often, so that training keeps 95 % of the time.
QUICK_SECONDS, WORK_PER_CHECKPOINT, LONGEST_WAIT = 0.05, 20, 60
History = list[dict[str, Any]]


class CheckpointCallback(pl.Callback):
    """Closes each epoch, or part of a long one: validation, then history, then checkpoint.

    Without a run, it keeps nothing on disk.
    """

    def __init__(self, loop: Loop, stage: str, run: Run | None, history: History, bar: Progress) -> None:
        self.loop, self.stage, self.run, self.history, self.bar = loop, stage, run, history, bar
        self.checkpoint = run.path / "checkpoints" / f"{re.sub(r'[^a-z0-9]+', '-', stage.lower())}.pt" if run else None
        self.done, self.checkpoint_due = 0, 0.0
        self.restored: dict[str, Any] = {}
        self.history_is_held = False
        self.sums: Tensor | float = 0.0
        if self.checkpoint and self.checkpoint.exists():
            self._restore(self.checkpoint)
        self.task = bar.add_task(stage, total=loop.steps, completed=self.done, figures="")

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.restored:
            trainer.optimizers[0].load_state_dict(self.restored["optimizer"])
            if loss_scale := self.restored["loss_scale"]:  # A run begun in another precision has none.
                trainer.precision_plugin.load_state_dict(loss_scale)
            self.restored = {}

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: int, batch_idx: int
    ) -> None:
        self.sums = self.sums + torch.stack([figure.detach().float() for figure in outputs.values()])
        epoch, position = divmod(batch, self.loop.sampler.steps_per_epoch)
        self.done = batch + 1
        self.loop.steps = max(self.loop.revised_steps(self.done), self.done)
        trainer.should_stop = self.done == self.loop.steps
        summed = position % self.loop.steps_between_records + 1
        epoch_ends = position + 1 == self.loop.sampler.steps_per_epoch or self.done == self.loop.steps
        closes = epoch_ends or summed == self.loop.steps_between_records
        self.bar.update(self.task, completed=self.done, total=self.loop.steps)
        if closes or self.done % STEPS_BETWEEN_LOOKS == 0:
            means = dict(zip(outputs, (torch.as_tensor(self.sums) / summed).tolist(), strict=True))
            self._require_finite(math.isfinite(means["loss"]))
            self.bar.update(self.task, figures=f"loss {means['loss']:.3f}")
            if closes:
                self._close({"stage": self.stage, "epoch": epoch + 1, "step": self.done} | means, trainer)

    def _close(self, row: dict[str, Any], trainer: pl.Trainer) -> None:
        self.sums = 0.0
        self._require_finite(bool(torch.stack([weights.isfinite().all() for weights in self.loop.parameters()]).all()))
        self.history.append(row | self.loop.validate(self.done - 1))
        if not (self.run and self.run.writes and self.checkpoint):
            return
        self._write_history(self.run.path / "history.csv")
        for logger in trainer.loggers:
            figures = {f"{self.stage}/{name}": v for name, v in self.history[-1].items() if isinstance(v, float)}
            logger.log_metrics(figures, self.done)
        if (began := time.monotonic()) >= self.checkpoint_due or self.done == self.loop.steps:
            self._save(self.checkpoint, trainer)
            wait = WORK_PER_CHECKPOINT * (time.monotonic() - began - QUICK_SECONDS)
            self.checkpoint_due = began + min(wait, LONGEST_WAIT)

    def _write_history(self, path: Path) -> None:
        """Windows cannot replace a file that is open in Excel. The next record writes all rows again."""
        try:
            write_table(pd.DataFrame(self.history), path)
        except PermissionError:
            if not self.history_is_held:
                say(f"{path} cannot be updated while another program has it open. Training goes on.")
            self.history_is_held = True

    def _save(self, checkpoint: Path, trainer: pl.Trainer) -> None:
        state = {
            "done": self.done,
            "steps": self.loop.steps,
            "history": self.history,
            "weights": self.loop.state_dict(),
            "optimizer": trainer.optimizers[0].state_dict(),
            "loss_scale": trainer.precision_plugin.state_dict(),  # Empty, except in fp16
        }
        # Through memory, so that a full disk is a plain OSError.
        torch.save(state, content := io.BytesIO())
        with atomically(checkpoint) as draft:
            draft.write_bytes(content.getbuffer())

    def _restore(self, checkpoint: Path) -> None:
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            self.loop.load_state_dict(state["weights"])
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(
                f"{checkpoint} is damaged or of another network: delete it to start this stage again"
            ) from error
        self.loop.steps = state["steps"]
        self.done, self.history[:], self.restored = state["done"], state["history"], state

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            raise Diverged(
                f"{self.stage} diverged by step {self.done}: the loss or a weight is not finite. "
                "The last good checkpoint is kept. Try a lower --learning-rate"
            )
