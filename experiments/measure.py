"""Running the command line under a stopwatch."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """Peak resident memory."""


def recon(*arguments: str | Path) -> Cost:
    """One whole command, from the interpreter's start."""
    started = time.perf_counter()
    job = subprocess.Popen(
        [sys.executable, "-m", "recon", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    log = job.stderr.read().decode()
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(log)
    return Cost(time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
