"""Twenty kills at random moments, across the training verbs."""

import hashlib
import random
import subprocess
import sys
import time

import pytest
import torch

from viewlearn.cli import main

RUNS = [
    "views --steps 80 --critic-steps 20",
    "pretrain --epochs 40",
    "pretrain --epochs 20 --views infomin --moco",
    "finetune --epochs 30 --head hca --regularizer ranksim --fds",
]


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "viewlearn", *map(str, arguments)], stderr=subprocess.DEVNULL)


def wait_for(path, process):
    while process.poll() is None and not path.exists():
        time.sleep(0.005)


def digests(run):
    files = [run / "history.csv", *(run / "model").iterdir()]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("command", RUNS)
def test_five_killed_runs_resume_to_the_unbroken_runs_weights(command, table, tmp_path):
    arguments = [
        command.split()[0],
        table,
        *command.split()[1:],
        "--width",
        4,
        "--image-size",
        16,
        "--batch-size",
        32,
        "--out",
    ]
    wait_for(tmp_path / "unbroken" / "config.yaml", unbroken := start(*arguments, tmp_path / "unbroken"))
    began = time.monotonic()
    wait_for(tmp_path / "unbroken" / "metrics.json", unbroken)
    length = time.monotonic() - began
    assert unbroken.wait() == 0
    moments = random.Random(command)
    for number in range(5):
        run = tmp_path / f"killed-{number}"
        wait_for(run / "config.yaml", process := start(*arguments, run))
        time.sleep(moments.uniform(0, 0.9 * length))
        process.kill()
        assert process.wait() != 0
        for checkpoint in run.glob("checkpoints/[!.]*.pt"):
            assert torch.load(checkpoint, weights_only=True)["done"] > 0
        assert main(["resume", str(run)]) == 0
        assert digests(run) == digests(tmp_path / "unbroken")
