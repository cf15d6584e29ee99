"""A pretend GPU. Every tensor stays in host memory, but those moved to "cuda" say so, and keep to CUDA's rules."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import lightning.pytorch as pl
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, wrap_torch_function
from torch.utils._pytree import tree_leaves, tree_map

from recon import kernels
from recon.kernels.fused import FusedBackend

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
# These take host tensors beside those on a GPU.
MIXING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "backward"}


def on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_gpu", False)


def marked(result):
    for each in tree_leaves(result):
        if isinstance(each, Tensor):
            each.untyped_storage().on_gpu = True
    return result


def is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        leaves = tree_leaves((args, kwargs))
        if name in ("device", "_parse_to") or not any(on_gpu(each) or is_cuda(each) for each in leaves):
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return CUDA
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
        target = kwargs.get("device")
        if name in ("to", "cpu"):
            places = [each for each in leaves[1:] if isinstance(each, str | torch.device | Tensor)]
            target = CPU if name == "cpu" else places[0] if places else None
        elif target is None and name not in MIXING:
            # Indices may lie on the host, and so may single numbers.
            operands = (args[0], args[2:]) if name in ("__getitem__", "__setitem__") else leaves
            stray = [each for each in tree_leaves(operands) if isinstance(each, Tensor) and not on_gpu(each)]
            assert not any(each.dim() for each in stray), f"{name} mixes devices"
        args, kwargs = tree_map(lambda each: CPU if is_cuda(each) else each, (args, kwargs))
        result = function(*args, **kwargs)
        if target is None:
            return result if name == "copy_" else marked(result)
        arrives = is_cuda(target) or on_gpu(target)
        if name in ("to", "cpu", "as_tensor") and on_gpu(args[0]) != arrives:
            result = result.clone()
        return marked(result) if arrives else result


@contextmanager
def pretend_gpu():
    """Numba stands in for Triton, and Lightning is told to leave the model where it is."""
    numba, generator, trainer = kernels.backend("numba", CPU), torch.Generator, pl.Trainer
    fused = FusedBackend("triton", numba.kernels)
    for name in ("encode", "sdf", "distance", "trace"):
        setattr(fused, name, wrap_torch_function(lambda *arguments: arguments)(getattr(numba, name)))
    with (
        patch.multiple(torch.cuda, is_available=lambda: True, get_device_name=str, max_memory_allocated=lambda _: 0),
        patch.object(torch, "Generator", lambda *_: generator()),
        patch.object(kernels, "backend", lambda _, device: fused if device.type == "cuda" else numba),
        patch.object(pl, "Trainer", lambda **options: trainer(**options | {"accelerator": "cpu"})),
        patch.object(pl.strategies.SingleDeviceStrategy, "model_to_device"),
        patch.object(pl.strategies.SingleDeviceStrategy, "root_device", property(lambda _: CUDA)),
        patch.object(torch.optim.Optimizer, "_accelerator_graph_capture_health_check"),
        patch.object(pl.accelerators.CPUAccelerator, "setup_device"),
        # The rules hold in this thread only.
        patch.object(ThreadPoolExecutor, "map", staticmethod(map)),
        Rules(),
    ):
        yield
