"""What is chosen for the machine: the device, the precision, the allocator and whether to compile."""

import atexit
import ctypes
import gc
import os
import platform
import shutil
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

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
    if sys.platform == "win32":
        raise InputError("--devices cannot work on Windows, where torch has no NCCL: leave it out, or run under WSL 2")
    if 0 < (gpus := torch.cuda.device_count()) < devices:
        raise InputError(f"--devices is {devices}, and this machine has {gpus} GPUs")
    return True


def from_first_process(value: T) -> T:
    """The first process's value, in all of them. Every process must call this."""
    if world_size() == 1:
        return value
    _join_processes()
    torch.distributed.broadcast_object_list(values := [value])
    return values[0]


def from_each_in_turn(own: Iterator[T]) -> Iterator[T]:
    """Items that were dealt to the processes like cards, back in their order. Every process must go through them."""
    if world_size() == 1:
        yield from own
        return
    _join_processes()
    while True:
        found: list[T | None] = [None] * world_size()
        torch.distributed.all_gather_object(found, next(own, None))
        yield from (item for item in found if item is not None)
        if found[0] is None:
            return


def _join_processes() -> None:
    if not torch.distributed.is_initialized():
        if has_gpu():
            torch.cuda.set_device(device())
        torch.distributed.init_process_group("nccl" if has_gpu() else "gloo")
        atexit.register(torch.distributed.destroy_process_group)


def device() -> torch.device:
    """Apple's GPU is left alone: it has no float64, which the heads and the intervals compute in."""
    return _own_gpu() if has_gpu() else torch.device("cpu")


def has_gpu() -> bool:
    return torch.cuda.is_available() and not _gpu_fault()


def _own_gpu() -> torch.device:
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


@cache
def _gpu_fault() -> str:
    """Why the GPU cannot compute, if it cannot. `is_available` also passes one that this torch has no kernels for."""
    try:
        (torch.ones(1, device=_own_gpu()) + 1).item()
    except RuntimeError as error:
        fault = str(error).partition("\n")[0]
        if world_size() > 1:  # The others would wait in vain for a process that went on by CPU.
            raise InputError(f"process {rank()} cannot use {_own_gpu()}: {fault}") from error
        return fault
    return ""


def device_name() -> str:
    """With the reason, if there is a GPU that is not used."""
    if has_gpu():
        return torch.cuda.get_device_name(device())
    if torch.cuda.is_available():
        return f"the CPU (torch {torch.__version__} cannot use the GPU: {_gpu_fault()})"
    return "the CPU (Apple's GPU is not supported)" if torch.backends.mps.is_available() else "the CPU"


def forked_random_state() -> AbstractContextManager[None]:
    """Gives the caller's random state back afterwards, the GPU's too."""
    return torch.random.fork_rng([device().index] if has_gpu() else [], device_type="cuda")


def seed(number: int) -> None:
    """`torch.manual_seed` would seed every GPU, and take a millisecond for the kinds of device that are absent."""
    torch.default_generator.manual_seed(number)
    if has_gpu():
        with torch.cuda.device(device()):
            torch.cuda.manual_seed(number)


@cache
def training_dtype() -> torch.dtype:
    """The fastest type with native support. Emulated bf16 is slower than float32."""
    if has_gpu():
        with torch.cuda.device(device()):
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def has_int8() -> bool:
    """Whether the work is on a CPU with VNNI. Older ones add their int8 products in 16 bits, which overflow."""
    has_vnni = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))
    return has_vnni and torch.backends.mkldnn.is_available() and not has_gpu()


def mixed_precision() -> torch.autocast:
    dtype = training_dtype()
    return torch.autocast(device().type, dtype) if dtype != torch.float32 else float32(device())


def float32(on: torch.device) -> torch.autocast:
    """Suspends mixed precision, for color, losses and outputs."""
    return torch.autocast(on.type, enabled=False)


@contextmanager
def exact() -> Iterator[None]:
    """True float32, for predictions. A GPU's TF32 would round to ten bits."""
    # By the operation, since the older `allow_tf32` raises once a caller has used these settings.
    # They are the whole process's, so a CPU's threads, which would race for them, leave them alone.
    operations: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul] if has_gpu() else []  # type: ignore[attr-defined]
    before = [operation.fp32_precision for operation in operations]
    try:
        for operation in operations:
            operation.fp32_precision = "ieee"
        with float32(device()):
            yield
    finally:
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = precision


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
        has_gpu()
        and steps >= STEPS_THAT_REPAY_COMPILING
        and torch.cuda.get_device_capability(device()) >= (7, 0)
        and find_spec("triton") is not None
        # Triton builds its launcher as an extension of Python.
        and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
    )


def fits_on_gpu(size: int) -> bool:
    """Whether so many bytes leave most of the GPU's free memory to the network."""
    if not has_gpu():
        return False
    gc.collect()  # An earlier stage's network and its trainer refer to each other.
    torch.cuda.empty_cache()
    return size < torch.cuda.mem_get_info(device())[0] / 3


@cache
def reuse_memory() -> None:
    """Have glibc keep freed blocks. It returns large ones to the system, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)
