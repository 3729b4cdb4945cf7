"""Runs a loop under Lightning, set up for the hardware, from wherever its checkpoint stands."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from viewlearn import hardware
from viewlearn.console import progress_bar
from viewlearn.errors import InputError, TrainingError
from viewlearn.runs import Run
from viewlearn.training.checkpoint import CheckpointCallback, History
from viewlearn.training.compiling import compiled
from viewlearn.training.loop import Loop

PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}


def train(loop: Loop, stage: str, run: Run | None = None, history: History | None = None) -> History:
    """Train to the loop's last step. Returns `history` with a row added for each epoch."""
    hardware.reuse_memory()
    history, most = list(history or []), loop.steps  # A checkpoint may hold a shorter length, which can grow again.
    with progress_bar() as bar, _contained():
        callback = CheckpointCallback(loop.train(), stage, run, history, bar)
        if callback.done < loop.steps:
            images = (loop.steps - callback.done) * loop.sampler.batch_size // hardware.world_size()
            with loop.sampler.store.uploaded(images), compiled(loop):
                _trainer(loop, callback, run).fit(loop, range(callback.done, max(most, loop.steps)))
    loop.to(hardware.device()).eval()
    return history


def _trainer(loop: Loop, callback: CheckpointCallback, run: Run | None) -> pl.Trainer:
    several = hardware.world_size() > 1
    return pl.Trainer(
        accelerator=hardware.device().type,
        devices=hardware.local_size(),
        num_nodes=hardware.world_size() // hardware.local_size(),
        strategy=DDPStrategy() if several else "auto",
        # Named outright: Lightning would take a SLURM or MPI job for a cluster that it should join.
        plugins=TorchElasticEnvironment() if several else LightningEnvironment(),
        precision=PRECISIONS[hardware.training_dtype()],  # type: ignore[arg-type]
        max_epochs=1,
        callbacks=callback,
        logger=(run.loggers + ([_logger(run)] if loop.settings.tensorboard else []) if run else []) or False,
        benchmark=True,
        use_distributed_sampler=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _logger(run: Run) -> TensorBoardLogger:
    try:
        return TensorBoardLogger(run.path, name="tensorboard", version="")
    except ModuleNotFoundError as error:
        raise InputError("--tensorboard needs the package: pip install tensorboard") from error


@contextmanager
def _contained() -> Iterator[None]:
    """Keeps Lightning quiet, and turns its exits into errors: on SIGTERM it would leave with status 0."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    interrupt, benchmark = signal.getsignal(signal.SIGINT), torch.backends.cudnn.benchmark
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SystemExit as exit:
        if isinstance(exit.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise TrainingError("stopped by a signal; `viewlearn resume RUN` goes on") from None
    finally:
        torch.backends.cudnn.benchmark = (
            benchmark  # Left on, it would time kernels for every odd batch of a prediction.
        )
        if interrupt is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt)  # After one Ctrl-C, Lightning ignores all others.
