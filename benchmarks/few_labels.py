"""`fit`'s accuracy on public data: python -m benchmarks.few_labels DATA [ROW ...] [--draws 0 1 2]

DATA holds ages/, knees/ and steering/, prepared as docs/results.md says. Every run is the command itself, in a new
process and with an empty cache, so its time includes imports, decoding and the report. Weights must be downloaded.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

TEST_FACES = 2000


@dataclass(frozen=True)
class Row:
    data: str
    minutes: float
    labels: int | None = None  # Drawn at random, with the other images unlabeled. Without, the table as it is
    metric: str | None = None
    table: str = "labels.csv"
    unlabeled: bool = True
    small: bool = False


ROWS = {
    "faces-50": Row("ages", 5, 50, "mae"),
    "faces-250": Row("ages", 5, 250, "mae"),
    "faces-2000": Row("ages", 5, 2000, "mae"),
    "faces-250-quick": Row("ages", 0.5, 250, "mae"),
    "faces-1k": Row("ages", 10, table="labels-1k.csv"),
    "knees-600": Row("knees", 3, 600),
    "knees-all": Row("knees", 15),
    "steering": Row("steering", 5),
    "faces-100": Row("ages", 5, 100, "mae"),
    "faces-100-alone": Row("ages", 5, 100, "mae", unlabeled=False),
    "knees-300": Row("knees", 8, 300),
    "knees-300-alone": Row("knees", 8, 300, unlabeled=False),
    "steering-300": Row("steering", 1.5, 300, "rmse"),
    "steering-300-alone": Row("steering", 1.5, 300, "rmse", unlabeled=False),
    "faces-250-small": Row("ages", 10, 250, "mae", small=True),
}


def tables(root: Path, row: Row, draw: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table for `fit`, in which unlabeled images have a blank label, and the test images."""
    everything, table = (pd.read_csv(root / row.data / name, dtype=str) for name in ("labels.csv", row.table))
    target, random = table.columns[1], np.random.default_rng(draw)
    if row.labels is None:
        others = everything[(everything["split"] == "train") & ~everything["path"].isin(table["path"])]
        return pd.concat([table, others.assign(**{target: ""})]), table[table["split"] == "test"]
    if "patient" in table:
        test, table = table[table["split"] == "test"], table[table["split"] != "test"]
        places = {patient: place for place, patient in enumerate(random.permutation(table["patient"].unique()))}
        table = table.iloc[np.argsort(table["patient"].map(places).to_numpy(), kind="stable")]
    elif row.data == "steering":
        test, table = table[table["split"] == "test"], table[table["split"] != "test"]
        table = table.iloc[random.permutation(len(table))]
    else:
        table = table.iloc[random.permutation(len(table))]
        test, table = table[:TEST_FACES], table[TEST_FACES:]
    parts = [table[: row.labels], table[row.labels :].assign(**{target: ""})]
    return pd.concat(parts[: 1 + row.unlabeled]).drop(columns="split"), test


def measure(root: Path, row: Row, draw: int, folder: Path) -> dict[str, float]:
    import viewlearn

    folder.mkdir(parents=True)
    table, test = tables(root, row, draw)
    table.to_csv(folder / "labels.csv", index=False)
    command = ["fit", folder / "labels.csv", "--images", root / row.data, "--minutes", row.minutes, "--seed", draw]
    command += ["--out", folder / "run", *(["--metric", row.metric] if row.metric else []), *["--small"] * row.small]
    with tempfile.TemporaryDirectory() as cache, (folder / "log.txt").open("w") as log:
        began, environment = time.monotonic(), os.environ | {"VIEWLEARN_CACHE": cache}
        command = [sys.executable, "-m", "viewlearn", *map(str, command)]
        subprocess.run(command, env=environment, check=True, stdout=log, stderr=log)
    seconds = time.monotonic() - began
    model, began = viewlearn.load(folder / "run"), time.monotonic()
    found = model.predict([root / row.data / path for path in test["path"]], probabilities=True)
    times = {"seconds": seconds, "predictions a second": len(test) / (time.monotonic() - began)}
    found.assign(label=test.iloc[:, 1].to_numpy()).to_csv(folder / "test.csv", index=False)
    return times | metrics(root, row, found, test.iloc[:, 1].to_numpy(float), folder / "run")


def metrics(root: Path, row: Row, found: pd.DataFrame, labels: np.ndarray, run: Path) -> dict[str, float]:
    from sklearn.metrics import cohen_kappa_score

    predictions, lower, upper = (found[name].to_numpy(float) for name in ("prediction", "lower", "upper"))
    errors, covered = np.abs(predictions - labels), (lower <= labels) & (labels <= upper)
    held_out = pd.read_csv(run / "out-of-fold.csv").dropna()
    scores = {
        "MAE": errors.mean(),
        "RMSE": np.sqrt(np.square(errors).mean()),
        "out-of-fold MAE": (residuals := (held_out["label"] - held_out["prediction"]).abs()).mean(),
        "coverage": covered.mean(),
        "width": (upper - lower).mean(),
        "width from plain residuals": 2 * residuals.quantile(0.9, interpolation="higher"),
    }
    if row.data == "ages":
        counts = pd.read_csv(root / "ages" / "labels.csv").query("split == 'train'")["age"].value_counts()
        rare = counts.reindex(labels, fill_value=0).to_numpy() < 20
        scores |= {"rare MAE": errors[rare].mean(), "coverage from 70": covered[labels >= 70].mean()}
    if row.data == "knees":
        chance = found[["p(2)", "p(3)", "p(4)"]].to_numpy(float).sum(1)
        tenths = np.minimum(10 * chance, 9).astype(int)
        scores["kappa"] = cohen_kappa_score(labels, predictions, labels=range(5), weights="quadratic")
        scores["calibration gap"] = np.abs(np.bincount(tenths, chance - (labels >= 2))).sum() / len(labels)
    return {name: round(float(value), 4) for name, value in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs", "few-labels"))
    options = parser.parse_args()
    for name in options.rows:
        results = []
        for draw in options.draws if ROWS[name].labels else options.draws[:1]:
            if not (saved := options.out / f"{name}-{draw}" / "scores.json").exists():
                saved.write_text(json.dumps(measure(options.data.absolute(), ROWS[name], draw, saved.parent)))
            results.append(json.loads(saved.read_text()))
        print(f"\n{name}, draws {options.draws[: len(results)]}", flush=True)
        print(pd.DataFrame(results).T.assign(mean=lambda table: table.mean(axis=1)).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
