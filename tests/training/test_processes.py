import runpy
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import viewlearn
from viewlearn import hardware

SCRIPT = Path(__file__).with_name("gradients.py")


def test_two_processes_give_the_gradient_of_one_at_twice_the_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "training_dtype", hardware.training_dtype)  # The script replaces it.
    runpy.run_path(str(SCRIPT))["main"](tmp_path / "one.pt")
    subprocess.run([sys.executable, SCRIPT, tmp_path / "two.pt"], check=True)
    for one, two in zip(torch.load(tmp_path / "one.pt"), torch.load(tmp_path / "two.pt"), strict=True):
        one, two = (torch.cat([gradient.flatten() for gradient in found.values()]) for found in (one, two))
        assert (one - two).norm() < 1e-3 * one.norm()


@pytest.mark.parametrize(
    "verb, options",
    [
        ("finetune", {"head": "hca", "regularizer": "ranksim", "fds": True}),
        pytest.param("learn_views", {"critic_steps": 2}, marks=pytest.mark.slow),
        pytest.param("pretrain", {"moco": True}, marks=pytest.mark.slow),
    ],
)
def test_a_verb_runs_on_two_devices(verb, options, table, tiny, tmp_path):
    result = getattr(viewlearn, verb)(table, devices=2, epochs=5, out=tmp_path, **tiny, **options)
    assert len(result.model.seen) == 120
    if verb == "finetune":
        assert result.metrics["test"]["all"]["count"] == 40


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["pretrain", "finetune", "learn_views"])
def test_a_compiled_step_trains(verb, table, tiny, tmp_path):
    options = {"critic_steps": 0} if verb == "learn_views" else {}
    getattr(viewlearn, verb)(table, compile=True, epochs=6, out=tmp_path, **tiny, **options)
    losses = [row["loss"] for row in torch.load(next(tmp_path.glob("checkpoints/*.pt")))["history"]]
    assert losses[-1] < losses[0]


def is_alive(process):
    """An orphan that has ended may wait for seconds to be reaped."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="needs the parent-death signal")
def test_a_running_folder_is_refused_and_workers_follow_a_killed_command(table, tmp_path):
    options = ["--devices=2", "--steps=1000000", "--width=4", "--image-size=16", f"--out={tmp_path}"]
    with psutil.Popen([sys.executable, "-m", "viewlearn", "pretrain", table, *options]) as command:
        try:
            while not (tmp_path / "history.csv").exists() and command.poll() is None:
                time.sleep(0.1)
            workers = command.children(recursive=True)
            with pytest.raises(viewlearn.InputError, match="another command is running"):
                viewlearn.resume(tmp_path)
        finally:
            command.kill()
    assert len(workers) >= 3
    deadline = time.monotonic() + 45
    while (alive := list(filter(is_alive, workers))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for worker in alive:
        worker.kill()
    assert not alive
