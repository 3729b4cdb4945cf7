"""`viewlearn embed`."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from viewlearn import hardware
from viewlearn.commands.inputs import image_settings
from viewlearn.data import Images
from viewlearn.files import atomically, free_file
from viewlearn.models.saving import load
from viewlearn.runs import Result, announce_hardware
from viewlearn.settings import EmbedSettings


def embed(run: str | Path | None = None, images: Images = None, **options: Any) -> Result:
    """Write an .npz file with `paths` (N,) and `features` (N, width). For an array, use `load(run).embed(images)`."""
    settings, images = image_settings(EmbedSettings, images, run=run, **options)
    out = free_file(settings.out or Path("features.npz").absolute(), settings.overwrite)
    model, names = load(settings.run).encoder_alone(), []
    unreadable: list[str] = []
    announce_hardware(training=False)
    parts = model.read(images, sharded=True, folder=settings.folder)
    if hardware.rank():
        for _ in parts:  # Going through them does this process's share.
            pass
        return Result(out, {})
    # The features wait on disk, so that memory does not grow with their number.
    with atomically(out) as draft, tempfile.TemporaryFile(dir=draft.parent) as waiting:
        for part in parts:
            waiting.write(part.embeddings.tobytes())
            names += part.names
            unreadable += part.unreadable.values()
        waiting.seek(0)
        with zipfile.ZipFile(draft, "w") as archive:
            with archive.open("paths.npy", "w", force_zip64=True) as member:
                np.save(member, np.array(names))
            with archive.open("features.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": (len(names), model.encoder.pooled_width)}
                np.lib.format.write_array_header_1_0(member, header)
                shutil.copyfileobj(waiting, member)
    return Result(
        out, {"images": len(names), "width": model.encoder.pooled_width, "problems": unreadable}, settings.run
    )
