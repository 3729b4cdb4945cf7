"""Pretrained weights: from Hugging Face's hub or its cache, or from a file of the user's."""

import pickle
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from viewlearn.errors import InputError

# The default weights are those that were measured.
REVISIONS = {
    "convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
}
TIMEOUTS = 2, 20, 20, 20  # Seconds to connect, and then to read, write and wait
WRAPPERS = ("state_dict", "model", "model_state_dict")  # Keys under which training scripts keep the weights


def hub_source(name: str, configuration: Any) -> dict[str, Any]:
    """Where timm is to take an architecture's weights from. Cached ones are used without asking the hub."""
    from huggingface_hub import constants, try_to_load_from_cache

    if not (repository := configuration and configuration.hf_hub_id):
        return {}
    revision = REVISIONS.get(name)
    if not configuration.hf_hub_filename:
        cached = try_to_load_from_cache(repository, "model.safetensors", revision=revision)
        if isinstance(cached, str):
            return {"file": cached, "custom_load": False}
    # The hub's client would try again for most of a minute, and for each network anew.
    if not constants.HF_HUB_OFFLINE and not _answers(constants.ENDPOINT):
        raise ConnectionError(f"they are not in the cache, and {constants.ENDPOINT} does not answer")
    return {"hf_hub_id": f"{repository}@{revision}"} if revision else {}


@cache
def _answers(address: str) -> bool:
    from huggingface_hub import get_session

    try:
        get_session().head(address, timeout=TIMEOUTS, follow_redirects=False)
    except Exception:  # The errors are those of whichever HTTP library its version uses.
        return False
    return True


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, or of a torch file, which is read without running any code."""
    try:
        safetensors = path.suffix.lower() == ".safetensors"
        saved: Any = load_file(path) if safetensors else torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not a file of weights alone: give a .safetensors file, or `torch.save(network.state_dict(), …)`"
        ) from error
    saved = saved if isinstance(saved, dict) else {}
    saved = next((saved[key] for key in WRAPPERS if isinstance(saved.get(key), dict)), saved)
    return {str(name): tensor for name, tensor in saved.items() if isinstance(tensor, Tensor)}


def without_prefix(weights: dict[str, Tensor], wanted: Collection[str]) -> dict[str, Tensor]:
    """The weights under the one prefix, such as `module.` or `backbone.`, that has all the `wanted` names."""
    first = next(iter(wanted))
    prefixes = {name.removesuffix(first) for name in weights if f".{name}".endswith(f".{first}")}
    whole = sorted(prefix for prefix in prefixes if all(prefix + name in weights for name in wanted))
    if len(whole) > 1 and whole[0]:
        raise ValueError(f"the file holds several such networks ({', '.join(whole)}): save one by itself")
    if not whole:
        prefix = min(prefixes, default="")
        missing = [name for name in wanted if prefix + name not in weights]
        raise ValueError(f"the file lacks {len(missing)} of its {len(wanted)} tensors, such as {missing[0]}")
    return {name.removeprefix(whole[0]): tensor for name, tensor in weights.items() if name.startswith(whole[0])}
