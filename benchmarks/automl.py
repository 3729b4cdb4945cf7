"""AutoGluon MultiModal, then `fit` in a thirtieth and a tenth of its time: python -m benchmarks.automl DATA ROW PYTHON

ROW is one of `few_labels`. PYTHON is that of an environment with autogluon.multimodal, whose pinned dependencies differ
from ours. AutoGluon's time leaves out its imports, and `fit`'s does not.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.few_labels import ROWS, measure
from benchmarks.harness import show
from viewlearn import hardware
from viewlearn.training.trainer import PRECISIONS


def main(data: str, name: str, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = data, name, PRECISIONS[hardware.training_dtype()], f"{folder}/scores.json"
        subprocess.run([python, "-m", "benchmarks.autogluon_fit", *arguments], check=True)
        rows = {"AutoGluon": (theirs := json.loads(Path(folder, "scores.json").read_text()))}
        for times in (30, 10):
            row = replace(ROWS[name], minutes=theirs["seconds"] / 60 / times)
            ours = measure(Path(data).absolute(), row, 0, Path(folder, str(times)))
            sooner = {"times sooner": theirs["seconds"] / ours["seconds"]}
            rows[f"fit --minutes {row.minutes:.2f}"] = {score: ours[score] for score in theirs} | sooner
    show(f"{name}, draw 0", rows, digits=3)


if __name__ == "__main__":
    main(*sys.argv[1:])
