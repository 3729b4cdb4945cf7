"""Saves the gradients of one step of each loop. `test_processes.py` calls `main`, and runs it for two processes."""

import gc
import sys

import numpy as np
import torch
from torch import nn
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

import ordinal
from viewlearn import hardware
from viewlearn.models.config import ColorConfig, EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.settings import FinetuneSettings, PretrainSettings, ViewsSettings
from viewlearn.training.adversarial import Adversarial
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.contrastive import Contrastive
from viewlearn.training.critic import Critic
from viewlearn.training.supervised import Objectives, Supervised
from viewlearn.training.trainer import train
from viewlearn.views.augment import Augment
from viewlearn.views.resample import whole


def fixed_views(pixels):
    return whole(pixels, (16, 16)), whole(pixels.flip(1), (16, 16))


def gradients_of(loop):
    for module in loop.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.eval().train = lambda mode=True: None
    train(loop, "step")
    return {name: parameter.grad for name, parameter in loop.named_parameters() if parameter.requires_grad}


def main(out):
    hardware.training_dtype = lambda: torch.float32
    random = np.random.default_rng(0)
    sampler = BatchSampler(Store(random.integers(256, size=(16, 16, 16, 3), dtype="u1")), np.arange(16), 16, 0)
    targets, options = random.random(16), {"data": "", "steps": 1, "learning_rate": 1e-3}

    def encoder(flow=None):
        torch.manual_seed(0)
        color = ColorConfig(space="ydbdr", flow=flow)
        return build_encoder(EncoderConfig(architecture="small", width=4, image_size=16, color=color))

    contrastive = Contrastive(PretrainSettings(**options, temperature=0.1), sampler, Critic(encoder()), fixed_views)
    towers = encoder()
    objective = ordinal.Objective(ordinal.BalancedMSE(towers.width, targets), ordinal.RankNContrast())
    labels = targets[:, None]
    supervised = Supervised(FinetuneSettings(**options), [sampler], towers, [objective], labels, Augment((16, 16)))
    split = encoder("vp")
    heads = [Objectives([ordinal.Objective(ordinal.SORD(width, targets))]) for width in split.view_widths]
    adversarial = Adversarial(
        ViewsSettings(**options, flow_rate=1e-3), sampler, split, fixed_views, sampler, labels, heads
    )
    split.color.learning = False  # Freezes its statistics, as batch norm's are.
    split.color.eval().train = lambda mode=True: None
    found = [gradients_of(loop) for loop in (contrastive, supervised, adversarial)]
    if hardware.rank() == 0:
        torch.save(found, out)


if __name__ == "__main__":
    gc.freeze()
    # What `torchrun --standalone` does, but forked, so that the processes share one round of imports.
    standalone = {"rdzv_backend": "c10d", "rdzv_endpoint": "localhost:0", "run_id": "gradients", "max_restarts": 0}
    two = LaunchConfig(min_nodes=1, max_nodes=1, nproc_per_node=2, start_method="fork", **standalone)
    elastic_launch(two, main)(sys.argv[1])
