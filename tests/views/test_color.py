from typing import get_args

import pytest
import torch

from viewlearn.settings.shared import Space
from viewlearn.views.color import ColorTransform
from viewlearn.views.spaces import convert


@pytest.fixture
def images():
    torch.manual_seed(0)
    return 0.6 * torch.rand(8, 1, 16, 16) + 0.4 * torch.rand(8, 3, 16, 16)


def bent(images, whiten=False):
    transform = ColorTransform("ydbdr", "nvp", whiten)
    for parameter in transform.flow.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    transform.fit(images)
    return transform


def channels(images):
    return images.transpose(0, 1).flatten(1)


def test_reference_colors():
    red_and_white = torch.tensor([[1.0, 1], [0, 1], [0, 1]])
    expected = torch.tensor([[0.299, 1], [-0.45, 0], [-1.333, 0]])
    torch.testing.assert_close(convert(red_and_white, "ydbdr"), expected)
    expected = torch.tensor([[53.24, 100], [80.09, 0], [67.20, 0]])
    torch.testing.assert_close(convert(red_and_white, "lab"), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("space", get_args(Space))
def test_every_space_is_standardized_in_float32(space, images):
    transform = ColorTransform(space)
    transform.fit(images)
    exact = transform(images)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(transform(images), exact)
    torch.testing.assert_close(channels(exact).mean(1), torch.zeros(3), atol=1e-3, rtol=0)
    torch.testing.assert_close(channels(exact).std(1), torch.ones(3), atol=1e-2, rtol=0)


def test_whitening_decorrelates_the_second_view_only(images):
    transform = ColorTransform("rgb", whiten=True)
    transform.fit(images)
    correlation = channels(transform(images)).corrcoef()
    assert abs(correlation[1, 2]) < 1e-2 and correlation[0, 1] > 0.5


def test_the_table_of_a_frozen_flow_is_close_to_the_flow(images):
    transform = bent(images)
    error = (transform.train()(images) - transform.eval()(images)).abs()
    assert 0 < error.mean() < 0.03


def test_a_learning_flow_cannot_hide_by_scale(images):
    transform = bent(images)
    transform.learn()
    transform.flow.layers[-2].scale.data.fill_(-3)
    torch.testing.assert_close(channels(transform(images)).std(1), torch.ones(3), atol=1e-2, rtol=0)


def test_a_frozen_flow_does_not_depend_on_the_batch(images):
    transform = bent(images, whiten=True).eval()
    torch.testing.assert_close(transform(images[:1]), transform(images)[:1])
