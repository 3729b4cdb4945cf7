"""What pretrained networks have computed, kept in the cache from one run to the next."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from viewlearn.data import cache_folder, mark_used, trim_cache
from viewlearn.models.saving import write_tensors


def write(subject: object, part: object, tensors: dict[str, Tensor]) -> None:
    """`subject` and `part` go by their `repr`."""
    trim_cache(sum(tensor.nbytes for tensor in tensors.values()))
    write_tensors(tensors, _folder() / f"{_digest(subject)[:24]}-{_digest(part)[:16]}.safetensors")


def read(subject: object, wanted: Callable[[Any], bool] = lambda _: True) -> Iterator[dict[str, Tensor]]:
    """The parts that are `wanted`, as judged from their open files."""
    for file in _folder().glob(f"{_digest(subject)[:24]}-*"):
        try:
            with safe_open(file, "pt") as saved:
                if wanted(saved):
                    mark_used(file)
                    yield {name: saved.get_tensor(name) for name in saved.keys()}  # noqa: SIM118 (it is no dict)
        except (OSError, SafetensorError):
            continue  # Evicted meanwhile, or damaged: it is computed again.


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _folder() -> Path:
    return cache_folder() / "features"
