"""`viewlearn export`: a model for use without viewlearn."""

import contextlib
import io
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from viewlearn.errors import InputError
from viewlearn.files import atomically, free_file
from viewlearn.models.encoders import PlainEncoder
from viewlearn.models.model import Model
from viewlearn.models.saving import load, write_tensors
from viewlearn.runs import Result
from viewlearn.settings import ExportSettings


def export(run: str | Path | None = None, **options: Any) -> Result:
    """Write a model as ONNX, or its encoder's weights as safetensors."""
    settings = ExportSettings.resolve(run=run, **options)
    out = free_file(settings.out or Path(f"model.{settings.format}").absolute(), settings.overwrite)
    model = load(settings.run)
    if settings.format == "onnx":
        _write_onnx(model, out)
    else:
        # A lone tower keeps its own key names, so that timm loads it strictly.
        encoder = model.encoder
        write_tensors((encoder.tower if isinstance(encoder, PlainEncoder) else encoder).state_dict(), out)
    return Result(out, {"bytes": out.stat().st_size}, settings.run)


def _write_onnx(model: Model, out: Path) -> None:
    """uint8 `pixels` (N, height, width, 3) → `prediction` (N,), or `features` for a model without a head."""
    if find_spec("onnxscript") is None:
        raise InputError("ONNX export needs two more packages: pip install onnx onnxscript")
    head = model.outputs[0] if model.outputs else None
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            model if head else model.members[0],
            (torch.zeros(2, *model.preprocessing.size, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["prediction" if head else "features"],
            dynamic_shapes=({0: "images"},),
            dynamo=True,
        )
    assert program is not None
    if head and head.target.levels:
        program.model.metadata_props["levels"] = json.dumps(head.target.levels)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of the exporting machine.
    with atomically(out) as draft:
        program.save(draft, external_data=False)
