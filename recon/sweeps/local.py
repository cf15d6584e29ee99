"""Running on this machine: one run to a GPU, or several that share the CPU's threads."""

import json
import os
import select
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from recon.errors import ReconError
from recon.records import Run

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "IGL")]
THREAD_VARIABLES += ["OPENCV_FOR_THREADS_NUM"]

Environment = dict[str, str]


def share_machine(workers: int | None, threads: int, gpus: int) -> list[Environment]:
    """The variables that give each worker its share."""
    most = gpus or os.cpu_count() or 1
    if workers is not None and not 1 <= workers <= most:
        raise ReconError(f"--workers must be from 1 to {most}, the number of {'GPUs' if gpus else 'CPUs'} here")
    workers = workers or gpus or 1
    share = dict.fromkeys(THREAD_VARIABLES, str(max(threads // workers, 1)))
    if not gpus:
        return [share] * workers
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
    return [share | {"CUDA_VISIBLE_DEVICES": gpu.strip()} for gpu in visible.split(",")[:workers]]


class Worker:
    def __init__(self, environment: Environment, locks: Sequence[int]) -> None:
        self.environment = environment
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from recon.sweeps.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            # The folder stays locked until its last writer is gone.
            pass_fds=locks,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout

    def fileno(self) -> int:
        return self.answers.fileno()

    def begin(self, run: Run, out: Path) -> None:
        with suppress(BrokenPipeError):  # Its death shows as an empty answer.
            self.requests.write(json.dumps([str(out), asdict(run)]).encode() + b"\n")

    def stop(self) -> int:
        with self.process, suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.returncode


def run_locally(
    runs: Sequence[Run], out: Path, shares: Sequence[Environment], locks: Sequence[int] = ()
) -> Generator[Run, None, None]:
    """Yields each run once it is done or has failed."""
    waiting, busy = deque(runs), dict[Worker, Run]()

    def employ(worker: Worker) -> None:
        busy[worker] = waiting.popleft()
        worker.begin(busy[worker], out)

    try:
        for share in shares[: len(runs)]:
            employ(Worker(share, locks))
        while busy:
            worker = select.select(list(busy), [], [])[0][0]
            answer, run = worker.answers.readline(), busy.pop(worker)
            code = int(answer) if answer else worker.stop()
            if waiting:
                employ(worker if answer else Worker(worker.environment, locks))
            elif answer:
                worker.stop()
            if run.status(out)["state"] == "pending":
                run.set_status(out, "failed", error=_cause(code))
            yield run
    finally:
        for worker in busy:
            worker.stop()


def _cause(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, most likely for want of memory. Lower --workers or rays.count"
    return f"its process ended with no result ({signal.strsignal(-code) if code < 0 else f'status {code}'})"
