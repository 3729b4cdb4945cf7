"""Every verb on few, many and large images, and how time and memory grow with their number.

`fit` and `suggest` use the pretrained weights, which must be downloaded.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import photos, show

INPUTS = {"100 small": (100, (64, 64)), "20,000 small": (20_000, (64, 64)), "500 of 6 MP": (500, (3000, 2000))}
COMMANDS = {
    "check": "check labels.csv",
    "check, warm cache": "check labels.csv",
    "views, 20 steps": "views labels.csv --steps 20 --out views",
    "pretrain, 20 steps": "pretrain labels.csv --steps 20 --out encoder",
    "probe": "probe encoder labels.csv --out probed",
    "finetune, 20 steps": "finetune labels.csv --steps 20 --out model",
    "evaluate": "evaluate model labels.csv",
    "compare": "compare model probed",
    "predict": "predict model images",
    "embed": "embed model images",
    "export": "export model --out model.onnx",
    "fit, one second": "fit labels.csv --minutes 0.016 --out fitted",
    "audit": "audit fitted",
    "suggest": "suggest fitted unlabeled --count 20",
    "explain, one image": "explain fitted images/0.jpg --out explained",
}


class Cost(NamedTuple):
    seconds: float
    importing: float  # Of those seconds. A Python program spends them only once.
    gigabytes: float  # At the peak, beyond mapped files


def measure(*arguments: str, folder: Path | None = None) -> Cost:
    environment = os.environ | ({"VIEWLEARN_CACHE": str(folder / "cache")} if folder else {})
    began, peak, words = time.perf_counter(), 0, [sys.executable, "-X", "importtime", *arguments]
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
        seconds, _, text = time.perf_counter() - began, log.seek(0), log.read()
    if process.returncode:
        said = re.sub(r"import time:.*\n", "", text)
        raise RuntimeError(f"{' '.join(arguments)} failed: {said}")
    return Cost(seconds, sum(map(int, re.findall(r"^import time: +(\d+)", text, re.M))) / 1e6, peak / 1e9)


def command(text: str, table: Path) -> Cost:
    return measure("-m", "viewlearn", *text.split(), folder=table.parent)


def main() -> None:
    started = {"viewlearn --help": ("-m", "viewlearn", "--help"), "import torch": ("-c", "import torch")}
    show("Start-up", {name: {"s": min(measure(*words).seconds for _ in range(3))} for name, words in started.items()})

    rows: dict[str, dict[str, float]] = {label: {} for label in COMMANDS}
    for name, (count, size) in INPUTS.items():
        with photos(count, size) as table, photos(count, size, seed=1) as others:
            table.with_name("unlabeled").symlink_to(others.with_name("images"))
            for label, text in COMMANDS.items():
                cost = command(text, table)
                rows[label] |= {name: cost.seconds, f"{name}, imported": cost.seconds - cost.importing}
    show("Seconds from start to exit, and those that are left in a program that has imported the verb", rows, digits=1)

    growth = {}
    for count in (20_000, 200_000):
        with photos(count, (32, 32)) as table:
            for text in (
                "check labels.csv",
                "finetune labels.csv --width 8 --epochs 1 --out model",
                "predict model images",
            ):
                time_taken, _, memory = command(text, table)
                growth[f"{text.split()[0]}, {count:,}"] = {"µs per image": 1e6 * time_taken / count, "GB": memory}
    show("Growth", dict(sorted(growth.items())))


if __name__ == "__main__":
    main()
