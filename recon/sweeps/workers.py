"""Doing runs on this machine. One server imports torch, then forks for each run, so none inherits another's state."""

import gc
import json
import logging
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import recon
from recon import records
from recon.data.text import read_json
from recon.errors import ReconError
from recon.records import Run

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "IGL")]
THREAD_VARIABLES += ["OPENCV_FOR_THREADS_NUM"]


def share_machine(workers: int | None, threads: int, gpus: int) -> list[dict[str, str]]:
    """The environment variables that give each worker one GPU, if any, and an equal share of the threads."""
    most = gpus or os.process_cpu_count() or 1
    if workers is not None and not 1 <= workers <= most:
        raise ReconError(f"--workers must be from 1 to {most}, the number of {'GPUs' if gpus else 'CPUs'} here")
    workers = workers or gpus or 1
    share = dict.fromkeys(THREAD_VARIABLES, str(max(threads // workers, 1)))
    if not gpus:
        return [share] * workers
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
    return [share | {"CUDA_VISIBLE_DEVICES": gpu.strip()} for gpu in visible.split(",")[:workers]]


def run_locally(runs: Sequence[Run], out: Path, shares: Sequence[dict[str, str]]) -> Generator[Run]:
    """Yields each run once it is done or has failed."""
    if not (waiting := dict(enumerate(runs))):
        return
    # Without NVML, asking whether there is a GPU starts CUDA, which a fork then cannot use.
    environment = (
        os.environ | shares[0] | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    )
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=environment, start_new_session=True
    ) as server:
        try:
            print(json.dumps([str(out), [asdict(run) for run in runs], shares]), file=server.stdin, flush=True)
            for index, code in map(json.loads, server.stdout or ()):
                yield _ended(waiting.pop(index), out, code)
        finally:
            with suppress(OSError):
                os.killpg(server.pid, signal.SIGKILL)
    yield from (_ended(run, out, server.returncode) for run in waiting.values())


def _ended(run: Run, out: Path, code: int) -> Run:
    if run.status(out)["state"] == "pending":
        cause = f"ended with no result ({signal.strsignal(-code) if code < 0 else f'status {code}'})"
        killed = "was killed, most likely for want of memory. Lower --workers or rays.count"
        run.set_status(out, "failed", error=f"its process {killed if code == -signal.SIGKILL else cause}")
    return run


def _serve() -> None:
    """Reads the work from standard input, and answers with each run's index and its process's exit code."""
    out, runs, free = json.loads(input())
    _die_with_the_sweep()
    answers, waiting, busy = os.dup(1), list(enumerate(runs)), dict[int, tuple]()
    os.dup2(2, 1)
    recon.train  # noqa: B018 (this imports it)
    # The other threads only wait, and hold no lock that a run needs.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    gc.freeze()  # Or each fork would copy the pages of all that it searches for garbage.
    while waiting or busy:
        if waiting and free:
            (index, fields), share = waiting.pop(0), free.pop(0)
            if not (child := os.fork()):
                try:
                    os.close(answers)
                    os.environ.update(share)
                    _die_with_the_sweep()
                    _attempt(Run(**fields), Path(out))
                finally:
                    os._exit(1)
            busy[child] = index, share
        else:
            child, status = os.wait()
            index, share = busy.pop(child)
            free.append(share)
            os.write(answers, b"[%d, %d]\n" % (index, os.waitstatus_to_exitcode(status)))
    os._exit(0)  # At a normal exit, Triton would list its frozen objects as leaks.


def _die_with_the_sweep() -> None:
    """However the sweep ends, its end of our standard input closes."""

    def watch() -> None:
        hang_up = select.poll()
        hang_up.register(0, select.POLLHUP)
        hang_up.poll()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _attempt(run: Run, out: Path) -> None:
    with (run.folder(out) / records.LOG).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    logging.getLogger("recon").addHandler(logging.StreamHandler())
    logging.getLogger("recon").setLevel(logging.INFO)
    try:
        run.set_status(out, "done", scores=_train_and_score(run, out))
    except Exception as error:  # Whatever ends one run, the others go on.
        message = str(error) if isinstance(error, ReconError) else f"{type(error).__name__}: {error}"
        print(message if isinstance(error, ReconError) else traceback.format_exc(), flush=True)
        run.set_status(out, "failed", error=message)


def _train_and_score(run: Run, out: Path) -> dict[str, object]:
    folder, data = run.folder(out), (out / str(run.data)).resolve()
    mesh = (out / run.mesh).resolve() if run.mesh else folder / records.MESH
    if run.mesh and not mesh.is_file():
        raise ReconError(f"{mesh} does not exist. Add it")
    # The cost is written last. An interrupted run starts again, so that its cost is that of one whole run.
    if not run.mesh and not (mesh.exists() and (folder / records.COST).exists()):
        recon.train(data, folder, config=folder / records.CONFIG, overwrite=True)
    own = read_json(folder / records.METRICS) if (folder / records.METRICS).exists() else {}
    if "unscored" in own:
        raise ReconError(own["unscored"])
    if not run.has_truth or (run.protocol == "default" and not run.mesh):
        return own
    settings = {"data.format": run.data_format, "data.views": own.get("scored_views")}
    scores = recon.eval(mesh, data, run.protocol, settings, skip_checks=not run.check_frames)
    # The other held-out scores follow the default protocol.
    held_out = {name: value for name, value in own.get("holdout", {}).items() if name == "psnr"}
    return {**scores, "holdout": held_out, "trained_on_truth": own.get("trained_on_truth", False)}


if __name__ == "__main__":
    _serve()
