"""The user's own weights, module, logger and data in memory."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.loggers import CSVLogger
from torch import nn

import viewlearn
from viewlearn import InputError
from viewlearn.cli import main
from viewlearn.training.loop import Loop


class Network(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 4, 4, 4), nn.Linear(64, width)

    def forward(self, images):
        return self.last(self.first(images).relu().view(len(images), -1))


def stop_once(monkeypatch, step):
    reseed = Loop.reseed

    def stopping(loop, reached):
        if reached == step:
            monkeypatch.setattr(Loop, "reseed", reseed)
            raise KeyboardInterrupt
        reseed(loop, reached)

    monkeypatch.setattr(Loop, "reseed", stopping)


def test_an_own_module_is_trained_as_a_copy_logged_resumed_and_needed_to_load(table, discs, tmp_path, monkeypatch):
    module, options = Network(), {"image_size": 16, "batch_size": 32, "steps": 8}
    before = module.last.weight.clone()
    first = viewlearn.pretrain(table, encoder=module, logger=CSVLogger(tmp_path), out=tmp_path / "a", **options)
    assert "pretrain/loss" in next(tmp_path.glob("lightning_logs/*/metrics.csv")).read_text()
    assert torch.equal(module.last.weight, before)
    assert not torch.equal(first.model.encoder.tower.network.last.weight, before)

    stop_once(monkeypatch, 6)
    with pytest.raises(KeyboardInterrupt):
        viewlearn.finetune(table, init=first.path, encoder=module, head="sord", out=tmp_path / "b", **options)
    with pytest.raises(InputError, match="pass the module again"):
        viewlearn.resume(tmp_path / "b")
    tuned = viewlearn.resume(tmp_path / "b", encoder=module)
    loaded = viewlearn.load(tuned.path, encoder=Network())
    pd.testing.assert_frame_equal(loaded.predict(discs[0][:5]), tuned.model.predict(discs[0][:5]))
    for encoder, message in ((None, "pass the module again"), (Network(width=9), "another encoder")):
        with pytest.raises(InputError, match=message):
            viewlearn.load(tuned.path, encoder=encoder)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"encoder": Network(), "image_size": 32}, "cannot take images"),
        ({"encoder": nn.Sequential(nn.Conv2d(3, 4, 1), nn.Flatten(2))}, "must return features"),
        ({"encoder": Network(), "image_size": 16, "devices": 2}, "torchrun"),
        ({"logger": "wandb"}, "Lightning logger"),
    ],
)
def test_objects_that_cannot_work_are_refused_before_a_run_begins(options, message, table, tmp_path):
    with pytest.raises(InputError, match=message):
        viewlearn.finetune(table, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_exported_weights_serve_as_a_start(table, tiny, tmp_path):
    first = viewlearn.pretrain(table, views="simclr", steps=1, out=tmp_path / "a", **tiny)
    file = viewlearn.export(first.path, format="safetensors", out=tmp_path / "weights.safetensors").path
    options = {"steps": 1, "learning_rate": 1e-9, "head": "sord", "seed": 1}
    second = viewlearn.finetune(table, init=file, encoder="small", out=tmp_path / "b", **tiny, **options)
    torch.testing.assert_close(second.model.encoder.tower[0].weight, first.model.encoder.tower[0].weight)


def test_a_data_set_in_memory_resumes_without_being_given_again(discs, tiny, tmp_path, monkeypatch):
    images = torch.from_numpy(np.stack(discs[0])).permute(0, 3, 1, 2) / 255
    forms = torch.utils.data.TensorDataset(images, torch.from_numpy(discs[1]))
    options = tiny | {"steps": 12, "head": "sord"}
    frame = pd.DataFrame({"image": discs[0], "label": discs[1]})
    unbroken = viewlearn.finetune(frame, out=tmp_path / "frame", **options)
    stop_once(monkeypatch, 9)
    with pytest.raises(KeyboardInterrupt):
        viewlearn.finetune(forms, out=tmp_path / "tensors", **options)
    resumed = viewlearn.resume(tmp_path / "tensors")
    written = pd.read_csv(viewlearn.predict(resumed.path, forms, out=tmp_path / "p.csv").path)
    np.testing.assert_allclose(written["prediction"], unbroken.model.predict(frame)["prediction"].astype(float))


def test_predict_finds_a_tables_images_in_another_folder(tuned, table, tmp_path):
    pd.read_csv(table)[:5].to_csv(moved := tmp_path / "moved.csv", index=False)
    assert main(["predict", str(tuned.path), str(moved), f"--images={table.parent}", f"--out={tmp_path}/p.csv"]) == 0
    expected = tuned.model.predict(table)["prediction"][:5].astype(float)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], expected, atol=1e-3)
