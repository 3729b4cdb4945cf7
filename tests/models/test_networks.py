"""timm's networks, files of weights and the hub."""

import socket
import time

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from viewlearn import InputError
from viewlearn.data import Preprocessing
from viewlearn.errors import NoWeights
from viewlearn.models.config import EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.models.saving import load, save
from viewlearn.models.towers import build_tower


@pytest.mark.parametrize(
    "architecture, expected",
    [("vit_small_patch14_dinov2", (98, 42)), ("test_vit", (96, 48)), ("resnet18", (96, 40)), ("small", (96, 40))],
)
def test_a_size_is_rounded_up_to_whole_patches(architecture, expected):
    assert Initialization(architecture, image_size=(96, 40)).size_for((64, 64)) == expected


@pytest.mark.parametrize(
    "architecture, fragile", [("vgg11_bn", False), ("inception_v3", False), ("resnet50_gn", True), ("test_vit", True)]
)
def test_batch_norm_is_found_in_the_network_and_not_in_its_name(architecture, fragile):
    assert Initialization(architecture, pretrained=True).fragile == fragile


def test_a_network_with_shared_tensors_is_saved_and_loaded(tmp_path):
    encoder = build_encoder(EncoderConfig(architecture="coat_lite_tiny", image_size=32)).eval()
    save(Model(Preprocessing((32, 32)), [Member(encoder)]), tmp_path)
    images = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(load(tmp_path).encoder(images), encoder(images))


@pytest.mark.parametrize("form", ["safetensors", "checkpoint"])
def test_a_file_gives_its_weights(form, tmp_path):
    network = timm.create_model("test_resnet").eval()
    if form == "safetensors":
        save_file(network.state_dict(), path := tmp_path / "weights.safetensors")
    else:
        torch.save({"epoch": 3, "state_dict": network.state_dict(prefix="module.")}, path := tmp_path / "last.pth")
    tower = build_tower(EncoderConfig(architecture="test_resnet", image_size=32), 3, path).eval()
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(tower(images), network.forward_head(network.forward_features(images), pre_logits=True))


def test_a_file_of_other_weights_or_of_code_is_refused(tmp_path):
    config, network = EncoderConfig(architecture="test_resnet", image_size=32), timm.create_model("test_resnet")
    torch.save(dict(list(network.state_dict().items())[:20]), path := tmp_path / "weights.pt")
    with pytest.raises(InputError, match=r"lacks \d+ of its"):
        build_tower(config, 3, path)
    with pytest.raises(InputError, match="--encoder"):
        Initialization.of(str(path))
    torch.save(network, path)
    with pytest.raises(InputError, match="weights alone"):
        build_tower(config, 3, path)


def test_without_a_network_the_hub_is_given_up_on_at_once(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It never listens, so connections are refused.
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        began = time.monotonic()
        for name in ("test_resnet.r160_in1k", "test_vit.r160_in1k"):
            with pytest.raises(NoWeights, match="does not answer"):
                build_tower(EncoderConfig(architecture=name, image_size=32), 3, True)
    assert time.monotonic() - began < 10
