"""Compiles a loop's `embed` for the length of a stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._dynamo.exc import TorchDynamoException

from viewlearn import hardware
from viewlearn.console import say
from viewlearn.training.loop import Loop
from viewlearn.views.color import ColorTransform


@contextmanager
def compiled(loop: Loop) -> Iterator[None]:
    """Where it is wanted or pays. If the compiler fails, the stage runs eagerly."""
    wanted = loop.settings.compile
    if not (hardware.compiling_pays(loop.steps) if wanted is None else wanted):
        yield
        return
    for module in loop.to(hardware.device()).modules():
        if isinstance(module, ColorTransform):
            module.tabulate(hardware.device())
    graphs = hardware.has_gpu() and hardware.world_size() == 1
    eager = loop.embed
    fast = torch.compile(eager, mode="reduce-overhead" if graphs else None, dynamic=False)

    def embed(*inputs: Any) -> Any:
        try:
            return fast(*inputs)
        except TorchDynamoException as error:
            cause = str(error).partition("\n\n")[0]
            say(f"Compiling failed, so training goes on without it: {' '.join(cause.split())[:200]}")
            loop.embed = eager  # type: ignore[method-assign]
            return eager(*inputs)

    loop.embed = embed  # type: ignore[method-assign]
    try:
        yield
    finally:
        del loop.embed
        # All stages run the same code, and torch stops compiling a function after eight versions of it.
        # This also frees the memory of the stage's CUDA graphs.
        torch.compiler.reset()
