import struct
import zlib

import kornia_rs
import numpy as np
import pytest
from PIL import Image

from viewlearn.data import Preprocessing, check_dataset, load_dataset, read_images
from viewlearn.errors import InputError

NOISE = np.random.default_rng(1).integers(0, 256, (8, 8, 3), np.uint8)
TWELVE_BITS = np.random.default_rng(2).integers(0, 4096, (8, 8, 3), np.uint16)


def pixels_by_name(folder, size=8, **options):
    data = load_dataset(folder, size=size, **options)
    return dict(zip(data.names, data.pixels.astype(int), strict=True))


def rotated_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def test_lossless_formats_give_one_picture_and_one_hash_whatever_their_names(tmp_path, save):
    for name in ("a.png", "b.BMP", "c.Tiff"):
        save(name, NOISE)
    save("d.webp", NOISE, lossless=True)
    save("e.JPG", NOISE, format="PNG")
    data = load_dataset(tmp_path, size=8)
    assert len(data.names) == 5
    assert (data.pixels == NOISE).all()
    assert {*data.hashes, *load_dataset(tmp_path, size=4).hashes} == {data.hashes[0]}


def test_the_whole_image_is_resized_with_antialiasing(tmp_path, save):
    wide = np.zeros((16, 128), np.uint8)
    wide[:, :16] = 255
    save("wide.png", wide)
    save("stripes.png", np.tile(np.uint8([0, 255]), (64, 32)))
    pixels = pixels_by_name(tmp_path)
    assert pixels["wide.png"][:, 0].min() > 200
    assert np.abs(pixels["stripes.png"] - 128).max() < 10


@pytest.mark.parametrize(
    ("name", "mode", "color", "shown"),
    [
        ("a.png", "L", 90, (90, 90, 90)),
        ("a.png", "1", 1, (255, 255, 255)),
        ("a.png", "P", (200, 30, 10), (200, 30, 10)),
        ("a.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("a.png", "RGBA", (255, 0, 0, 128), (255, 127, 127)),
        ("a.png", "LA", (0, 0), (255, 255, 255)),
    ],
)
def test_modes_look_as_in_a_viewer_on_white(tmp_path, save, name, mode, color, shown):
    save(name, Image.new(mode, (8, 8), color))
    assert np.abs(pixels_by_name(tmp_path)[name] - shown).max() <= 2


def test_a_transparent_palette_entry_is_white(tmp_path, save):
    save("a.png", Image.new("P", (8, 8), (200, 30, 10)), transparency=0)
    assert (pixels_by_name(tmp_path)["a.png"] == 255).all()


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [("png", "u2", 65535), ("png", "u2", 4095), ("tif", ">u2", 1023), ("tif", "f4", 1), ("tif", "f4", 255)],
)
def test_deep_images_share_the_white_of_the_data_set(tmp_path, save, suffix, dtype, white):
    dim = save(f"dim.{suffix}", np.full((8, 8), 0.2 * white).astype(dtype))
    save(f"bright.{suffix}", np.full((8, 8), 0.8 * white).astype(dtype))
    data = load_dataset(tmp_path, size=8)
    assert data.preprocessing == Preprocessing(8, white)
    assert data.pixels[:, 0, 0, 0].tolist() == [204, 51]
    assert (next(read_images(dim, data.preprocessing)).pixels == 51).all()


def test_a_given_white_is_kept(tmp_path, save):
    save("a.png", np.full((8, 8), 819, np.uint16))
    assert (pixels_by_name(tmp_path, white=4095)["a.png"] == 51).all()


def test_sixteen_bit_color_keeps_its_low_bits(tmp_path):
    kornia_rs.io.write_image_png_u16(str(tmp_path / "a.png"), TWELVE_BITS, "rgb")
    kornia_rs.io.write_image_tiff_u16(str(tmp_path / "b.tif"), TWELVE_BITS, "rgb")
    opaque = np.dstack([TWELVE_BITS, np.full((8, 8), 65535, np.uint16)])
    kornia_rs.io.write_image_png_u16(str(tmp_path / "c.png"), opaque, "rgba")
    assert (load_dataset(tmp_path, size=8).pixels == np.rint(TWELVE_BITS / 4095 * 255)).all()


@pytest.mark.parametrize("order", ["<", ">"])
def test_compressed_and_rotated_sixteen_bit_color_tiff(tmp_path, order):
    strip = zlib.compress(np.rot90(TWELVE_BITS).astype(f"{order}u2").tobytes())
    strip += bytes(len(strip) % 2)
    # Width, height, bits, deflate, RGB, the strip's offset, rotation, channels, the strip's length
    tags = {256: 8, 257: 8, 258: 16, 259: 8, 262: 2, 273: 8, 274: 6, 277: 3, 279: len(strip)}
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    entries = b"".join(struct.pack(f"{order}HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(header + strip + struct.pack(f"{order}H", 9) + entries + bytes(4))
    assert (load_dataset(tmp_path, size=8).pixels == np.rint(TWELVE_BITS / 4095 * 255)).all()


def test_float_color_tiff(tmp_path):
    kornia_rs.io.write_image_tiff_f32(str(tmp_path / "a.tif"), NOISE.astype(np.float32) / 255, "rgb")
    assert (pixels_by_name(tmp_path)["a.tif"] == NOISE).all()


def test_a_deep_tiff_in_which_zero_is_white(tmp_path, save):
    save("a.tif", np.zeros((8, 8), np.uint16), tiffinfo={262: 0})
    assert (pixels_by_name(tmp_path)["a.tif"] == 255).all()


def test_negative_values_are_reported(tmp_path, save):
    save("a.tif", np.linspace(-1000, 3000, 64, dtype=np.int32).reshape(8, 8))
    assert any("below 0" in note for note in load_dataset(tmp_path, size=8).notes)


@pytest.mark.parametrize(
    ("image", "white"),
    [(TWELVE_BITS, None), (NOISE.astype(float), None), (TWELVE_BITS * 16, 4095), (NOISE / 255, 4095)],
)
def test_an_image_on_another_scale_than_the_model_is_not_read_as_black_or_white(image, white):
    assert 0 in next(read_images(image, Preprocessing(8, white))).errors


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_exif_rotation_is_applied(tmp_path, save, suffix):
    upright = np.zeros((32, 16), np.uint8)
    upright[:16] = 255
    save(f"a.{suffix}", np.rot90(upright), exif=rotated_exif())
    pixels = pixels_by_name(tmp_path)[f"a.{suffix}"]
    assert pixels[:3].min() > 240
    assert pixels[5:].max() < 15


def test_a_large_photo_has_one_hash_at_every_size(tmp_path, save):
    save("a.jpg", Image.fromarray(NOISE).resize((1200, 1000)))
    assert load_dataset(tmp_path, size=16).hashes == load_dataset(tmp_path, size=512).hashes


def test_all_unreadable_files_are_named_at_once(tmp_path, table, save):
    whole = save("cut.jpg", Image.fromarray(NOISE).resize((200, 200))).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    with pytest.raises(InputError) as caught:
        load_dataset(table("path,y\na.png,1\ngone.jpg,2\ncut.jpg,3\nempty.jpg,4\npage.jpg,5\n"), size=8)
    expected = ["3 (gone.jpg): no such", "4 (cut.jpg): damaged", "5 (empty.jpg): the", "6 (page.jpg): not an"]
    for line, start in zip(str(caught.value).splitlines(), expected, strict=True):
        assert f"row {start}" in line


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, save, side):
    content = bytearray(save("a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    assert "limit of 120,000,000 pixels" in check_dataset(tmp_path, size=8).problems[0]


def test_gray_is_noticed_also_when_stored_as_rgb(tmp_path, save):
    save("a.jpg", NOISE[..., [0, 0, 0]])
    save("b.png", NOISE[..., 1])
    assert load_dataset(tmp_path, size=8).gray
    save("c.png", NOISE)
    assert not load_dataset(tmp_path, size=8).gray


def test_the_size_may_follow_the_typical_side(tmp_path, save):
    for side in (10, 20, 90):
        save(f"{side}.png", np.zeros((side, side), np.uint8))
    assert load_dataset(tmp_path, size=lambda side: side + 1).pixels.shape == (3, 21, 21, 3)
    with pytest.raises(InputError, match="512"):
        load_dataset(tmp_path, size=513)
