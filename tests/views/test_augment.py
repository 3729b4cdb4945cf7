"""The batched changes against torchvision's and Pillow's, one image at a time."""

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torchvision.transforms.v2 import functional as reference

from viewlearn.views import jitter, randaugment
from viewlearn.views.augment import DRAWS, Augment
from viewlearn.views.pairs import TwoCrops, TwoPatches
from viewlearn.views.resample import gaussian, planes, resample, whole, whole_in_uint8, window


@pytest.fixture
def pixels():
    torch.manual_seed(0)
    return torch.randint(256, (6, 40, 40, 3), dtype=torch.uint8)


@pytest.fixture
def ramp():
    """Red tells a pixel's row, and green its column."""
    rows, columns = torch.meshgrid(torch.arange(250), torch.arange(250), indexing="ij")
    return torch.stack([rows, columns, rows], -1).byte().expand(64, -1, -1, -1)


@pytest.mark.parametrize("size", [(13, 13), (40, 40), (64, 64), (16, 56)])
def test_resizing_is_torchvisions_antialiased_one(pixels, size):
    expected = reference.resize(planes(pixels) / 255, list(size), antialias=True)
    torch.testing.assert_close(whole(pixels, size), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_crop_is_torchvisions(pixels, mirrored):
    def spans(start, length):
        return window(torch.full((6,), start / 40), torch.full((6,), length / 40), 40, 12)

    found = resample(planes(pixels), spans(4, 30), spans(32, -24) if mirrored else spans(8, 24))
    expected = reference.resized_crop(planes(pixels) / 255, 4, 8, 30, 24, [12, 12], antialias=True)
    expected = expected.flip(3) if mirrored else expected
    # At the border our filter reaches outside the crop, where torchvision's is cut off.
    torch.testing.assert_close(found[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=1e-5, rtol=0)


def test_blur_is_torchvisions(pixels):
    blur = gaussian(torch.full((6,), 1.5), 40)
    expected = reference.gaussian_blur(planes(pixels) / 255, [11, 11], [1.5, 1.5])
    found = resample(planes(pixels), blur, blur)
    torch.testing.assert_close(found[..., 6:-6, 6:-6], expected[..., 6:-6, 6:-6], atol=1e-4, rtol=0)
    assert torch.equal(gaussian(torch.zeros(1), 5)[0], torch.eye(5))


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-3), (torch.bfloat16, 0.06)])
def test_color_changes_are_torchvisions(pixels, name, dtype, tolerance):
    images = planes(pixels) / 255
    amounts = torch.linspace(-0.5, 0.5, 6) if name == "hue" else torch.linspace(0.2, 1.8, 6)
    change = getattr(reference, f"adjust_{name}")
    expected = torch.stack([change(image, amount.item()) for image, amount in zip(images, amounts, strict=True)])
    torch.testing.assert_close(
        getattr(jitter, name)(images.to(dtype), amounts).float(), expected, atol=tolerance, rtol=0
    )


@pytest.mark.parametrize("name", ["equalize", "autocontrast"])
def test_histogram_operations_are_pillows(pixels, name):
    dull = (pixels // 3 + 40).permute(0, 3, 1, 2)
    expected = np.stack([getattr(ImageOps, name)(reference.to_pil_image(image)) for image in dull])
    found = getattr(randaugment, name)(dull / 255).permute(0, 2, 3, 1) * 255
    assert np.abs(found.numpy() - expected).max() <= 1.001


@pytest.mark.parametrize("operation", randaugment.OPERATIONS)
def test_operations_keep_shape_and_stay_finite(pixels, operation):
    images = torch.cat([planes(pixels) / 255, torch.zeros(1, 3, 40, 40)])
    changed = operation(images)
    assert changed.shape == images.shape and changed.isfinite().all()


def test_nothing_changes_by_default(pixels):
    torch.testing.assert_close(Augment((20, 20))(pixels), whole(pixels, (20, 20)), atol=1e-5, rtol=0)


def test_each_image_gets_its_own_crop_within_the_limits(ramp):
    torch.manual_seed(0)
    crops = Augment((50, 50), crop_area=0.2, flip=True)(ramp) * 255 / 250
    height, width = ((crops[:, axis, -1, -1] - crops[:, axis, 0, 0]) * 50 / 49 for axis in (0, 1))
    area, ratio = height * width.abs(), width.abs() / height
    assert 0.19 < area.min() < 0.3 and 0.9 < area.max() <= 1
    assert ratio.min() > 0.74 and ratio.max() < 1.35
    assert 20 < (width < 0).sum() < 44


def test_a_shift_moves_without_zoom_and_repeats_the_edge(ramp):
    draws = torch.zeros(DRAWS, 1).index_fill(0, torch.tensor([3]), 1)
    rows, columns = Augment((250, 250), shift=0.1)(ramp[:1], draws)[0, :2] * 255
    torch.testing.assert_close(rows[:, 0], (torch.arange(250.0) - 25).clamp(min=0), atol=0.01, rtol=0)
    torch.testing.assert_close(columns[0], (torch.arange(250.0) + 25).clamp(max=249), atol=0.01, rtol=0)


@pytest.mark.parametrize("mixed", [False, True])
def test_full_augmentation_follows_the_seed_and_stays_in_range(pixels, mixed):
    views = TwoCrops(Augment((16, 16), 0.2, flip=True, jitter=1, blur=0.5, randaugment=True, gray=0.2))
    drawn = []
    for _ in range(2):
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            drawn.append(torch.stack(views(pixels.repeat(10, 1, 1, 1))))
    assert torch.equal(*drawn) and not torch.equal(*drawn[0])
    assert drawn[0].min() >= 0 and drawn[0].max() <= 1


def test_patches_lie_the_offset_apart(ramp):
    first, second = TwoPatches((16, 16), side=0.4, offset=0.3)(ramp)
    apart = (first - second)[:, :2].mean((2, 3)).abs() * 255 / 250
    torch.testing.assert_close(apart, torch.full_like(apart, 0.3), atol=0.005, rtol=0)


@pytest.mark.parametrize("bicubic", [False, True])
def test_shrinking_in_uint8_is_within_a_gray_level_or_two(bicubic):
    pixels = torch.randint(40, 215, (3, 90, 150, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    rough, exact = (resize(pixels, (32, 64), bicubic) for resize in (whole_in_uint8, whole))
    torch.testing.assert_close(rough, exact, atol=1.5 / 255, rtol=0)
