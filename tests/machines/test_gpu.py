"""Every verb on a pretended GPU. It finds tensors on the wrong device, and says nothing of kernels or speed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import viewlearn
from viewlearn import hardware
from viewlearn.learners.budget import Budget
from viewlearn.training import batches, contrastive, supervised
from viewlearn.training.checkpoint import CheckpointCallback

# By the end of each choice's name. Every learner runs, for as little as it can.
CHOICES = {"frozen: images": 160, "shared views: images": 400, "choosing views: images": 40, "folds": 1}
CHOICES |= {"on views: size": 1, "size": 0, "steps": 2}


@pytest.fixture
def briefly(monkeypatch):
    def decide(budget, name, choose):
        choose()  # The timing runs on the GPU too.
        return next(count for end, count in CHOICES.items() if name.endswith(end))

    monkeypatch.setattr(Budget, "decide", decide)
    monkeypatch.setattr(Budget, "revise", lambda budget, name, planned, choose: min(planned, 2))
    monkeypatch.setattr(supervised, "FEWEST_HEAD_STEPS", 2)


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.cat([there, torch.ones(2)]),
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.ones(2)[there.long()],
        lambda there: there[:1].detach().numpy(),
        lambda there: np.asarray(there),
        lambda there: ThreadPoolExecutor(1).submit(lambda: there.numpy()).result(),
    ],
)
def test_the_pretense_refuses_what_a_gpu_does(gpu, fault):
    there = torch.ones(2).to(hardware.device())
    fault(there.cpu())
    with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        fault(there)


def test_a_planted_fault_in_the_thread_that_fetches_batches_is_caught(gpu, table, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "to_device", torch.from_numpy)
    with pytest.raises(RuntimeError, match="same device"):
        viewlearn.pretrain(table, steps=2, out=tmp_path, **tiny)


def test_fit_runs_every_learner_and_its_model_predicts_as_on_the_cpu(gpu, briefly, table, tmp_path):
    result = viewlearn.fit(table, init="none", image_size=16, out=tmp_path / "run")
    learners = " ".join(result.metrics["comparison"])
    assert all(kind in learners for kind in ("frozen", "shared views", "from scratch", "pretrained on views"))
    viewlearn.predict(result.path, table, probabilities=True, out=tmp_path / "p.csv")
    viewlearn.embed(result.path, table, out=tmp_path / "f.npz")
    viewlearn.evaluate(result.path, table, out=tmp_path / "evaluation")
    viewlearn.export(result.path, format="safetensors", out=tmp_path / "w.safetensors")
    viewlearn.audit(result.path, count=2, out=tmp_path / "audit.csv")
    viewlearn.explain(result.path, table.parent / "images" / "000.png", cells=3, out=tmp_path / "explained")
    viewlearn.compare(result.path, shutil.copytree(result.path, tmp_path / "copy"), out=tmp_path / "compared.html")
    (more := tmp_path / "more").mkdir()
    for number, picture in enumerate(np.random.default_rng(0).integers(256, size=(8, 24, 24, 3), dtype="u1")):
        Image.fromarray(picture).save(more / f"{number}.png")
    viewlearn.suggest(result.path, more, count=2, out=tmp_path / "next.csv")
    assert gpu.waits
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, "has_gpu", lambda: False)
        expected = viewlearn.load(result.path).predict(table)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], expected["prediction"], atol=0.01)


def test_a_small_network_is_taught_and_tuned(gpu, briefly, narrow_resnets, write_data, discs, tmp_path, monkeypatch):
    monkeypatch.setattr("viewlearn.learners.distilled.FEWEST_IMAGES", 20)
    monkeypatch.setattr("viewlearn.learners.frozen.Frozen.in_details", True)
    table = write_data(discs[0], np.where(np.arange(200) % 5 == 1, np.nan, discs[1]))
    result = viewlearn.fit(table, small=True, backbones="timm/resnet18.tv_in1k", image_size=32, out=tmp_path)
    assert "ResNet-18, taught the shared views, then tuned" in result.metrics["comparison"]
    assert len(result.model.predict(table)) == 200


def test_fit_runs_from_pretrained_weights(gpu, briefly, narrow_resnets, graded, tmp_path, monkeypatch):
    monkeypatch.setattr("viewlearn.learners.chain.Chain.fit", lambda *_: [])
    options = {"backbones": "timm/resnet18.tv_in1k", "levels": "small,medium,large", "image_size": 32}
    result = viewlearn.fit(graded, out=tmp_path, **options)
    assert "ResNet-18, tuned" in result.metrics["comparison"]
    assert len(result.model.predict(graded)) == 200


def test_the_stages_run_one_after_another(gpu, briefly, write_data, discs, tiny, tmp_path, capsys):
    table = write_data(discs[0], np.where(np.arange(200) % 5, discs[1], np.nan))
    gpu.random_state = 12345
    viewlearn.check(table)
    views = viewlearn.learn_views(table, steps=2, critic_steps=2, out=tmp_path / "views", **tiny)
    encoder = viewlearn.pretrain(table, views=views.path, moco=True, steps=2, out=tmp_path / "pretrain", **tiny)
    viewlearn.probe(encoder.path, table, out=tmp_path / "probe")
    options = {"init": encoder.path, "steps": 5, "batch_size": 32}
    teacher = viewlearn.finetune(table, head="hca", regularizer="ranksim", fds=True, out=tmp_path / "a", **options)
    viewlearn.finetune(table, teachers=[teacher.path], head="sord", regularizer="rnc", out=tmp_path / "b", **options)
    assert capsys.readouterr().err.count("Running on a pretended GPU. Training is in bfloat16.") == 1
    assert gpu.random_state == 12345


@pytest.mark.slow
@pytest.mark.parametrize("head", ["l1", "mse", "balanced-mse", "coral", "corn", "classes"])
def test_every_head_trains(gpu, briefly, head, graded, tiny, tmp_path):
    viewlearn.finetune(graded, levels="small,medium,large", head=head, lds=head == "l1", steps=2, out=tmp_path, **tiny)


@pytest.mark.slow
@pytest.mark.parametrize("views", ["simclr", "infomin", "patches", "lab", "clips"])
def test_every_kind_of_view_trains(gpu, views, table, moving, tiny, tmp_path):
    data = {"data": "moving-mnist", **moving} if views == "clips" else {"data": table}
    viewlearn.pretrain(**data, views=views, steps=2, out=tmp_path, **tiny)


@pytest.mark.slow
def test_a_study_and_the_demo_run(gpu, briefly, table, tiny, tmp_path):
    viewlearn.study("colors", table, only="lab", steps=2, out=tmp_path / "study", **tiny)
    viewlearn.demo(out=tmp_path / "demo")


@pytest.mark.parametrize("moco", [False, True])
def test_a_contrastive_step_never_waits_and_the_data_leaves_with_the_stage(
    gpu, moco, table, tiny, tmp_path, monkeypatch
):
    loop = contrastive.MoCo if moco else contrastive.Contrastive
    metrics, stores = loop.metrics, []

    def watched(self, step):
        gpu.waits.clear()
        found = metrics(self, step)
        assert not gpu.waits and self.sampler.store.resident.is_cuda
        stores.append(self.sampler.store)
        return found

    monkeypatch.setattr(loop, "metrics", watched)
    viewlearn.pretrain(table, moco=moco, steps=7, out=tmp_path, **tiny)
    assert len(stores) == 7 and stores[0].resident is None


def test_an_fp16_gpu_resumes_a_run_begun_in_another_precision(gpu, table, tiny, tmp_path, monkeypatch):
    save = CheckpointCallback._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise viewlearn.TrainingError

    with monkeypatch.context() as patch, pytest.raises(viewlearn.TrainingError):
        patch.setattr(CheckpointCallback, "_save", save_and_stop)
        viewlearn.pretrain(table, moco=True, steps=6, out=tmp_path, **tiny)
    monkeypatch.setattr(hardware, "training_dtype", cache(lambda: torch.float16))
    viewlearn.resume(tmp_path)
    assert torch.load(tmp_path / "checkpoints" / "pretrain.pt")["loss_scale"]["scale"] > 1


def test_exact_turns_tf32_off_and_gives_the_callers_settings_back(gpu):
    operations = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    before = [operation.fp32_precision for operation in operations]
    try:
        for operation, precision in zip(operations, ("ieee", "tf32"), strict=True):  # `allow_tf32` now raises.
            operation.fp32_precision = precision
        with hardware.exact():
            assert [operation.fp32_precision for operation in operations] == ["ieee", "ieee"]
        assert [operation.fp32_precision for operation in operations] == ["ieee", "tf32"]
    finally:
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = precision


def test_a_gpu_without_kernels_is_named_and_left_alone(gpu, monkeypatch):
    fault = "CUDA error: no kernel image is available for execution on the device"
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(f"{fault}\nSearch for it")))
    assert hardware.device().type == "cpu" and not hardware.fits_on_gpu(1)
    assert hardware.device_name().endswith(f"cannot use the GPU: {fault})")


@pytest.mark.parametrize("headers", [False, True])
def test_compiling_needs_pythons_headers(gpu, headers, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "find_spec", Mock())
    monkeypatch.setattr(hardware, "shutil", Mock())
    monkeypatch.setattr(hardware, "sysconfig", Mock(get_path=lambda _: tmp_path))
    (tmp_path / ("Python.h" if headers else "other.h")).touch()
    assert hardware.compiling_pays(10**6) == headers
