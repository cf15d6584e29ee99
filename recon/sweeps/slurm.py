"""Running on Slurm through submitit: one task of a job array for each run."""

import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from recon import records
from recon.errors import ReconError
from recon.records import Run
from recon.sweeps.workers import run_locally, share_machine

log = logging.getLogger(__name__)

FOLDER = "slurm"
DEFAULTS = {"time": 120, "stderr_to_stdout": True}
POLL_SECONDS, ARRAY_SIZE = 5, 1000


class Cluster:
    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        # The name finds this folder's jobs again, whoever submitted them.
        self.out, self.name = out.resolve(), f"recon-{records.digest(str(out.resolve()))}"
        python = shlex.join(["env", f"PYTHONPATH={os.pathsep.join(sys.path)}", sys.executable])
        try:
            import submitit

            self.executor = submitit.SlurmExecutor(self.out / FOLDER, python=python)
            self.executor.update_parameters(**{**DEFAULTS, **settings, "job_name": self.name})
        except ImportError as error:
            raise ReconError("--slurm needs submitit. Install recon's slurm extra: pip install '.[slurm]'") from error
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:
            raise ReconError(f"slurm: {error}") from error

    def clear(self) -> None:
        """Cancel this folder's jobs, and wait until they are gone."""
        done = subprocess.run(["scancel", "--me", "--name", self.name], capture_output=True, text=True)
        if done.returncode:
            raise ReconError(f"scancel failed: {done.stderr.strip()}. Check that Slurm is up")
        while self._has_jobs():
            time.sleep(1)

    def run(self, runs: Sequence[Run]) -> Generator[Run]:
        """Yields each run once it is done or has failed."""
        # This cancels the jobs when its input closes, which even SIGKILL causes.
        command = ["sh", "-c", 'read _; exec scancel --me --name "$0"', self.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
            waiting = dict(zip(runs, self._submit(runs), strict=True))
            while waiting:
                time.sleep(POLL_SECONDS)
                ended = not self._has_jobs()
                for run, job in list(waiting.items()):
                    if ended and run.status(self.out)["state"] == "pending":
                        cause = f"Slurm job {job.job_id} ended with no result. See {job.paths.stdout}"
                        run.set_status(self.out, "failed", error=cause)
                    if run.status(self.out)["state"] != "pending":
                        del waiting[run]
                        yield run

    def _submit(self, runs: Sequence[Run]) -> list[Any]:
        from submitit.core.utils import FailedJobError

        jobs = []
        for start in range(0, len(runs), ARRAY_SIZE):
            chunk = runs[start : start + ARRAY_SIZE]
            try:
                jobs += self.executor.map_array(_job, chunk, [self.out] * len(chunk))
            except FailedJobError as error:
                raise ReconError(f"Slurm refused the jobs: {str(error).strip()}. Check the keys under slurm") from error
        log.info("Submitted to Slurm under the name %s", self.name)
        return jobs

    def _has_jobs(self) -> bool:
        """A busy controller may not answer, which is no sign that the jobs ended."""
        done = subprocess.run(["squeue", "--me", "--noheader", "--name", self.name], capture_output=True)
        return bool(done.returncode or done.stdout.strip())


def _job(run: Run, out: Path) -> None:
    """Slurm has chosen the GPU, if any."""
    list(run_locally([run], out, share_machine(1, int(os.environ.get("SLURM_CPUS_ON_NODE", "1")), gpus=0)))
