"""AutoGluon MultiModal's side of `automl`, which runs it in an environment of its own.

It gets `fit`'s first backbone, image size and precision, and otherwise its own defaults, and trains until it stops.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from autogluon.multimodal import MultiModalPredictor
from sklearn.metrics import cohen_kappa_score

from benchmarks.few_labels import ROWS, tables

OPTIONS = {
    "model.names": ["timm_image"],
    "model.timm_image.checkpoint_name": "convnext_tiny.fb_in22k",
    "model.timm_image.image_size": 128,
    "env.batch_size": 32,  # Its default of 128 leaves only a few steps on so few labels.
    "env.per_gpu_batch_size": 32,
    "env.num_workers": 0,
    "env.num_workers_inference": 0,
}


def main(data: str, name: str, precision: str, out: str) -> None:
    row = ROWS[name]
    train, test = (
        table.iloc[:, :2].set_axis(["image", "label"], axis=1).query("label != ''").astype({"label": float})
        for table in tables(Path(data), row, draw=0)
    )
    for table in (train, test):
        table["image"] = [str(Path(data, row.data, path).absolute()) for path in table["image"]]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        predictor = MultiModalPredictor("label", "regression", eval_metric="mae", path=f"{folder}/run")
        predictor.fit(train, hyperparameters=OPTIONS | {"env.precision": precision})
        seconds, predictions = time.monotonic() - began, predictor.predict(test[["image"]]).to_numpy()
    scores = {"seconds": seconds, "MAE": np.abs(predictions - test["label"]).mean()}
    if row.data == "knees":
        grades = predictions.round().clip(0, 4)
        scores["MAE"] = np.abs(grades - test["label"]).mean()
        scores["kappa"] = cohen_kappa_score(test["label"], grades, labels=range(5), weights="quadratic")
    Path(out).write_text(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
