"""Starts a process for each device. Unlike Lightning's launcher, this reruns no user's script."""

import ctypes
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from viewlearn.errors import TrainingError

_SET_PARENT_DEATH_SIGNAL = 1


def resume_in_processes(run: Path, count: int) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
    follow = None
    if sys.platform == "linux":  # Only the kernel can tell the workers of a SIGKILL.
        follow = partial(ctypes.CDLL(None).prctl, _SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM))
    command = [*torchrun, "-m", "viewlearn", "resume", str(run)]
    with subprocess.Popen(command, preexec_fn=follow) as workers, _relaying(workers):
        workers.wait()
    if workers.returncode:
        raise TrainingError(f"a training process failed; `viewlearn resume {run}` goes on")


@contextmanager
def _relaying(workers: subprocess.Popen[bytes]) -> Iterator[None]:
    """Pass SIGTERM on, and wait for the workers to stop. Only the main thread gets signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: workers.terminate())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
