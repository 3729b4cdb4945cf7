import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import viewlearn
from viewlearn import hardware

SCRIPT = Path(__file__).with_name("gradients.py")


def test_two_processes_give_the_gradient_of_one_at_twice_the_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "training_dtype", hardware.training_dtype)  # The script replaces it.
    runpy.run_path(SCRIPT)["main"](tmp_path / "one.pt")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*torchrun, SCRIPT, tmp_path / "two.pt"], check=True)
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
