"""Runs that are stopped, and runs that fail."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

import viewlearn
from viewlearn import InputError, TrainingError
from viewlearn.cli import main
from viewlearn.training.loop import Loop


@pytest.fixture
def stop_at(monkeypatch):
    """Has `act` happen once, when training reaches its nth step, counted over all stages."""

    def arm(steps, act):
        calls, reseed = iter(range(10**6)), Loop.reseed

        def counted(loop, step):
            if next(calls) == steps:
                act(loop)
            reseed(loop, step)

        monkeypatch.setattr(Loop, "reseed", counted)

    return arm


def interrupt(loop):
    raise KeyboardInterrupt


def weights(run):
    return (run / "model" / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "verb, options, step",
    [
        ("learn_views", {"epochs": 3, "critic_steps": 2, "flow": "nvp"}, 6),
        ("learn_views", {"epochs": 2, "critic_steps": 2}, 9),  # Among the fresh critics
        ("pretrain", {"epochs": 3}, 2),  # Before any checkpoint
        ("pretrain", {"epochs": 3, "views": "infomin", "moco": True}, 9),
        ("finetune", {"epochs": 20, "learning_rate": 0.03, "regularizer": "ranksim", "fds": True}, 50),
        ("finetune", {"epochs": 10, "head": "hca"}, 45),  # In the distillation
    ],
)
def test_a_resumed_run_is_the_unbroken_run(verb, options, step, table, tiny, tmp_path, stop_at):
    stage = getattr(viewlearn, verb)
    unbroken = stage(table, out=tmp_path / "unbroken", **tiny, **options)
    stop_at(step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        stage(table, out=tmp_path / "broken", **tiny, **options)
    assert not (tmp_path / "broken" / "metrics.json").exists()
    resumed = viewlearn.resume(tmp_path / "broken")
    assert weights(resumed.path) == weights(unbroken.path)
    assert resumed.metrics | {"seconds": 0} == unbroken.metrics | {"seconds": 0}
    assert (resumed.path / "history.csv").read_text() == (unbroken.path / "history.csv").read_text()


def test_changed_data_and_changed_settings_are_refused(table, tiny, tmp_path, stop_at):
    data = Path(shutil.copytree(table.parent, tmp_path / "data"))
    stop_at(5, interrupt)
    with pytest.raises(KeyboardInterrupt):
        viewlearn.pretrain(data / "labels.csv", epochs=3, out=tmp_path / "run", **tiny)
    with pytest.raises(InputError, match="not finished"):
        viewlearn.load(tmp_path / "run")
    with pytest.raises(InputError, match="other settings"):
        viewlearn.pretrain(data / "labels.csv", epochs=4, out=tmp_path / "run", **tiny)
    Image.new("RGB", (24, 24), "red").save(data / "images" / "000.png")
    with pytest.raises(InputError, match="data has changed"):
        viewlearn.resume(tmp_path / "run")


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(table, tiny, tmp_path, stop_at):
    stop_at(5, lambda loop: next(loop.parameters()).data.fill_(torch.nan))
    with pytest.raises(TrainingError, match="diverged"):
        viewlearn.pretrain(table, epochs=3, out=tmp_path, **tiny)
    checkpoint = torch.load(tmp_path / "checkpoints" / "pretrain.pt", weights_only=True)
    assert checkpoint["done"] == 4 and all(weight.isfinite().all() for weight in checkpoint["weights"].values())


def test_a_full_disk_is_one_line_and_leaves_no_half_file(table, tmp_path, stop_at, monkeypatch, capsys):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    fsync = os.fsync
    stop_at(5, lambda loop: monkeypatch.setattr(os, "fsync", no_space))
    assert main(["pretrain", str(table), "--width=4", "--batch-size=32", "--epochs=3", f"--out={tmp_path}"]) == 1
    assert "No space left" in capsys.readouterr().err and not list(tmp_path.rglob(".draft*"))
    monkeypatch.setattr(os, "fsync", fsync)
    assert main(["resume", str(tmp_path)]) == 0


@pytest.fixture(scope="module")
def signalled(table, tmp_path_factory):
    """A folder with a run, its stderr and its exit status for each signal."""
    folder = tmp_path_factory.mktemp("signalled")
    script = Path(__file__).with_name("signals.py")
    subprocess.run([sys.executable, script, folder, "pretrain", table, "--width=4", "--epochs=30"], check=True)
    return folder


@pytest.mark.parametrize("sent, status", [("SIGTERM", 1), ("SIGINT", 130), ("SIGKILL", -9)])
def test_a_signal_gives_a_non_zero_status_and_the_run_resumes(sent, status, signalled):
    run = signalled / sent
    assert "Traceback" not in run.with_suffix(".stderr").read_text()
    assert int(run.with_suffix(".status").read_text()) == status
    viewlearn.resume(run)
    assert pd.read_csv(run / "history.csv")["epoch"].tolist() == list(range(1, 31))
