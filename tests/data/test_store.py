import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from viewlearn.data import load_dataset, store, to_files, trim_cache
from viewlearn.errors import InputError


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VIEWLEARN_CACHE", str(folder))
    return folder


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_a_warm_start_decodes_nothing_and_maps_the_store_read_only(tmp_path, save, monkeypatch):
    save("a.png", np.full((8, 8), 7, np.uint8))
    assert load_dataset(tmp_path, size=(8, 8)).pixels.mode == "r"  # Any other map must fit into memory.
    monkeypatch.setattr(store, "decode", None)
    assert (load_dataset(tmp_path, size=(8, 8)).pixels == 7).all()


@pytest.mark.parametrize("change_time", [True, False])
def test_a_changed_file_is_noticed_and_its_old_store_removed(tmp_path, save, cache, monkeypatch, change_time):
    if not change_time:  # As on Windows
        monkeypatch.setattr(store, "_HAS_CHANGE_TIME", False)
    status = save("a.bmp", np.full((8, 8), 1, np.uint8)).stat()
    before = load_dataset(tmp_path, size=(8, 8))
    while tmp_path.joinpath("a.bmp").stat().st_ctime_ns == status.st_ctime_ns:  # Clocks of disks are coarse.
        os.utime(save("a.bmp", np.full((8, 8), 2, np.uint8)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (load_dataset(tmp_path, size=(8, 8)).pixels == 2).all()
    assert (before.pixels == 1).all()
    assert len(list(cache.rglob("pixels.bin"))) == 1


def test_an_interrupted_build_leaves_nothing(tmp_path, save, cache, monkeypatch):
    save("a.png")
    monkeypatch.setattr(store, "decode", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_dataset(tmp_path, size=(8, 8))
    assert not list(cache.rglob("pixels.bin"))


def test_a_store_that_was_partly_deleted_is_rebuilt(tmp_path, save, cache):
    save("a.png", np.full((8, 8), 7, np.uint8))
    load_dataset(tmp_path, size=(8, 8))
    next(cache.rglob("pixels.bin")).unlink()
    assert (load_dataset(tmp_path, size=(8, 8)).pixels == 7).all()


def stored_sides(cache):
    return sorted(round((file.stat().st_size / 3) ** 0.5) for file in cache.rglob("pixels.bin"))


def test_the_least_recently_used_store_makes_room(tmp_path, save, cache, monkeypatch):
    monkeypatch.setenv("VIEWLEARN_CACHE_GB", "70e-6")  # Two stores
    save("a.png")
    for side in (100, 101, 100, 102):
        load_dataset(tmp_path, size=(side, side))
        time.sleep(0.02)
    assert stored_sides(cache) == [100, 102]


def test_trimming_spares_what_is_in_use_or_recent_or_not_ours(tmp_path, save, cache, monkeypatch):
    monkeypatch.setenv("VIEWLEARN_CACHE_GB", "0")
    save("a.png")
    held = load_dataset(tmp_path, size=(8, 8))
    days = {"features/a": 0, "features/b": 2, "memory/c": 2, "memory/d": 60}
    files = {cache / (name + "0" * 15): age for name, age in days.items()} | {cache / "images/mine.png": 60}
    for file, age in files.items():
        file.parent.mkdir(exist_ok=True)
        file.write_text("content")
        os.utime(file, (time.time() - age * 86400,) * 2)
    trim_cache()
    assert [file.exists() for file in files] == [True, False, True, False, True]
    assert stored_sides(cache) == [8]
    del held
    trim_cache()
    assert stored_sides(cache) == []


def test_images_from_memory_stay_as_long_as_a_recent_table_names_them(cache, monkeypatch):
    monkeypatch.setenv("VIEWLEARN_CACHE_GB", "0")
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    old, _ = to_files(images), to_files(images[:2])
    for file in cache.glob("memory/**/*.*"):
        os.utime(file, (0, 0))
    recent = to_files(images[:2])
    trim_cache()
    assert not Path(old).exists()
    assert len(list(cache.rglob("*.png"))) == 2
    assert (load_dataset(recent, size=(8, 8)).pixels == images[:2]).all()


def test_an_unusable_cache_is_named(tmp_path, save, monkeypatch):
    monkeypatch.setenv("VIEWLEARN_CACHE", str(save("a.png")))
    with pytest.raises(InputError, match="VIEWLEARN_CACHE"):
        load_dataset(tmp_path, size=(8, 8))


def test_two_processes_share_one_store_and_import_neither_torch_nor_an_unneeded_decoder(tmp_path, save, cache):
    for shade in range(250):
        save(f"{shade:03}.png", np.full((8, 8), shade, np.uint8))
    script = (
        "import sys; from viewlearn.data import load_dataset;"
        "assert load_dataset(sys.argv[1], size=(64, 64)).pixels[:, 9, 9, 0].tolist() == list(range(250));"
        "assert not {'torch', 'pydicom', 'tifffile', 'imagecodecs', 'pi_heif'} & set(sys.modules)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(cache.rglob("pixels.bin"))) == 1
