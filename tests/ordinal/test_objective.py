import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ordinal
from ordinal import Objective
from ordinal.objective import GRADIENT_SHARE
from ordinal.weights import MAX_RATIO


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(200, 8, requires_grad=True), (torch.rand(200) ** 2 * 40).round()


def gradient(objective, features, targets):
    return torch.autograd.grad(objective(features, targets), features)[0]


@pytest.mark.parametrize("build", [ordinal.L1, ordinal.SORD, ordinal.HCA, ordinal.CORAL])
@pytest.mark.parametrize("regularizer", [ordinal.RankSim(), ordinal.RankNContrast()])
def test_the_regularizer_has_a_fixed_share_of_the_gradient(batch, build, regularizer):
    head = build(8, batch[1])
    alone = gradient(Objective(head), *batch)
    added = gradient(Objective(head, regularizer, strength=2), *batch) - alone
    assert (added.norm() / alone.norm()).item() == pytest.approx(2 * GRADIENT_SHARE, rel=1e-3)


def test_a_satisfied_regularizer_adds_nothing(batch):
    features, targets = batch[0], torch.ones(200)
    head = ordinal.L1(8, batch[1])
    expected = gradient(Objective(head), features, targets)
    assert_close(gradient(Objective(head, ordinal.RankSim()), features, targets), expected)


def test_without_gradients_it_is_the_weighted_loss():
    features, targets = torch.randn(5, 8), torch.tensor([0, 0, 0, 0, 1])
    head = ordinal.SORD(8, targets)
    for reweight, weights in [("inverse", [5 / 8] * 4 + [5 / 2]), ("sqrt-inverse", [5 / 6] * 4 + [5 / 3])]:
        expected = (torch.tensor(weights) * head.loss(features, targets)).mean()
        with torch.inference_mode():
            assert_close(Objective(head, ordinal.RankSim(), reweight)(features, targets), expected)


def test_balanced_mse_is_not_corrected_twice(batch):
    head = ordinal.BalancedMSE(8, batch[1])
    assert_close(Objective(head, reweight="inverse", lds=True)(*batch), head.loss(*batch).mean())


def test_weights_are_bounded():
    head = ordinal.L1(1, ordinal.Scale([0, 1, 2], [100_000, 0, 1], True))
    weights = Objective(head, reweight="inverse").weights
    assert (weights.max() / weights.min()).item() == pytest.approx(MAX_RATIO)


def test_lds_evens_out_a_ragged_histogram():
    head = ordinal.L1(1, ordinal.Scale(np.arange(100), [10, 100] * 50, False))
    weights = Objective(head, reweight="inverse", lds=True).weights
    assert_close(weights[20:80], torch.ones(60), atol=0.01, rtol=0)
    with pytest.raises(ValueError, match="needs reweight"):
        Objective(head, lds=True)


def test_fds_moves_a_stray_bin_toward_its_neighbors_in_training_only():
    torch.manual_seed(0)
    index = torch.arange(60).repeat(20)
    features = torch.randn(1200, 4) + 10 * (index == 30)[:, None]
    fds = Objective(ordinal.L1(4, index), fds=True).fds
    assert fds(features, index)[index == 30].mean() < 4
    assert fds.eval()(features, index) is features


def test_resumes_from_its_state_dict(batch):
    first, second = (Objective(ordinal.SORD(8, batch[1]), ordinal.RankSim(), fds=True) for _ in range(2))
    first(*batch)
    second.load_state_dict(first.state_dict())
    assert torch.equal(gradient(first, *batch), gradient(second, *batch))


@pytest.mark.parametrize("regularizer", [ordinal.RankSim(one_per_label=True), ordinal.RankNContrast()])
def test_never_reads_a_value_off_the_device(batch, regularizer):
    features, targets = batch
    objective = Objective(ordinal.SORD(8, targets), regularizer, "inverse", lds=True, fds=True).to("meta")
    assert gradient(objective, features.to("meta"), targets.to("meta")).shape == features.shape
