"""A GPU for machines without one: CPU tensors that claim to be on it, and that are as strict as a real one's."""

import threading
from contextlib import nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from viewlearn import hardware, runs

GPU = torch.device("cuda", 0)
CLAIMS = {"device": GPU, "is_cuda": True, "is_cpu": False}
MAY_MIX = ("copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as")
WAITS = ("item", "tolist", "cpu", "nonzero", "unique", "masked_select", "__bool__", "__int__", "__float__", "__index__")
NO_SCALARS = ("cat", "stack")  # Elsewhere a CPU's tensor without dimensions counts as a number.


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += tensors_in(*value)
        elif isinstance(value, dict):
            found += tensors_in(*value.values())
    return found


def is_on_gpu(tensor):
    """The mark is on the storage, so that views and parameters share it."""
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


class PretendedGpu(TorchFunctionMode):
    """`waits` lists the calls at which the CPU would have waited for the GPU. `random_state` is its generator's."""

    def __init__(self):
        super().__init__()
        self.waits, self.random_state = [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            if not is_on_gpu(args[0]):
                return function(*args)
            attribute = function.__self__.__name__
            return CLAIMS[attribute] if attribute in CLAIMS else marked(function(*args))
        if name in ("__set__", "_parse_to"):
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        inputs = tensors_in(args, kwargs)
        on_gpu = any(map(is_on_gpu, inputs))
        if on_gpu and name in WAITS:
            self.waits.append(name)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if on_gpu:
            on_gpu = self._checked(name, args, inputs)
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
            if name in ("as_tensor", "asarray") and inputs:
                return self._moved("cuda" if on_gpu else "cpu", function(*args, **kwargs))
        if on_gpu and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name}: expected a 'cuda' device type for the generator, but found 'cpu'")
        if on_gpu and name.startswith("rand"):
            self.random_state += 1
        result = function(*args, **kwargs)
        if on_gpu:  # An input that comes back stays where it was.
            marked([tensor for tensor in tensors_in(result) if not any(tensor is own for own in inputs)])
        return result

    def _moved(self, name, tensor, *args, **kwargs):
        target, dtype = {"cpu": False, "cuda": True}.get(name, is_on_gpu(tensor)), kwargs.get("dtype")
        for value in (*args, kwargs.get("device")):
            if isinstance(value, Tensor):
                target, dtype = is_on_gpu(value), value.dtype
            elif isinstance(value, str | torch.device):
                target = torch.device(value).type == "cuda"
            elif isinstance(value, torch.dtype):
                dtype = value
        copy = kwargs.get("copy", False) or target != is_on_gpu(tensor)
        layout = kwargs.get("memory_format", torch.preserve_format)
        result = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout)
        return marked(result) if target else result

    def _checked(self, name, args, inputs):
        """For a call with an input on the GPU: raises if a real one would, and says whether the result is there."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in MAY_MIX:
            return is_on_gpu(args[0])
        if name in ("__getitem__", "__setitem__"):
            indices = tensors_in(args[1])
            if name == "__getitem__" and any(index.dtype == torch.bool and is_on_gpu(index) for index in indices):
                self.waits.append("a boolean index")
            if not indices:  # A slice is copied into, from anywhere.
                return is_on_gpu(args[0])
            if is_on_gpu(args[0]):  # Its indices may be anywhere.
                inputs = tensors_in(args[0], args[2:])
        written = inputs[0] if name.endswith("_") and not name.startswith("_") else None
        if any(not is_on_gpu(own) and (own.ndim or own is written or name in NO_SCALARS) for own in inputs):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
        return True


def forget_hardware():
    for choice in (hardware.training_dtype, hardware._gpu_fault, runs.announce_hardware):
        choice.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    """Lightning and viewlearn both take the paths of a real GPU. Its mixed precision is the CPU's."""
    mode = PretendedGpu()
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "is_bf16_supported": True}
    answers |= {"get_device_capability": (8, 0), "get_device_name": "a pretended GPU", "mem_get_info": (2**33, 2**33)}
    answers |= {"is_current_stream_capturing": False, "device": nullcontext(), "get_rng_state_all": []}
    answers |= dict.fromkeys(("set_device", "empty_cache", "synchronize", "set_rng_state_all"))
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: mode.random_state)
    for name in ("set_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda state, *_: setattr(mode, "random_state", state))
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
    monkeypatch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)

    autocast, run = torch.autocast.__init__, threading.Thread.run

    def autocast_on_cpu(self, device_type, *args, **kwargs):
        autocast(self, "cpu", *args, **kwargs)

    def run_in_mode(thread):
        with mode:  # A thread does not inherit it.
            run(thread)

    monkeypatch.setattr(torch.autocast, "__init__", autocast_on_cpu)
    monkeypatch.setattr(threading.Thread, "run", run_in_mode)
    forget_hardware()
    with mode:
        yield mode
    forget_hardware()
