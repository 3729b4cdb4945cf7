"""A model as a folder: `model.json` and `model.safetensors`. Loading needs no pickle, data or network."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as serialize

from viewlearn.errors import InputError
from viewlearn.files import atomically, write_text
from viewlearn.models.config import FORMAT, ModelConfig
from viewlearn.models.custom import CUSTOM
from viewlearn.models.migration import from_format_1
from viewlearn.models.model import Model
from viewlearn.models.neighbors import Familiarity


def write_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    with atomically(path) as draft:
        # Copies, since some networks use one tensor in several places, which safetensors refuses.
        copies = {name: t.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in tensors.items()}
        draft.write_bytes(serialize(copies))


def save(model: Model, folder: Path) -> None:
    arrays = {"seen": model.seen.view("i8")}
    if len(model.seen_unlabeled):
        arrays["seen_unlabeled"] = model.seen_unlabeled.view("i8")
    if model.familiarity:
        arrays |= {f"familiarity.{name}": array for name, array in asdict(model.familiarity).items()}
    tensors = model.state_dict() | {name: torch.from_numpy(array) for name, array in arrays.items()}
    for place, member in enumerate(model.members):
        if member.bfloat16:  # Its weights hold no more than that.
            own = member.encoder.state_dict(prefix=f"members.{place}.encoder.")
            tensors |= {name: w.bfloat16() for name, w in own.items() if ".tower." in name and w.is_floating_point()}
    write_tensors(tensors, folder / "model.safetensors")
    write_text(folder / "model.json", json.dumps(model.config.model_dump(mode="json")) + "\n")


def load(run: str | Path, encoder: torch.nn.Module | None = None, *, exact: bool = False) -> Model:
    """The model of a run folder, or of a `model/` folder by itself.

    A model holds no code. One that was trained with a module of your own needs such a module as `encoder`.
    With `exact` it computes in float32, as its ONNX file does, also where bfloat16 or int8 would be faster.
    """
    run = Path(run).expanduser()
    folder = run if (run / "model.json").exists() else run / "model"
    if (run / "config.yaml").exists() and not (run / "metrics.json").exists():
        raise InputError(f"the run {run} is not finished: `viewlearn resume` goes on with it")
    if not (folder / "model.json").exists():
        raise InputError(f"{run} is not a run folder: it has no model/model.json")
    try:
        model = _read(folder, encoder)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, RuntimeError, OSError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        fault = "is damaged" if encoder is None else "was trained with another encoder, or is damaged"
        raise InputError(f"the model in {folder} {fault}: {cause}") from error
    for member in model.members:
        member.exact = exact
    return model


def _read(folder: Path, encoder: torch.nn.Module | None) -> Model:
    saved = json.loads((folder / "model.json").read_bytes())
    if saved["format"] > FORMAT:
        raise InputError(
            f"the model in {folder} has format {saved['format']}, and this viewlearn reads up to {FORMAT}: "
            "upgrade viewlearn"
        )
    tensors = load_file(folder / "model.safetensors")
    if saved["format"] == 1:
        saved, tensors = from_format_1(saved, tensors)
    with torch.random.fork_rng(devices=[]):
        model = Model.build(ModelConfig.model_validate(saved), encoder)
    if encoder is not None and all(member.encoder.config.architecture != CUSTOM for member in model.members):
        raise InputError(f"the model in {folder} brings its own architecture: leave out `encoder`")
    model.seen = tensors.pop("seen").numpy().view("u8")
    if "seen_unlabeled" in tensors:
        model.seen_unlabeled = tensors.pop("seen_unlabeled").numpy().view("u8")
    if names := [name for name in tensors if name.startswith("familiarity.")]:
        model.familiarity = Familiarity(**{name.split(".")[1]: tensors.pop(name).numpy() for name in names})
    model.load_state_dict(tensors)
    return model.eval()
