import math

import numpy as np
import pytest
import torch
from lightly.loss import NTXentLoss
from torch.nn import functional as F

from viewlearn.models.config import ColorConfig, EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.settings import PretrainSettings, ViewsSettings
from viewlearn.training.adversarial import Adversarial
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.contrastive import Contrastive, MoCo, nt_xent
from viewlearn.training.critic import Critic, info_nce
from viewlearn.views.augment import Augment
from viewlearn.views.pairs import TwoCrops

CROPS = TwoCrops(Augment((16, 16), crop_area=0.2))


@pytest.fixture
def sampler(discs):
    return BatchSampler(Store(np.stack(discs[0])), np.arange(200), 32, 0)


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    color = ColorConfig(space="rgb", flow="vp")
    return build_encoder(EncoderConfig(architecture="small", width=4, image_size=16, color=color))


def test_info_nce_against_the_obvious_version_and_its_bounds():
    first, second = torch.randn(2, 8, 5)
    scores = F.cosine_similarity(first[:, None], second[None], dim=2) / 0.2
    expected = (F.cross_entropy(scores, torch.arange(8)) + F.cross_entropy(scores.T, torch.arange(8))) / 2
    torch.testing.assert_close(info_nce(first, second, 0.2), expected)
    assert info_nce(torch.eye(8), torch.eye(8), 0.01) == pytest.approx(0, abs=1e-6)
    assert info_nce(torch.ones(8, 5), torch.ones(8, 5), 0.1) == pytest.approx(math.log(8))


@pytest.mark.parametrize("player, direction", [("color", 1), ("towers", -1)])
def test_the_flow_raises_the_loss_that_the_towers_lower(sampler, encoder, player, direction):
    loop = Adversarial(ViewsSettings(data="", objective="unsupervised"), sampler, encoder, CROPS)

    def loss():
        loop.reseed(0)
        return loop.metrics(0)["loss"]

    (before := loss()).backward()
    parameters = list(getattr(encoder, player).parameters())
    length = torch.cat([parameter.grad.flatten() for parameter in parameters]).norm()
    for parameter in parameters:
        parameter.data -= 1e-3 * parameter.grad / length
    assert direction * (loss() - before) > 0


def test_the_supervised_flow_ignores_the_critics(sampler, encoder):
    Adversarial(ViewsSettings(data="", objective="supervised"), sampler, encoder, CROPS).metrics(0)["loss"].backward()
    assert not any(parameter.grad.any() for parameter in encoder.color.parameters())
    assert all(parameter.grad.any() for parameter in encoder.towers.parameters())


def test_moco_queues_keys_from_a_copy_that_trails_the_critic(sampler, encoder):
    loop = MoCo(PretrainSettings(data="", temperature=0.2, momentum=0.75), sampler, Critic(encoder), CROPS)
    weight, key_weight = (next(critic.encoder.towers.parameters()) for critic in (loop.critic, loop.keys))
    weight.data += 1
    queue = loop.queues[0].clone()
    loop.metrics(0)["loss"].backward()
    torch.testing.assert_close(key_weight, weight - 0.75)
    assert key_weight.grad is None
    assert torch.equal(loop.queues[0, 32:], queue[:-32]) and (loop.queues[0, :32] != queue[:32]).any(1).all()
    assert not any(buffer.shape == loop.queues.shape for buffer in loop.buffers())  # DDP would broadcast it.


def test_mocos_loss_is_lightlys(sampler, encoder):
    loop = MoCo(PretrainSettings(data="", temperature=0.2), sampler, Critic(encoder), CROPS)
    queries, keys = torch.randn(2, 2, 32, 128)
    loop.embed = lambda _: (tuple(queries), tuple(keys))
    expected = []
    for query, key, queue in zip(queries, keys, loop.queues, strict=True):
        (loss := NTXentLoss(0.2, tuple(queue.shape))).memory_bank.bank.copy_(queue)
        expected.append(loss(query, key))
    torch.testing.assert_close(loop.metrics(0)["loss"], sum(expected) / 2)


def test_nt_xent_is_lightlys():
    embeddings = torch.randn(2, 9, 5, requires_grad=True)
    ours, theirs = nt_xent(*embeddings, 0.1), NTXentLoss(0.1)(*embeddings)
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, embeddings)) for loss in (ours, theirs)))


def test_what_a_network_exempts_from_weight_decay_is_spared(sampler):
    encoder = build_encoder(EncoderConfig(architecture="test_vit", image_size=32))
    groups = Contrastive(PretrainSettings(data="", temperature=0.1), sampler, Critic(encoder), CROPS).parameter_groups()
    decay = {parameter: group["weight_decay"] for group in groups for parameter in group["params"]}
    assert decay[encoder.tower.pos_embed] == 0 < decay[encoder.tower.patch_embed.proj.weight]
