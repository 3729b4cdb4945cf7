"""Frozen networks in int8. timm's tiny test networks have the blocks of the default ones."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import viewlearn
from viewlearn import hardware
from viewlearn.data import load_dataset
from viewlearn.learners.precision import allow_int8, rounding_noise
from viewlearn.models.config import EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.models.int8 import measure_ranges
from viewlearn.models.int8_layers import Linear
from viewlearn.models.member import Member

KEPT = Path(__file__).with_name("format-3")
needs_vnni = pytest.mark.skipif(not hardware.has_int8(), reason="this machine does not compute in int8")


@pytest.fixture(scope="module")
def dataset(table):
    return load_dataset(table, size=(32, 32))


def network(architecture):
    """With random norms and layer scales, which int8 folds into its layers, and blocks that outweigh their inputs."""
    torch.manual_seed(0)
    encoder = build_encoder(EncoderConfig(architecture=architecture, image_size=(64, 64), grids=((1, 2),)))
    with torch.no_grad():
        for name, weights in encoder.named_parameters():
            if name.endswith("gamma"):
                weights.normal_(0, 10)
            elif "norm" in name:
                weights.add_(0.3 * torch.randn_like(weights))
    return Member(encoder.eval(), bfloat16=True)


@needs_vnni
@pytest.mark.parametrize("seed", range(5))
def test_a_linear_layer_is_close_to_float32_whatever_the_scales_of_its_channels(seed):
    torch.manual_seed(seed)
    linear, inputs = nn.Linear(48, 16), torch.randn(200, 48) * torch.randn(48).exp() + 5 * torch.randn(48)
    ranges, scale = torch.stack([inputs.amin(0), inputs.amax(0), inputs.mean(0)]), torch.randn(16)
    with torch.no_grad():
        rounded, exact = Linear(linear, ranges, scale=scale)(inputs), scale * linear(inputs)
    assert 0 < ((rounded - exact).std(0) / exact.std(0)).max() < 0.06
    assert ((rounded - exact).mean(0).abs() / exact.std(0)).max() < 0.01


@needs_vnni
@pytest.mark.parametrize("architecture", ["test_convnext", "test_vit2"])
def test_features_are_close_to_float32_in_any_batch_and_the_weights_are_left_alone(architecture, dataset):
    member = network(architecture)
    before = copy.deepcopy(member.encoder.state_dict())
    allow_int8(member, dataset)
    assert member.precision == torch.int8 and 0 < rounding_noise(member, dataset) < 0.15
    one, other = (member.features(dataset.pixels, np.array([0, *neighbors]))[0] for neighbors in ([1, 2], [3, 4]))
    np.testing.assert_array_equal(one, other)
    torch.testing.assert_close(member.encoder.state_dict(), before, atol=0, rtol=0)


@needs_vnni
def test_a_hidden_layer_with_outliers_stays_in_floating_point(dataset):
    member = network("test_vit2")
    assert measure_ranges(member.encoder).isfinite().all()
    mlp = member.encoder.tower.blocks[2].mlp
    mlp.fc1.bias.data[0], mlp.fc2.weight.data[:, 0] = 500, 0
    member.set_ranges(measure_ranges(member.encoder))
    assert member.ranges.isinf().sum() == mlp.fc2.in_features and rounding_noise(member, dataset) < 0.15


@needs_vnni
def test_images_that_differ_by_less_than_the_rounding_get_no_int8(dataset):
    member = network("test_convnext")
    allow_int8(member, replace(dataset, pixels=120 + dataset.pixels // 128))
    assert member.precision != torch.int8 and not member.config.int8


@pytest.mark.parametrize("has_int8", [pytest.param(True, marks=needs_vnni), False])
def test_a_saved_model_predicts_alike_on_any_cpu_and_can_be_pickled_afterwards(has_int8, monkeypatch):
    monkeypatch.setattr(hardware, "has_int8", lambda: has_int8)
    model, images = viewlearn.load(KEPT), np.load(KEPT / "images.npy")
    assert (model.members[0].precision == torch.int8) == has_int8
    found, exact = (one.predict(images)["prediction"] for one in (model, viewlearn.load(KEPT, exact=True)))
    assert (found - exact).abs().mean() < 0.1 * exact.std()
    assert pickle.loads(pickle.dumps(model)).predict(images)["prediction"].equals(found)
