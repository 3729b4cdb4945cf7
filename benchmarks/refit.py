"""Seconds from the start of `viewlearn fit` to its first model: python -m benchmarks.refit DATA

First with an empty cache, and then again after 100 more of the same faces have been labeled.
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


def seconds_to_first_model(data: Path, labels: int, folder: Path) -> float:
    tables(data, Row("ages", 0, labels), draw=0)[0].to_csv(table := folder / f"{labels}.csv", index=False)
    command = ["viewlearn", "fit", table, "--images", data / "ages", "--out", folder / str(labels)]
    began, environment = time.monotonic(), os.environ | {"VIEWLEARN_CACHE": str(folder / "cache")}
    with subprocess.Popen([sys.executable, "-m", *command], env=environment, stderr=subprocess.PIPE, text=True) as fit:
        next(line for line in fit.stderr if "frozen" in line)
        fit.kill()
    return time.monotonic() - began


def main(data: str) -> None:
    rows = {}
    for labels in (250, 2000):
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (
                seconds_to_first_model(Path(data).absolute(), n, Path(folder)) for n in (labels, labels + MORE)
            )
        rows[f"{labels:,} labels"] = {"cold": cold, f"{MORE} more": warm, "ratio": cold / warm}
    show("Seconds to the first model", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
