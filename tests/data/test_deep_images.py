import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from viewlearn.data import Preprocessing, check_dataset, load_dataset, read_images
from viewlearn.errors import InputError

SIZE = (16, 16)
COLOR = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize(
        SIZE, Image.Resampling.BICUBIC
    )
)
GRAY = np.add.outer(np.arange(16), 16 * np.arange(16))  # From 0 to 255


def in_bits(values, bits):
    return np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)


def load(folder):
    """The data set, once it is known that a model would see the same pixels when it predicts."""
    data = load_dataset(folder, size=SIZE)
    assert np.array_equal(next(read_images(folder, data.preprocessing)).pixels, data.pixels)
    return data


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [("png", "u2", 65535), ("png", "u2", 4095), ("tif", ">u2", 1023), ("tif", "f4", 1), ("tif", "f4", 255)],
)
def test_deep_images_share_the_white_of_the_data_set(tmp_path, save, suffix, dtype, white):
    save(f"dim.{suffix}", np.full(SIZE, 0.2 * white).astype(dtype))
    save(f"bright.{suffix}", np.full(SIZE, 0.8 * white).astype(dtype))
    data = load(tmp_path)
    assert (data.preprocessing.black, data.preprocessing.white) == (0, white)
    assert data.pixels[:, 0, 0, 0].tolist() == [204, 51]


@pytest.mark.parametrize(
    ("dtype", "black", "white"), [("f4", -30, -5), ("i2", -1000, 1040), ("f8", 295, 310), ("u2", 29000, 31040)]
)
def test_values_that_do_not_start_at_zero_get_one_black_point(tmp_path, dtype, black, white):
    for name, values in (("a", GRAY), ("b", GRAY // 2)):
        tifffile.imwrite(tmp_path / f"{name}.tif", (black + values / 255 * (white - black)).astype(dtype))
    assert (load(tmp_path).pixels[..., 0] == [GRAY, GRAY // 2]).all()


@pytest.mark.parametrize(
    ("dtype", "spoil"),
    [
        ("u2", {(3, 3): 65535}),
        ("u2", {(3, 3): 65535, (9, 5): 30000}),
        ("u2", {(3, 3): 65535, (3, 4): 65535, (4, 3): 65535, (4, 4): 65535}),
        ("f4", {(3, 3): -3e38, (3, 4): -3e38, (4, 3): -3e38, (4, 4): -3e38, (9, 5): np.nan}),
    ],
    ids=["hot pixel", "hot pixels", "marker", "no data"],
)
def test_stray_values_do_not_set_the_scale(tmp_path, dtype, spoil):
    values = in_bits(GRAY, 12).astype(dtype)
    for place, value in spoil.items():
        values[place] = value
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert (load(tmp_path).pixels[0, ..., 0] != GRAY).sum() == len(spoil)


def test_twelve_bit_files_beside_sixteen_bit_ones(tmp_path, save):
    for name, values, bits in (("a", GRAY, 12), ("b", GRAY // 2, 12), ("c", GRAY, 16), ("d", GRAY // 2, 16)):
        save(f"{name}.png", in_bits(values, bits))
    data = load(tmp_path)
    assert (data.pixels[..., 0] == [GRAY, GRAY // 2] * 2).all()
    assert any("Bit depths are mixed" in note for note in data.notes)


def test_dim_images_are_not_taken_for_another_bit_depth(tmp_path, save):
    for step in range(8):
        save(f"{step}.png", in_bits(GRAY / 2**step, 16))
    data = load(tmp_path)
    assert data.pixels.max((1, 2, 3)).tolist() == [255, 128, 64, 32, 16, 8, 4, 2]
    assert any("nearly flat on that scale: 2" in note for note in data.notes)


def test_one_file_in_other_units_is_named_and_does_not_flatten_the_rest(tmp_path):
    for row in range(12):
        tifffile.imwrite(tmp_path / f"{row}.tif", GRAY / 5 * (1000 if row == 5 else 1))
    (problem,) = check_dataset(tmp_path, size=SIZE).problems
    assert "5.tif" in problem
    assert "another scale" in problem


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 4095), (">u2", 65535), ("f4", 1)])
def test_white_is_zero_beside_black_is_zero(tmp_path, dtype, white):
    values = GRAY / 255 * white if white == 1 else np.rint(GRAY / 255 * white)
    tifffile.imwrite(tmp_path / "a.tif", values.astype(dtype))
    tifffile.imwrite(tmp_path / "b.tif", (white - values).astype(dtype), photometric="miniswhite")
    assert (load(tmp_path).pixels[..., 0] == GRAY).all()


def test_deep_color_in_every_layout(tmp_path):
    values = in_bits(COLOR, 12)
    planes, opaque = values.transpose(2, 0, 1), np.dstack([values, np.full(SIZE, 65535, np.uint16)])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    (tmp_path / "b.png").write_bytes(imagecodecs.png_encode(opaque))
    (tmp_path / "c.jp2").write_bytes(imagecodecs.jpeg2k_encode(values, reversible=True))
    tifffile.imwrite(tmp_path / "d.tif", values, compression="lzw", byteorder=">")
    tifffile.imwrite(tmp_path / "e.tif", planes, photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "f.tif", opaque, bigtiff=True, tile=SIZE)
    tifffile.imwrite(tmp_path / "g.tif", values.astype(np.float32), photometric="rgb")
    tifffile.imwrite(tmp_path / "h.tif", planes, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "i.tif", np.stack([planes, 0 * planes]), imagej=True, metadata={"axes": "ZCYX"})
    stack = np.stack([planes, 0 * planes], axis=1)
    tifffile.imwrite(tmp_path / "j.ome.tif", stack, photometric="minisblack", metadata={"axes": "CZYX"})
    assert (load(tmp_path).pixels == COLOR).all(axis=(1, 2, 3)).tolist() == [True] * 10


@pytest.mark.parametrize("count", [2, 4, 5])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_no_channel_of_an_imagej_file_is_lost(tmp_path, count, dtype):
    channels = np.zeros((count, *SIZE), dtype)
    channels[range(count), range(count)] = np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    colors = {tuple(color) for color in load(tmp_path).pixels[0, : count + 1, 0]}
    assert len(colors) == count + 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_photo(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", in_bits(GRAY, 16), extratags=[(274, "H", 1, orientation)])
    photo = Image.fromarray(GRAY.astype(np.uint8))
    photo.getexif()[274] = orientation
    assert (load(tmp_path).pixels[0, ..., 0] == ImageOps.exif_transpose(photo)).all()


def test_a_model_of_format_1_reads_deep_files_as_it_was_trained_on_them(tmp_path):
    values = in_bits(GRAY, 12)
    tifffile.imwrite(tmp_path / "a.tif", np.stack([values, 0 * values]), imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "b.tif", values.astype(np.float32) - 2048)
    tifffile.imwrite(tmp_path / "c.tif", in_bits(COLOR, 12))
    old = Preprocessing(SIZE, white=4095)
    for pixels in (next(read_images(tmp_path, old)).pixels, load_dataset(tmp_path, size=old).pixels):
        assert (pixels[0] == GRAY[..., None]).all()
        assert (pixels[1, ..., 0] == np.rint((values - 2048.0).clip(0) / 4095 * 255)).all()
        assert (pixels[2] == COLOR).all()


@pytest.mark.parametrize(
    ("image", "black", "white"),
    [
        (in_bits(GRAY, 12), 0, None),
        (GRAY * 3.3, 0, None),
        (in_bits(GRAY, 16), 0, 4095),
        (GRAY / 255, 0, 4095),
        (GRAY / 10, 295, 310),
    ],
)
def test_an_image_on_another_scale_than_the_model_is_not_read_as_black_or_white(image, black, white):
    with pytest.raises(InputError, match="holds"):
        next(read_images(image, Preprocessing(SIZE, white, black)))
