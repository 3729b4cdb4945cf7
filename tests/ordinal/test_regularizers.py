import pytest
import torch
from torch.testing import assert_close

from ordinal import RankNContrast, RankSim
from ordinal.regularizers.ranksim import PENALTIES, SIMILARITIES
from ordinal.regularizers.sorting import argsort_rows

both = pytest.mark.parametrize("regularizer", [RankSim(), RankNContrast()], ids=["ranksim", "rnc"])


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(32, 6), torch.randint(1, 40, (32,)).float()


def value_and_gradient(function, features, targets):
    features = features.clone().requires_grad_()
    value = function(features, targets)
    return value.detach(), torch.autograd.grad(value, features)[0]


def on_circle(angles):
    return torch.stack([angles.cos(), angles.sin()], 1)


@pytest.mark.parametrize("grades", [5, 40])
@pytest.mark.parametrize("unit", [1, 0.001, 0.1])
@pytest.mark.parametrize("one_per_label", [False, True])
def test_ordered_features_get_no_ranksim_gradient(grades, unit, one_per_label):
    torch.manual_seed(0)
    targets = torch.randint(grades, (64,)).float()
    features = on_circle((targets + 0.2 * torch.rand(64)) / grades * 3)
    loss, gradient = value_and_gradient(RankSim(one_per_label=one_per_label), features, targets * unit)
    assert loss == 0
    assert not gradient.any()


def test_a_period_joins_the_ends():
    hours = torch.arange(24.0)
    features = on_circle(hours / 24 * 2 * torch.pi)
    assert RankSim(period=24)(features, hours) == 0 < RankSim()(features, hours)


@pytest.mark.parametrize(
    "regularizer",
    [
        RankNContrast(),
        *(RankSim(1, similarity=s) for s in SIMILARITIES),
        *(RankSim(1, penalty=p) for p in PENALTIES),
    ],
)
def test_descent_lines_the_features_up(regularizer, batch):
    features, targets = batch
    before = regularizer(features, targets)
    optimizer = torch.optim.Adam([features.requires_grad_()], 0.2)
    for _ in range(30):
        optimizer.zero_grad()
        regularizer(features, targets).backward()
        optimizer.step()
    assert regularizer(features, targets) < (0.5 if isinstance(regularizer, RankSim) else 0.8) * before


def test_masking_equals_dropping(batch):
    features, targets = batch[0][:10], torch.arange(10.0) ** 2
    copies = torch.arange(25) % 10
    ranksim = RankSim(one_per_label=True)
    masked = value_and_gradient(lambda z, y: ranksim(z[copies], y[copies]), features, targets)
    assert_close(masked, value_and_gradient(RankSim(), features, targets))


def test_rank_n_contrast_equals_its_formula(batch):
    def pair_by_pair(features, targets):
        terms = []
        for i in range(len(targets)):
            others = torch.arange(len(targets)) != i
            scores, apart = (
                -(features[others] - features[i]).norm(dim=1) / 2,
                (targets[others] - targets[i]).abs(),
            )
            terms += [scores[apart >= d].logsumexp(0) - s for s, d in zip(scores, apart, strict=True)]
        return torch.stack(terms).mean()

    assert_close(value_and_gradient(RankNContrast(), *batch), value_and_gradient(pair_by_pair, *batch))


@both
def test_right_under_loss_scaling_and_autocast(regularizer, batch):
    mixed = torch.autocast("cpu", torch.bfloat16)(regularizer)
    _, scaled = value_and_gradient(lambda z, y: 65536 * mixed(z, y), *batch)
    assert_close(scaled / 65536, value_and_gradient(regularizer, *batch)[1])


@both
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_units_do_not_matter(regularizer, batch, factor):
    features, targets = batch
    expected = value_and_gradient(regularizer, features, targets)
    assert_close(value_and_gradient(regularizer, features, targets * factor), expected)


@both
@pytest.mark.parametrize("count", [1, 2, 32])
def test_degenerate_batches_stay_finite(regularizer, count):
    for targets in [torch.zeros(count), torch.arange(count)]:
        value, gradient = value_and_gradient(regularizer, torch.zeros(count, 4), targets)
        assert value.isfinite() and gradient.isfinite().all()


@both
def test_refuses_bad_targets(regularizer, batch):
    features, targets = batch
    with pytest.raises(ValueError, match="shape"):
        regularizer(features, targets[:, None])
    with pytest.raises(ValueError, match="finite"):
        regularizer(features, targets / 0)


def test_the_fast_sort_equals_torch():
    torch.manual_seed(0)
    values = torch.cat([torch.randn(20, 50), torch.randn(20, 50).round()])
    values[0, :4] = torch.tensor([torch.inf, -torch.inf, 1e-40, -1e-40])
    assert torch.equal(argsort_rows(values), values.argsort(dim=1, stable=True))
