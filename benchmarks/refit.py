"""Seconds from the start of `viewlearn fit` to its first model: python -m benchmarks.refit DATA

First with an empty cache, and then again after 100 more of the same images have been labeled.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.few_labels import Row, tables
from benchmarks.harness import show

MORE = 100
CASES = ("ages", 250), ("ages", 2000), ("knees", 600), ("knees", 2000)
# The command, with a line once it has imported what a Python program that fits again would already have.
PROGRAM = "import gc, sys; gc.set_threshold(100_000); import timm, viewlearn.cli, viewlearn.commands.fit; "
PROGRAM += "print('imported', file=sys.stderr); viewlearn.cli.command()"


def seconds_to_first_model(data: Path, name: str, labels: int, folder: Path) -> tuple[float, float]:
    """From the start, and from the end of the imports."""
    tables(data, Row(name, 0, labels), draw=0)[0].to_csv(table := folder / f"{labels}.csv", index=False)
    command = [sys.executable, "-c", PROGRAM, "fit", table, "--images", data / name, "--out", folder / str(labels)]
    began, environment = time.monotonic(), os.environ | {"VIEWLEARN_CACHE": str(folder / "cache")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as fit:
        imported, ended = (
            next(time.monotonic() for line in fit.stderr if word in line) for word in ("imported", "frozen")
        )
        fit.kill()
    return ended - began, ended - imported


def main(data: str) -> None:
    rows = {}
    for name, labels in CASES:
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (
                seconds_to_first_model(Path(data).absolute(), name, count, Path(folder))
                for count in (labels, labels + MORE)
            )
        rows[f"{name}, {labels:,} labels"] = {
            "cold": cold[0],
            f"{MORE} more": warm[0],
            "ratio": cold[0] / warm[0],
            "imports": warm[0] - warm[1],
            "ratio without them": cold[1] / warm[1],
        }
    show("Seconds to the first model", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
