"""Running Python under a stopwatch."""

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
    cpu_seconds: float
    log: str


def python(*arguments: str | Path) -> Cost:
    """One whole process, from the interpreter's start."""
    started = time.perf_counter()
    job = subprocess.Popen([sys.executable, "-u", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    log = job.stdout.read().decode()
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(log)
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Cost(time.perf_counter() - started, gigabytes, usage.ru_utime + usage.ru_stime, log)
