import os
import subprocess
import sys

import numpy as np
import pytest

from viewlearn.data import load_dataset, store
from viewlearn.errors import InputError


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VIEWLEARN_CACHE", str(folder))
    return folder


def interrupt(source):
    raise KeyboardInterrupt


def test_a_warm_start_decodes_nothing_and_writes_never_reach_the_cache(tmp_path, save, monkeypatch):
    save("a.png", np.full((8, 8), 7, np.uint8))
    load_dataset(tmp_path, size=8).pixels[:] = 0
    monkeypatch.setattr(store, "decode", None)
    assert (load_dataset(tmp_path, size=8).pixels == 7).all()


def test_a_changed_file_is_noticed_and_its_old_store_removed(tmp_path, save, cache):
    status = save("a.bmp", np.full((8, 8), 1, np.uint8)).stat()
    before = load_dataset(tmp_path, size=8)
    while tmp_path.joinpath("a.bmp").stat().st_ctime_ns == status.st_ctime_ns:  # Clocks of disks are coarse.
        os.utime(save("a.bmp", np.full((8, 8), 2, np.uint8)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (load_dataset(tmp_path, size=8).pixels == 2).all()
    assert (before.pixels == 1).all()
    assert len(list(cache.rglob("pixels.bin"))) == 1


def test_an_interrupted_build_leaves_nothing(tmp_path, save, cache, monkeypatch):
    save("a.png")
    monkeypatch.setattr(store, "decode", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_dataset(tmp_path, size=8)
    assert not list(cache.rglob("pixels.bin"))


def test_a_store_that_was_partly_deleted_is_rebuilt(tmp_path, save, cache):
    save("a.png", np.full((8, 8), 7, np.uint8))
    load_dataset(tmp_path, size=8)
    next(cache.rglob("pixels.bin")).unlink()
    assert (load_dataset(tmp_path, size=8).pixels == 7).all()


def test_an_unusable_cache_is_named(tmp_path, save, monkeypatch):
    monkeypatch.setenv("VIEWLEARN_CACHE", str(save("a.png")))
    with pytest.raises(InputError, match="VIEWLEARN_CACHE"):
        load_dataset(tmp_path, size=8)


def test_two_processes_share_one_store_and_import_no_torch(tmp_path, save, cache):
    for shade in range(250):
        save(f"{shade:03}.png", np.full((8, 8), shade, np.uint8))
    script = (
        "import sys; from viewlearn.data import load_dataset;"
        "assert load_dataset(sys.argv[1], size=64).pixels[:, 9, 9, 0].tolist() == list(range(250));"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(cache.rglob("pixels.bin"))) == 1
