"""The hot loops: one PyTorch definition, and a fused twin for each processor."""

from functools import cache
from importlib import import_module
from typing import Literal

import torch

from recon.errors import ReconError
from recon.kernels.fused import FusedBackend
from recon.kernels.reference import Backend

BackendName = Literal["auto", "pytorch", "numba", "triton", "tinycudann"]


@cache
def backend(name: BackendName, device: torch.device) -> Backend:
    """The named back end; `auto` is the fused one for the device."""
    if name == "auto":
        name = "numba" if device.type == "cpu" else "triton" if device.type == "cuda" else "pytorch"
    if name == "pytorch":
        return Backend()
    if device.type != (needed := "cpu" if name == "numba" else "cuda"):
        raise ReconError(f"the {name} back end runs on {needed}, not on {device.type}: set backend=auto")
    try:
        if name == "tinycudann":
            return import_module("recon.kernels.tcnn").TinyCudaBackend()
        kernels = import_module(f"recon.kernels.{needed}")
    except ModuleNotFoundError as error:
        raise ReconError(f"the {name} back end needs {error.name}: install it, or set backend=pytorch") from error
    kernels.start()
    return FusedBackend(name, kernels)
