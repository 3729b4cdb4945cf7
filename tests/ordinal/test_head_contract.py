"""What every head promises. A new head needs one line in HEADS."""

import json
from functools import partial

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import ordinal

HEADS = {
    "l1": ordinal.L1,
    "mse": ordinal.MSE,
    "balanced-mse": ordinal.BalancedMSE,
    "sord": ordinal.SORD,
    "sord-squared": partial(ordinal.SORD, distance="squared", decoding="argmax"),
    "sord-log": partial(ordinal.SORD, distance="log"),
    "hca": ordinal.HCA,
    "hca-add": partial(ordinal.HCA, split="width", sizes=[2, 3], combine="add", distill=False),
    "coral": ordinal.CORAL,
    "k-rank": partial(ordinal.CORAL, shared=False),
    "corn": ordinal.CORN,
    "classes": ordinal.Classes,
}
WIDTH = 8

pytestmark = pytest.mark.parametrize("build", HEADS.values(), ids=HEADS)


def problem(kind="ages"):
    """Features that tell a long-tailed target."""
    torch.manual_seed(0)
    cause = torch.rand(128) ** 2
    features = torch.sin(cause[:, None] * torch.linspace(1, 6, WIDTH) + torch.arange(WIDTH))
    targets = {
        "ages": 1 + (60 * cause).round(),
        "grades": torch.tensor([1.0, 2, 5, 10])[(4 * cause).long()],
        "prices": 300_000 * (2 * cause).exp(),
    }
    return features, targets[kind]


def train(head, features, targets, steps):
    for index, stage in enumerate(head.stages):
        head.begin(index)
        optimizer = torch.optim.Adam(head.parameters(), 0.1 if stage.trains_encoder else 0.02)
        for _ in range(steps):
            optimizer.zero_grad()
            head.loss(features, targets).mean().backward()
            optimizer.step()
    return head


@pytest.mark.parametrize("kind", ["ages", "grades", "prices"])
def test_learns_in_the_targets_units(build, kind):
    features, targets = problem(kind)
    head = train(build(WIDTH, targets), features, targets, steps=50)
    predictions = head(features)
    assert (predictions - targets).abs().mean() < 0.4 * (targets - targets.median()).abs().mean()
    if kind == "grades":
        assert set(predictions.tolist()) <= {1, 2, 5, 10}


@pytest.mark.parametrize("shape", [(120,), (2, 6, 10)])
def test_shapes_and_gradients(build, shape):
    features, targets = problem()
    head = build(WIDTH, targets)
    features, targets = features[:120].reshape(*shape, WIDTH).requires_grad_(), targets[:120].reshape(shape)
    loss, distribution = head.loss(features, targets), head.distribution(features)
    assert head(features).shape == loss.shape == shape
    if distribution is not None:
        assert distribution.shape == (*shape, len(head.scale))
        assert distribution.min() >= 0
        assert_close(distribution.sum(-1), torch.ones(shape))
    loss.mean().backward()
    for tensor in [features, *(p for p in head.parameters() if p.requires_grad)]:
        assert 0 < tensor.grad.norm() < torch.inf


@pytest.mark.parametrize("kind", ["ages", "prices"])
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_units_change_only_the_units(build, kind, factor):
    features, targets = problem(kind)
    plain = build(WIDTH, targets)
    problem(kind)  # The same seed again, for the same initial weights.
    scaled = build(WIDTH, targets * factor)
    assert_close(scaled(features) / factor, plain(features), rtol=1e-3, atol=1e-3)
    assert_close(scaled.loss(features, targets * factor), plain.loss(features, targets), rtol=1e-3, atol=1e-4)


def test_survives_safetensors_and_json(build):
    features, targets = problem()
    head = train(build(WIDTH, targets), features, targets, steps=2)
    restored = build(WIDTH, ordinal.Scale.from_dict(json.loads(json.dumps(head.scale.to_dict()))))
    restored.load_state_dict(safetensors.torch.load(safetensors.torch.save(head.state_dict())))
    assert restored.stage == head.stages[-1]
    assert torch.equal(restored(features), head(features))
    assert torch.equal(restored.loss(features, targets), head.loss(features, targets))


def test_a_sample_is_independent_of_its_batch(build):
    features, targets = problem()
    head = build(WIDTH, targets)
    assert_close(head(features[:1]), head(features)[:1], rtol=1e-4, atol=1e-4)
    if not head.corrects_imbalance:
        assert_close(head.loss(features[:1], targets[:1]), head.loss(features, targets)[:1])


def test_computes_in_float32_under_autocast(build):
    features, targets = problem("prices")
    head, features = build(WIDTH, targets), features.bfloat16()
    expected = head(features.float()), head.loss(features.float(), targets)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close((head(features), head.loss(features, targets)), expected, rtol=0, atol=0)


def test_never_reads_a_value_off_the_device(build):
    """Tensors on the meta device have no values, so whatever would make a GPU wait fails there."""
    features, targets = problem()
    head = build(WIDTH, targets).to("meta")
    features, targets = features.to("meta").requires_grad_(), targets.to("meta")
    head.loss(features, targets).mean().backward()
    assert head(features).shape == targets.shape


def test_refuses_bad_input(build):
    features, targets = problem()
    head = build(WIDTH, targets)
    with pytest.raises(ValueError, match=r"targets \(128, 1\)"):
        head.loss(features, targets[:, None])
    with pytest.raises(ValueError, match="finite"):
        head.loss(features, targets.where(targets > 1, torch.nan))
    with pytest.raises(ValueError, match=r"got \(128, 7\)"):
        head(features[:, :7])
    with pytest.raises(ValueError, match="stage"):
        head.begin(len(head.stages))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ages", "grades"])
def test_exports_to_onnx(build, kind):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    features, targets = problem(kind)
    head = train(build(WIDTH, targets), features, targets, steps=5).eval()
    program = torch.onnx.export(head, (features[:4],), dynamic_shapes=({0: "batch"},), verbose=False)
    assert_close(program(features)[0], head(features), rtol=1e-3, atol=1e-3)
