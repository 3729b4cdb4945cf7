"""The same numbers as the authors' implementations. Identity layers let the given logits be the features."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import ordinal
from ordinal.hierarchy import hierarchy
from ordinal.weights import bin_weights

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


def cases(name):
    return pytest.mark.parametrize("case", GOLDEN[name])


def leaf(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def close(actual, expected):
    np.testing.assert_allclose(torch.as_tensor(actual).detach(), expected, rtol=1e-4, atol=2e-6)


def integer_scale(counts, discrete=True):
    return ordinal.Scale(np.arange(len(counts)), counts, discrete)


def make_identity(linear):
    torch.nn.init.eye_(linear.weight)
    torch.nn.init.zeros_(linear.bias)


@cases("ranksim")
@pytest.mark.parametrize("one_per_label", [False, True])
def test_ranksim(case, one_per_label):
    features = leaf(case["features"], torch.float64)
    ranksim = ordinal.RankSim(case["gamma"], case["lambda"], one_per_label=one_per_label)
    loss = ranksim(features, torch.tensor(case["labels"]))
    loss.backward()
    close(loss / case["gamma"], case["loss"])
    close(features.grad, case["grad"])


@cases("sord_dlordinal")
def test_sord(case):
    head, logits = ordinal.SORD(4, [*range(4)] * 100, softness=2 / case["alpha"]), leaf(case["logits"])
    make_identity(head.linear)
    loss = head.loss(logits, torch.tensor(case["labels"])).mean()
    loss.backward()
    close(loss, case["loss"])
    close(logits.grad, case["grad_logits"])


@cases("coral")
def test_coral(case):
    head, logits = ordinal.CORAL(4, range(5), shared=False), leaf(case["logits"])
    head.logits = lambda features: features
    loss = head.loss(logits, torch.tensor(case["labels"])).mean()
    loss.backward()
    close(loss, case["loss"])
    close(logits.grad, case["grad_logits"])
    close(head(logits), case["predicted"])


@cases("corn")
def test_corn(case):
    head, logits, labels = ordinal.CORN(4, range(5)), leaf(case["logits"]), torch.tensor(case["labels"])
    make_identity(head.linear)
    pairs = (labels + 1).clamp_max(4).sum()
    loss = head.loss(logits, labels).sum() / pairs
    loss.backward()
    close(loss, case["loss"])
    close(logits.grad, case["grad_logits"])
    close(head(logits), case["predicted"])


@cases("bmc")
def test_balanced_mse(case):
    head, predictions = ordinal.BalancedMSE(1, [-1, 1], noise=case["sigma"]), leaf(case["pred"])
    make_identity(head.linear)
    loss = head.loss(predictions[:, None], torch.tensor(case["target"])).mean()
    loss.backward()
    close(loss, case["loss"])
    close(predictions.grad, case["grad_pred"])
    close(head.log_noise.grad / case["sigma"], case["grad_sigma"])


@cases("hca_split")
def test_hca_levels(case):
    levels = hierarchy(integer_scale(case["counts"]))
    assert [(np.flatnonzero(np.diff(level)) + 0.5).tolist() for level in levels[:-1]] == case["boundaries"]


def hca_on_logits(case, **options):
    head = ordinal.HCA(13, integer_scale([9, 9, 81, 4, 4, 16, 4]), decoding="argmax", **options)
    head.parents.copy_(torch.tensor([[0, 0, 0, 1, 1, 1, 1], [2, 2, 3, 4, 4, 5, 5], list(range(6, 13))]))
    make_identity(head.teachers)
    return head, torch.cat([torch.tensor(level) for level in [*case["coarse_logits"], case["fine_logits"]]], 1)


@cases("hca_heads")
@pytest.mark.parametrize("combine", ["add", "mul"])
def test_hca_adjustment(case, combine):
    head, logits = hca_on_logits(case, combine=combine)
    scores = np.array(case[combine])
    close(head.distribution(logits), scores / scores.sum(1, keepdims=True))
    close(head(logits), case[f"{combine}_value"])


@cases("hca_heads")
def test_hca_distillation(case):
    (head, logits), student = hca_on_logits(case), leaf(case["student_logits"])
    head.begin(1)
    head.student.forward = lambda _: student
    loss = head.loss(logits, torch.zeros(3)).mean()
    loss.backward()
    close(loss, sum(case["kl_per_level"]))
    close(student.grad, case["grad_student"])


@cases("lds_weights")
def test_weights(case):
    scale = integer_scale(np.bincount(case["labels"], minlength=20))
    apart = np.abs(scale.values[:, None] - scale.values)
    window = (1 - apart / 3 if case["kernel"] == "triang" else np.exp(-apart / 2)) * (apart <= 2)
    close(bin_weights(scale, "sqrt-inverse", window if case["lds"] else None)[case["labels"]], case["weights"])


@cases("shot_metrics")
def test_metrics(case):
    scale = ordinal.Scale(np.arange(10, 17), [*case["train_label_counts"].values(), 0], discrete=False)
    result = ordinal.score(case["preds"], case["labels"], scale, bootstrap=0)
    close(result["all"]["balanced_mae"], case["balanced_hca"]["all"]["l1"])
    for ours, theirs in [("many", "many"), ("medium", "median"), ("few", "low")]:
        figures, expected = result[ours], case["dir"][theirs]
        close(figures["mae"], expected["l1"])
        close(figures["rmse"] ** 2, expected["mse"])
        close(figures["gmean"], expected["gmean"])
        close(figures["balanced_mae"], case["balanced_hca"][theirs]["l1"])
