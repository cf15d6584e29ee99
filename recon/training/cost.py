"""A run's time, memory and data. They are kept out of the results, which repeat byte for byte."""

import sys
from pathlib import Path

import torch

from recon import records


def write_cost(out: Path, data: Path, seconds: dict[str, float], device: torch.device, resumed: bool) -> None:
    """A resumed run did only part of the work, so its cost is unknown, unless it had ended before."""
    if resumed and (out / records.COST).exists():
        return
    cost = {"seconds": sum(seconds.values())}
    if sys.platform != "win32":
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        cost["memory_gb"] = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    if device.type == "cuda":
        cost["gpu_memory_gb"] = torch.cuda.max_memory_allocated(device) / 1e9
    records.write(out / records.COST, data=records.relative(data, out), cost={} if resumed else cost)
