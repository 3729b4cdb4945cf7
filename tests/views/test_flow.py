import pytest
import torch

from viewlearn.views.flow import Flow


def random_flow(preserve_volume, seed):
    torch.manual_seed(seed)
    flow = Flow(preserve_volume).double()
    for name, parameter in flow.named_parameters():
        torch.nn.init.normal_(parameter, std=20 if name.endswith(("shift", "scale")) else 0.7)
    return flow, torch.randn(3, 7, dtype=torch.float64)


flows = pytest.mark.parametrize("preserve_volume, seed", [(kind, seed) for kind in (True, False) for seed in range(3)])


@flows
def test_inverse_is_exact(preserve_volume, seed):
    flow, x = random_flow(preserve_volume, seed)
    y = flow(x)[0]
    assert (y - x).abs().max() > 0.1
    torch.testing.assert_close(flow.inverse(y), x, atol=1e-10, rtol=0)


@flows
def test_log_determinant_is_autograds(preserve_volume, seed):
    flow, x = random_flow(preserve_volume, seed)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x)[0], x)
    per_pixel = jacobian.diagonal(dim1=1, dim2=3).permute(2, 0, 1)
    expected = torch.linalg.slogdet(per_pixel).logabsdet
    torch.testing.assert_close(flow(x)[1], expected, atol=1e-10, rtol=0)
    assert (expected.abs().max() < 1e-10) == preserve_volume
    assert jacobian.count_nonzero() == per_pixel.count_nonzero()  # No pixel depends on another.


@pytest.mark.parametrize("preserve_volume", [True, False])
def test_starts_as_the_identity(preserve_volume):
    x = torch.randn(3, 50)
    assert torch.equal(Flow(preserve_volume)(x)[0], x)
