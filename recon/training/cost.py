"""A run's time, memory and data. They are kept out of the results, which repeat byte for byte."""

import sys
import time
from pathlib import Path

import torch

from recon import records


class Cost:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._last = now - self._last, now

    def write(self, out: Path, data: Path, device: torch.device, resumed: bool) -> None:
        """A resumed run did only part of the work, so its cost is unknown, unless it had ended before."""
        if resumed and (out / records.COST).exists():
            return
        cost = {"seconds": sum(self.seconds.values())}
        if sys.platform != "win32":
            import resource

            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            cost["memory_gb"] = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
        if device.type == "cuda":
            cost["gpu_memory_gb"] = torch.cuda.max_memory_allocated(device) / 1e9
        records.write(out / records.COST, data=records.relative(data, out), cost={} if resumed else cost)
