"""What operating systems, and their users, do to a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import viewlearn
from viewlearn import hardware
from viewlearn.training.checkpoint import CheckpointCallback


def test_a_history_that_is_open_in_excel_does_not_end_training(table, tiny, tmp_path, monkeypatch, capsys):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def as_on_windows(draft, path):
        if path.name == "history.csv" and refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    viewlearn.pretrain(table, epochs=3, out=tmp_path, **tiny)
    assert pd.read_csv(tmp_path / "history.csv")["epoch"].tolist() == [1, 2, 3]
    assert capsys.readouterr().err.count("cannot be updated") == 1


def test_windows_refuses_several_devices_before_it_writes(table, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "sys", Mock(platform="win32"))
    with pytest.raises(viewlearn.InputError, match="--devices cannot work on Windows"):
        viewlearn.pretrain(table, devices=2, out=tmp_path, **tiny)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("data", ["run/.data", "data", "../stays"])
def test_a_moved_run_resumes(data, table, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(table.parent, (tmp_path / "old" / data).resolve())
    save = CheckpointCallback._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise viewlearn.TrainingError

    with monkeypatch.context() as patch, pytest.raises(viewlearn.TrainingError):
        patch.setattr(CheckpointCallback, "_save", save_and_stop)
        viewlearn.pretrain(folder / table.name, epochs=2, out=tmp_path / "old" / "run", **tiny)
    (tmp_path / "deeper").mkdir()
    run = (tmp_path / "old").rename(tmp_path / "deeper" / "new") / "run"
    viewlearn.resume(run)
    assert pd.read_csv(run / "history.csv")["epoch"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "given, spins", [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "None")]
)
def test_spinning_is_limited_before_torch_loads_unless_the_user_has_chosen(given, spins):
    script = "import os, sys, viewlearn; print(os.environ.get('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    others = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    assert subprocess.check_output([sys.executable, "-c", script], env=others | given, text=True) == f"{spins} False\n"
