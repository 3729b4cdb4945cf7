"""The ONNX file against `predict`, in a process that cannot import torch, by the code that the docs show."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewlearn

pytest.importorskip("onnxscript")
EXAMPLE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/export.md").read_text(), re.DOTALL)[1]


def test_several_targets_of_an_ensemble_agree_with_predict(table, tmp_path):
    labels = pd.read_csv(table).drop(columns="split")
    labels["grade"] = np.array(["small", "medium", "large"])[np.digitize(labels["size"], [4, 7])]
    labels["kind"] = np.where(labels["size"] > 5, "wide", "narrow")
    labels.to_csv(tmp_path / "labels.csv", index=False)
    options = {"target": ["size", "grade", "kind"], "levels": {"grade": "small,medium,large"}, "images": table.parent}
    run = viewlearn.fit(tmp_path / "labels.csv", init="none", minutes=0.01, out=tmp_path / "run", **options)
    assert sum(len(member.readouts) for member in run.model.members) > 3
    viewlearn.export(run.path, out=tmp_path / "model.onnx")
    (tmp_path / "new-photos").symlink_to(table.parent / "images")

    script = f"import sys; sys.modules['torch'] = None\n{EXAMPLE}\n"
    script += "np.savez('found', prediction, lower, upper, probabilities); print(json.dumps(targets))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    targets, (*columns, probabilities) = json.loads(done.stdout), np.load(tmp_path / "found.npz").values()
    expected = run.model.predict(tmp_path / "new-photos", probabilities=True)
    for place, target in enumerate(targets):
        for suffix, found in zip(("", "_lower", "_upper"), columns, strict=True):
            wanted, found = expected[target["name"] + suffix], found[:, place]
            if suffix and not target["ordered"]:
                assert np.isnan(found).all() and wanted.isna().all()
            elif target["levels"]:
                assert np.mean(np.array(target["levels"])[found.astype(int)] == wanted) >= 0.99
            else:  # A bound on the edge of a bin may fall on its other side.
                assert np.mean(np.abs(found - wanted) < 2e-3) >= 0.98
        own = expected.filter(like=f"{target['name']}_p(")
        np.testing.assert_allclose(probabilities[:, slice(*target["columns"])], own, atol=1e-3)
