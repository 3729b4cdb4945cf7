"""What is chosen for the machine: the device, the precision, the allocator and whether to compile."""

import ctypes
import os
import platform
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import chain, islice
from typing import TypeVar

import torch

from viewlearn.errors import InputError

# A compiled step is about 1.7 times as fast on a GPU and takes half a minute to build.
STEPS_THAT_REPAY_COMPILING = 5_000
T = TypeVar("T")
R = TypeVar("R")


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def local_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def needs_processes(devices: int) -> bool:
    """Whether this process must hand its run to one for each device."""
    if devices == 1 or world_size() > 1:
        return False
    if 0 < (gpus := torch.cuda.device_count()) < devices:
        raise InputError(f"--devices is {devices}, and this machine has {gpus} GPUs")
    return True


def from_first_process(value: T) -> T:
    """The first process's value, in all of them. Every process must call this."""
    if world_size() == 1:
        return value
    if not torch.distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(device())
        torch.distributed.init_process_group()
    torch.distributed.broadcast_object_list(values := [value])
    return values[0]


def device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


@cache
def training_dtype() -> torch.dtype:
    """The fastest type with native support. Emulated bf16 is slower than float32."""
    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def mixed_precision() -> torch.autocast:
    dtype = training_dtype()
    return torch.autocast(device().type, dtype) if dtype != torch.float32 else float32(device())


def float32(on: torch.device) -> torch.autocast:
    """Suspends mixed precision, for color, losses and outputs."""
    return torch.autocast(on.type, enabled=False)


@contextmanager
def exact() -> Iterator[None]:
    """True float32, for predictions. A GPU's convolutions would otherwise round to ten bits."""
    with float32(device()), ExitStack() as stack:
        if device().type == "cuda":  # The flags are the whole process's, and a CPU's threads would race for them.
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield


def map_over_cores(work: Callable[[T], R], batches: Iterator[T]) -> Iterator[R]:
    """Like `map`, with a batch on each core. Cores that share a batch all wait for the one that is decoding.

    The first batch, which may be the only one, gets all cores.
    """
    cores = torch.get_num_threads()
    yield from map(work, islice(batches, 1) if device().type == "cpu" else batches)
    if not (second := list(islice(batches, 1))):
        return
    running: deque[Future[R]] = deque()
    torch.set_num_threads(1)  # Threads that start from now on take this over.
    try:
        with ThreadPoolExecutor(cores) as pool:
            for batch in chain(second, batches):
                running.append(pool.submit(work, batch))
                if len(running) > 2 * cores:
                    yield running.popleft().result()
            yield from (job.result() for job in running)
    finally:
        torch.set_num_threads(cores)


def compiling_pays(steps: int) -> bool:
    """On a CPU the convolutions dominate and compiling takes minutes, so only a GPU qualifies."""
    return (
        torch.cuda.is_available()
        and steps >= STEPS_THAT_REPAY_COMPILING
        and torch.cuda.get_device_capability() >= (7, 0)
        and find_spec("triton") is not None
        and shutil.which("cc") is not None
    )


def fits_on_gpu(size: int) -> bool:
    """Whether so many bytes leave most of the GPU's free memory to the network."""
    return torch.cuda.is_available() and size < torch.cuda.mem_get_info(device())[0] / 3


@cache
def reuse_memory() -> None:
    """Have glibc keep freed blocks. It returns large ones to the system, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)
