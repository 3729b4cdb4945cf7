"""Whole commands, on few, many and large images, and how time and memory grow with their number."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness import photos, show

INPUTS = {"100 small": (100, (64, 64)), "20,000 small": (20_000, (64, 64)), "500 of 6 MP": (500, (3000, 2000))}
COMMANDS = {
    "check": "check labels.csv",
    "check, warm cache": "check labels.csv",
    "pretrain, 20 steps": "pretrain labels.csv --steps 20 --out encoder",
    "probe": "probe encoder labels.csv",
    "finetune, 20 steps": "finetune labels.csv --steps 20 --out model",
    "evaluate": "evaluate model labels.csv",
    "predict": "predict model images",
    "embed": "embed model images",
    "explain, one image": "explain model images/0.jpg --out explained",
    "export": "export model --out model.onnx",
    "fit, first model": "fit labels.csv --init none --minutes 0.01 --out fitted",
    "audit": "audit fitted",
}


def measure(*arguments: str, folder: Path | None = None) -> tuple[float, float]:
    """Seconds, and peak gigabytes beyond mapped files, of a Python command."""
    environment = os.environ | ({"VIEWLEARN_CACHE": str(folder / "cache")} if folder else {})
    began, peak = time.perf_counter(), 0
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *arguments], cwd=folder, env=environment, **silent)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed")
    return time.perf_counter() - began, peak / 1e9


def command(text: str, table: Path) -> tuple[float, float]:
    return measure("-m", "viewlearn", *text.split(), folder=table.parent)


def main() -> None:
    started = {"viewlearn --help": ("-m", "viewlearn", "--help"), "import torch": ("-c", "import torch")}
    show("Start-up", {name: {"s": min(measure(*words)[0] for _ in range(3))} for name, words in started.items()})

    seconds = {}
    for name, shape in INPUTS.items():
        with photos(*shape) as table:
            seconds[name] = {label: command(text, table)[0] for label, text in COMMANDS.items()}
    show(
        "Seconds, from start to exit",
        {label: {name: row[label] for name, row in seconds.items()} for label in COMMANDS},
    )

    growth = {}
    for count in (20_000, 200_000):
        with photos(count, (32, 32)) as table:
            for text in (
                "check labels.csv",
                "finetune labels.csv --width 8 --epochs 1 --out model",
                "predict model images",
            ):
                time_taken, memory = command(text, table)
                growth[f"{text.split()[0]}, {count:,}"] = {"µs per image": 1e6 * time_taken / count, "GB": memory}
    show("Growth", dict(sorted(growth.items())))


if __name__ == "__main__":
    main()
