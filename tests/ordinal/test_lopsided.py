"""Long tails, many zeros and stray labels, in every head."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ordinal
from ordinal import Scale
from ordinal.ranks import Ranks

HEADS = [ordinal.SORD, ordinal.HCA, ordinal.CORAL, ordinal.CORN, ordinal.L1, ordinal.MSE, ordinal.BalancedMSE]
CAUSE = (torch.arange(200) + 0.5) / 200
FEATURES = torch.cat([4 * CAUSE[:, None] - 2, torch.tanh(8 * (CAUSE[:, None] - torch.linspace(0, 1, 11)))], 1)
COUNTS = (10 ** (4 * CAUSE)).round()
ZEROS = torch.where(CAUSE < 0.7, 0, (23 * (CAUSE - 0.7)).exp().round())
SMALL_COUNTS = (-6 * (1 - CAUSE).log()).floor()
ANGLES = torch.where((CAUSE - 0.45).abs() < 0.27, 0, (CAUSE - 0.45) ** 3)

every_head = pytest.mark.parametrize("build", HEADS)
with_and_without_weights = pytest.mark.parametrize("reweight", ["none", "sqrt-inverse"])


def fitted(build, targets, reweight):
    torch.manual_seed(0)
    head, steps = build(FEATURES.shape[1], targets), 80
    objective, optimizer = ordinal.Objective(head, reweight=reweight), torch.optim.Adam(head.parameters())
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / steps)
        optimizer.zero_grad()
        objective(FEATURES, targets).backward()
        optimizer.step()
    return head(FEATURES).detach()


@every_head
@with_and_without_weights
def test_small_counts_in_a_long_tail_are_predicted_as_small(build, reweight):
    ratios = fitted(build, COUNTS, reweight) / COUNTS
    assert 0.45 < ratios[COUNTS <= 10].mean() < 2
    assert 0.6 < ratios[COUNTS >= 1000].mean() < 1.6


@every_head
@with_and_without_weights
def test_zeros_are_predicted_as_exactly_zero(build, reweight):
    predictions = fitted(build, ZEROS, reweight)
    assert (predictions[ZEROS == 0] == 0).float().mean() > 0.9
    assert (predictions[ZEROS >= 20] > 7).all()


@every_head
def test_a_stray_changes_neither_the_scale_nor_the_other_losses(build):
    grades = (5 * CAUSE).floor()
    spoiled = torch.cat([torch.tensor([999.0]), grades[1:]])
    with pytest.warns(UserWarning, match="left out: 999"):
        scale = Scale.from_targets(spoiled)
    assert scale.to_dict() == Scale.from_targets(grades[1:]).to_dict() | {"strays": [999]}
    head = build(FEATURES.shape[1], scale)
    losses = head.loss(FEATURES, spoiled)
    assert losses[0] == 0
    assert_close(losses[1:], head.loss(FEATURES, grades)[1:])


def test_named_ranks_stay_grades_beside_a_stray_and_may_include_it():
    targets = [*range(5)] * 40 + [999]
    with pytest.warns(UserWarning, match="999"):
        assert Scale.from_targets(targets, ranks=range(5)).discrete
    assert Scale.from_targets(targets, ranks=np.unique(targets)).counts[-1] == 1


@pytest.mark.parametrize("targets", [COUNTS, ZEROS, SMALL_COUNTS, torch.arange(100.0)])
def test_a_soft_label_has_its_target_as_its_median(targets):
    head = ordinal.SORD(1, targets)
    assert_close(head.ranks.decode(head.soft_labels(targets, head.ranks)), targets, rtol=0.02, atol=0.2)


@pytest.mark.parametrize("unit", [1, 0.001])
def test_counts_get_whole_ranks(unit):
    ranks = Scale.from_targets(unit * COUNTS).values / unit
    np.testing.assert_allclose(ranks[:8], range(1, 9), rtol=1e-5)
    assert ranks[-1] == pytest.approx(COUNTS.max())


def test_a_spike_among_signed_targets_decodes_exactly():
    scale = Scale.from_targets(ANGLES)
    (spike,) = scale.spikes
    probabilities = torch.zeros(len(scale))
    probabilities[spike : spike + 2] = torch.tensor([0.6, 0.4])
    assert Ranks(scale).decode(probabilities) == 0
    assert not scale.long_tailed


def test_many_zeros_do_not_make_a_few_measurements_grades():
    assert not Scale.from_targets(ZEROS[::4]).discrete


def test_the_shape_is_saved_and_a_scale_saved_without_one_has_none():
    scale = Scale.from_targets(ZEROS)
    saved = json.loads(json.dumps(scale.to_dict()))
    assert Scale.from_dict(saved) == scale
    assert (scale.long_tailed, scale.spikes) == (True, (0,))

    plain = Scale.from_dict({name: saved[name] for name in ("values", "counts", "discrete")})
    head = ordinal.L1(FEATURES.shape[1], plain)
    assert torch.equal(head(FEATURES), plain.mean + plain.spread * head.linear(FEATURES)[:, 0])
    assert Ranks(plain).decode(torch.tensor([0.625, 0.375] + [0] * (len(plain) - 2))).item() == pytest.approx(0.3)


@pytest.mark.slow
@pytest.mark.parametrize("build", [ordinal.SORD, ordinal.L1, ordinal.BalancedMSE])
def test_exports_to_onnx(build):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    head = build(FEATURES.shape[1], ZEROS).eval()
    program = torch.onnx.export(head, (FEATURES[:4],), dynamic_shapes=({0: "batch"},), verbose=False)
    assert_close(program(FEATURES)[0], head(FEATURES), rtol=1e-3, atol=1e-3)
