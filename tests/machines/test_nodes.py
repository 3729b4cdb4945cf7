"""Two torchrun nodes, both on this machine's loopback address."""

import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import viewlearn
from viewlearn.data import Preprocessing, read_images

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]


def on_two_nodes(*arguments):
    """Each node's exit status."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    nodes = [
        subprocess.Popen([*TORCHRUN, f"--master-port={port}", f"--node-rank={node}", "-m", "viewlearn", *arguments])
        for node in range(2)
    ]
    try:
        return [node.wait(timeout=300) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    """Three batches, of which the last is short, so that the nodes' shares differ."""
    folder = tmp_path_factory.mktemp("many")
    for copy in "abc":
        shutil.copytree(table.parent / "images", folder / copy)
    return folder


def test_shards_take_the_batches_in_turn_and_may_be_empty(discs):
    def names(shard):
        batches = read_images(discs[0][:5], Preprocessing((8, 8)), batch=2, shard=shard, shards=4)
        return [batch.names for batch in batches]

    assert list(map(names, range(4))) == [[["0", "1"]], [["2", "3"]], [["4"]], []]


@pytest.mark.slow
def test_two_nodes_train(table, tmp_path):
    options = ["--moco", "--epochs=2", "--width=4", "--image-size=16", "--batch-size=32"]
    assert on_two_nodes("pretrain", table, *options, "--out", tmp_path) == [0, 0]
    assert pd.read_csv(tmp_path / "history.csv")["step"].tolist() == [4, 8]
    assert len(viewlearn.load(tmp_path).seen) == 120


@pytest.mark.slow
def test_two_nodes_predict_one_row_for_each_image_in_order(tuned, folder, tmp_path):
    (damaged := shutil.copytree(folder, tmp_path / "images") / "b" / "100.png").write_bytes(b"")  # The second node's
    assert on_two_nodes("predict", tuned.path, damaged.parents[1], "--out", tmp_path / "two.csv")[0] == 1
    viewlearn.predict(tuned.path, damaged.parents[1], out=tmp_path / "one.csv")
    one, two = (pd.read_csv(tmp_path / name) for name in ("one.csv", "two.csv"))
    assert len(two) == 600 and two["prediction"].isna().sum() == 1
    pd.testing.assert_frame_equal(two, one, atol=0.01)


@pytest.mark.slow
def test_two_nodes_embed_one_row_for_each_image_in_order(tuned, folder, tmp_path):
    assert on_two_nodes("embed", tuned.path, folder, "--out", tmp_path / "two.npz") == [0, 0]
    found = np.load(tmp_path / "two.npz")
    assert found["paths"].tolist() == [f"{copy}/{number:03}.png" for copy in "abc" for number in range(200)]
    np.testing.assert_allclose(found["features"], tuned.model.embed(folder), atol=1e-4)


@pytest.mark.slow
def test_fit_runs_every_learner_on_two_devices(table, tmp_path):
    scratch, chain = "Our encoder, from scratch", "Our encoder, pretrained on views"
    plan = {f"{scratch}: folds": 2, f"{scratch}: size": 0, f"{scratch}: steps": 12, "Pretraining: steps": 3}
    plan |= {f"{chain}: folds": 1, f"{chain}: size": 1, f"{chain}: steps": 3}
    plan |= {"Learning color views: steps, as cut at step 1": 3}
    result = viewlearn.fit(table, init="none", image_size=16, devices=2, plan=plan, out=tmp_path)
    assert {scratch, chain} <= result.metrics["comparison"].keys()
    assert len(result.model.predict(table)) == 200
