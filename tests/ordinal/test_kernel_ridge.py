import numpy as np
import pytest
import torch

from ordinal import KernelRidge, Scale
from ordinal.heads import kernel_ridge


def data(count=60, seed=0):
    random = np.random.default_rng(seed)
    targets = random.integers(1, 30, count).astype(float)
    return np.c_[targets / 8, random.normal(size=(count, 3)) / 3].astype("f4"), targets


def obvious(features, targets, training, asked, scale, penalty):
    """Survival curves by one plain solve, with the scaling and the mean taken over all samples, as `fit` takes them."""
    scaled = (features - features.mean(0)) / np.sqrt(features.var(0).sum())
    kernel = np.exp(-np.square(scaled[:, None] - scaled).sum(-1) / 4).astype(float)
    above = 1.0 * (targets[:, None] > scale.edges[1:-1])
    system = kernel[np.ix_(training, training)] + penalty * np.eye(training.sum())
    outputs = kernel[np.ix_(asked, training)] @ np.linalg.solve(system, (above - above.mean(0))[training])
    return -np.sort(-(outputs + above.mean(0)).clip(0, 1))


def test_left_out_predictions_equal_refits_without_the_group(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "PENALTIES", np.array([0.1]))
    features, targets = data()
    groups = np.random.default_rng(1).integers(25, size=60)  # Of several sizes
    head = KernelRidge(4, targets)
    survival = 1 - head.fit(features, targets, groups).cumsum(1)[:, :-1]
    for group in np.unique(groups):
        expected = obvious(features, targets, groups != group, groups == group, head.scale, 0.1)
        np.testing.assert_allclose(survival[groups == group], expected, atol=2e-3)
    everything, found = np.ones(60, bool), head.distribution(torch.from_numpy(features))
    expected = obvious(features, targets, everything, everything, head.scale, 0.1)
    np.testing.assert_allclose(1 - found.cumsum(1)[:, :-1], expected, atol=2e-3)


def test_fewer_centers_than_samples_predict_about_as_well():
    (features, targets), (new, truth) = data(400), data(200, seed=1)
    errors = []
    for centers in (None, 60):
        (head := KernelRidge(4, targets, centers=centers)).fit(features, targets)
        errors.append(np.abs(head(torch.from_numpy(new)).numpy() - truth).mean())
    assert errors[0] < 1 and errors[1] < 1.3 * errors[0]


def test_a_group_larger_than_the_basis_is_left_out_like_any_other():
    random = np.random.default_rng(0)
    basis, residuals = torch.linalg.qr(torch.tensor(random.normal(size=(30, 4))))[0], random.normal(size=(1, 30, 2))
    share, groups = torch.tensor([0.9, 0.7, 0.5, 0.1]).double(), np.arange(30) // 20
    expected = np.linalg.solve(np.eye(20) - ((basis[:20] * share) @ basis[:20].T).numpy(), residuals[0, :20])
    np.testing.assert_allclose(
        kernel_ridge._left_out(torch.tensor(residuals), basis, share[None], groups)[0, :20], expected
    )


def test_copies_in_one_group_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(50, 40)).repeat(2, 0), random.integers(5, size=50).repeat(2)
    head = KernelRidge(40, targets)
    hits = [np.mean(head.fit(features, targets, groups).argmax(1) == targets) for groups in (None, np.arange(100) // 2)]
    assert hits[0] > 0.9 and hits[1] < 0.4


def test_classes_and_angles():
    random = np.random.default_rng(0)
    angles = random.uniform(0, 360, 300)
    features = torch.tensor(np.c_[np.sin(np.radians(angles)), np.cos(np.radians(angles))]).float()
    (circular := KernelRidge(2, angles, period=360)).fit(features, angles)
    assert np.abs((circular(features).numpy() - angles + 180) % 360 - 180).mean() < 5
    classes = np.array([2, 0, 3, 1])[(angles // 90).astype(int)]
    (unordered := KernelRidge(2, classes, ordered=False)).fit(features, classes)
    assert np.mean(unordered(features).numpy() == classes) > 0.9


def test_its_state_dict_restores_it_and_bad_input_is_refused():
    features, targets = data()
    (head := KernelRidge(4, targets)).fit(features, targets)
    (restored := KernelRidge(4, Scale.from_dict(head.scale.to_dict()))).load_state_dict(head.state_dict())
    assert torch.equal(restored(torch.from_numpy(features)), head(torch.from_numpy(features)))
    with pytest.raises(ValueError, match="two or more"):
        head.fit(features, targets, np.zeros(60))
    with pytest.raises(ValueError, match="finite"):
        head.fit(features * np.nan, targets)


@pytest.mark.parametrize("centers", [300, 150])
def test_samples_that_nearly_coincide_are_solved(centers):
    random, targets = np.random.default_rng(0), np.arange(300) % 3
    features = random.normal(size=(3, 2000))[targets] + random.normal(0, 1e-4, (300, 2000))
    left_out = KernelRidge(2000, targets, centers=centers).fit(features, targets)
    np.testing.assert_allclose(left_out, np.eye(3)[targets], atol=1e-3)
