"""`signals.py FOLDER pretrain ...` runs the command once for each signal, and sends that at the first checkpoint.

The runs are forks of this process, so that they share one round of imports.
"""

import gc
import os
import runpy
import signal
import sys
import time
from importlib import import_module
from pathlib import Path


def become_the_command(arguments, run):
    """Ends the process, as `python -m viewlearn` does."""
    with run.with_suffix(".stderr").open("w") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    # A shell starts its background jobs deaf to Ctrl-C, and their children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[1:] = [*arguments, f"--out={run}"]
    runpy.run_module("viewlearn", run_name="__main__")


def status_after(sent, child, run):
    while not (run / "checkpoints" / "pretrain.pt").exists():
        if os.waitpid(child, os.WNOHANG)[0]:
            sys.exit(f"The run ended without a checkpoint:\n{run.with_suffix('.stderr').read_text()}")
        time.sleep(0.01)
    os.kill(child, sent)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(folder, *arguments):
    gc.set_threshold(100_000)
    import_module("viewlearn.commands.pretrain")
    gc.freeze()
    for sent in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        run = Path(folder, sent.name)
        if not (child := os.fork()):
            become_the_command(arguments, run)
        run.with_suffix(".status").write_text(str(status_after(sent, child, run)))


if __name__ == "__main__":
    main(*sys.argv[1:])
