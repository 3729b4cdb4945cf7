import base64
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from viewlearn.data import check_dataset, load_dataset, read_images
from viewlearn.errors import InputError

NOISE = np.random.default_rng(1).integers(0, 256, (8, 8, 3), np.uint8)
# White above black, 64 × 32, stored on its side. The library that reads HEIC cannot write it.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB7AABAAAAAAAAAIAAAgAAAAACbAABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAKxtZGF0AAAAfCgBrxOA+FDQ"
    "p9Q/dMzsBf/+PhNSKMJXXF26ux30LCIMqrGDpRnviS33ZMIoSCI8O3hNLgAW1LWzfbtPTJFsq0Ci0XNJePbpOevd+lq1/ZeEBFiHGMOj2fTO0lcl"
    "twFVaE7ifRkmhv3aNOe+PpHd81Qt7E64xSAclIyZ5GUAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAA="
)


def pixels_by_name(folder, size=(8, 8), **options):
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
    data = load_dataset(tmp_path, size=(8, 8))
    assert len(data.names) == 5
    assert (data.pixels == NOISE).all()
    assert {*data.hashes, *load_dataset(tmp_path, size=(4, 4)).hashes} == {data.hashes[0]}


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


def test_hashes_stay_those_that_saved_models_remember(tmp_path, save):
    save("a.png", NOISE)
    assert load_dataset(tmp_path, size=(8, 8)).hashes[0] == 5719607732380577173


def test_images_are_found_by_their_content(tmp_path, save):
    save("IM0001", NOISE, format="JPEG")
    save("a.jp2", NOISE)
    save("b.avif", NOISE)
    save("download.php", NOISE, format="PNG")
    save("a.png.bak", NOISE, format="PNG")
    (tmp_path / "notes").write_text("BMI of the patients, by visit")
    pixels = pixels_by_name(tmp_path)
    assert list(pixels) == ["IM0001", "a.jp2", "b.avif", "download.php"]
    assert (pixels["a.jp2"] == NOISE).all()


def test_a_phone_photo_is_read_upright(tmp_path):
    (tmp_path / "IMG_0001.HEIC").write_bytes(HEIC)
    (pixels,) = load_dataset(tmp_path, size=lambda typical, count: typical).pixels
    assert pixels.shape == (64, 32, 3)
    assert pixels[:30].min() > 240 > 15 > pixels[34:].max()


def test_a_large_color_profile_is_no_damage(tmp_path, save):
    save("a.png", NOISE, icc_profile=bytes(1_500_000))
    assert (pixels_by_name(tmp_path)["a.png"] == NOISE).all()


def test_untidy_exif_is_no_damage(tmp_path, save):
    # An orientation, and a resolution that is text where a fraction belongs
    tags = struct.pack("<HHIHxx", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    save("a.jpg", NOISE, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    save("b.jpg", NOISE, exif=b"Exif\0\0nonsense")
    save("c.png", NOISE, exif=b"Exif\0\0nonsense")
    pixels = pixels_by_name(tmp_path)
    assert (np.rot90(pixels["a.jpg"]) == pixels["b.jpg"]).all()
    assert (pixels["c.png"] == NOISE).all()


def test_a_large_photo_keeps_its_detail_at_a_large_size(tmp_path, save):
    save("a.jpg", np.tile(np.uint8([0, 255]), (1024, 512)), quality=95)
    data = load_dataset(tmp_path, size=(1024, 1024))
    assert data.pixels.std() > 100
    assert np.array_equal(next(read_images(tmp_path, data.preprocessing)).pixels, data.pixels)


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
    assert load_dataset(tmp_path, size=(16, 16)).hashes == load_dataset(tmp_path, size=(1024, 600)).hashes


def test_all_unreadable_files_are_named_at_once(tmp_path, table, save):
    whole = save("cut.jpg", Image.fromarray(NOISE).resize((200, 200))).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    with pytest.raises(InputError) as caught:
        load_dataset(table("path,y\na.png,1\ngone.jpg,2\ncut.jpg,3\nempty.jpg,4\npage.jpg,5\n"), size=(8, 8))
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
    assert "limit of 120,000,000 pixels" in check_dataset(tmp_path, size=(8, 8)).problems[0]


def test_gray_is_noticed_also_when_stored_as_rgb(tmp_path, save):
    save("a.jpg", NOISE[..., [0, 0, 0]])
    save("b.png", NOISE[..., 1])
    assert load_dataset(tmp_path, size=(8, 8)).gray
    save("c.png", NOISE)
    assert not load_dataset(tmp_path, size=(8, 8)).gray


def test_the_size_may_follow_the_typical_upright_height_and_width(tmp_path, save):
    for height in (10, 20, 90):
        save(f"{height}.jpg", np.zeros((4 * height, height), np.uint8), exif=rotated_exif())
    data = load_dataset(tmp_path, size=lambda typical, count: (typical[0] + count, typical[1]))
    assert data.pixels.shape == (3, 23, 80, 3)
    with pytest.raises(InputError, match="1,024"):
        load_dataset(tmp_path, size=(8, 1025))
