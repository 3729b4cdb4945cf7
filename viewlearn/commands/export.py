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

from viewlearn import __version__
from viewlearn.errors import InputError
from viewlearn.files import atomically, free_file
from viewlearn.models.encoders import PlainEncoder
from viewlearn.models.graph import OUTPUTS, Graph, metadata
from viewlearn.models.model import Model
from viewlearn.models.saving import load, write_tensors
from viewlearn.runs import Result
from viewlearn.settings import ExportSettings

LARGEST_FILE = 2**31 - 2**24  # Protocol buffers end at 2 GiB, and the graph needs some of that.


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
    return Result(out, {"bytes": out.stat().st_size, "warnings": model.warnings}, settings.run)


def _write_onnx(model: Model, out: Path) -> None:
    """uint8 `pixels` (N, height, width, 3) → the `OUTPUTS` of a `Graph`, or `features` for a model without a head."""
    if find_spec("onnxscript") is None:
        raise InputError("ONNX export needs two more packages: pip install onnx onnxscript")
    if (size := sum(tensor.nbytes for tensor in model.state_dict().values())) > LARGEST_FILE:
        raise InputError(
            f"this model has {size / 1e9:.1f} GB of weights, and an ONNX file holds 2: fit it with fewer --backbones"
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            Graph(model).eval() if model.outputs else model.members[0],
            (torch.zeros(2, *model.preprocessing.size, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=OUTPUTS if model.outputs else ["features"],
            dynamic_shapes=({0: "images"},),
            dynamo=True,
        )
    assert program is not None
    described = metadata(model) | {"viewlearn": __version__}
    program.model.metadata_props.update({name: json.dumps(value) for name, value in described.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of the exporting machine.
    with atomically(out) as draft:
        program.save(draft, external_data=False)
