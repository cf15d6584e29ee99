"""The `sweep` verb."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import yaml

from recon import records
from recon.errors import ReconError
from recon.files import locked, write_bytes
from recon.records import Run
from recon.reports.verb import report as write_report
from recon.sweeps.contents import Contents
from recon.sweeps.file import expand_methods, find_objects, located, read_sweep, read_tree
from recon.sweeps.planning import Plan, plan_runs
from recon.sweeps.slurm import Cluster
from recon.sweeps.workers import run_locally, share_machine

log = logging.getLogger(__name__)


def sweep(
    file: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    objects: str | Sequence[str] = (),
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workers: int | None = None,
    slurm: bool = False,
    dry_run: bool = False,
    report: bool = True,
) -> list[Run]:
    """Do the runs of a sweep file that `out` lacks, and write the report. Raises at the end if any run failed.

    Args:
        data: The folder that holds the captures, in place of the file's.
        objects: Folders or patterns within it, in place of the file's.
        overrides: For every run, laid over the file's own.
        workers: Runs at once on this machine. By default one for each GPU, or else one.
        slurm: Submit the runs to Slurm, and wait for them.
        dry_run: Only check the runs and list them.
    """
    file, out, objects = Path(file), Path(out), [objects] if isinstance(objects, str) else objects
    taken = [name for name in ("runs", "report", records.CONFIG) if (out / name).exists()]
    if taken and not (out / records.MANIFEST).exists():
        raise ReconError(f"{out} holds {taken[0]}, but is not a sweep's folder. Give another --out")
    tree, contents = read_tree(file), Contents(out)
    try:
        settings = read_sweep(tree)
        root = Path(data) if data else located(settings.data, file.parent) if settings.data else None
        captures, columns = find_objects(root, objects or settings.objects, out), expand_methods(settings, overrides)
        planned = plan_runs(settings, captures, columns, file.parent, contents)
    except ReconError as error:
        raise ReconError(f"{file}: {error}") from error
    if dry_run:
        for run in planned:
            log.info("%s: %s", run, "done" if _is_done(run, out) else "to do")
        return list(planned)
    if slurm and workers:
        raise ReconError("--workers is for this machine. On Slurm, set slurm.array_parallelism in the file")
    cluster = Cluster(out, settings.slurm or {}) if slurm else None
    wanted = {config.trainer.accelerator for config in planned.values() if config}
    gpus = 0 if cluster or wanted <= {"cpu"} else torch.cuda.device_count()
    if not cluster and not gpus and wanted & {"gpu", "cuda"}:
        raise ReconError("trainer.accelerator asks for a GPU, but torch finds none. Set it to auto, or give --slurm")
    shares = share_machine(workers, torch.get_num_threads(), gpus)

    with locked(out):
        if cluster:
            cluster.clear()
        contents.save()
        waiting = _prepare(planned, out, file.stem)
        log.info("%d runs: %d are done already, and %d to do", len(planned), len(planned) - len(waiting), len(waiting))
        with closing(cluster.run(waiting) if cluster else run_locally(waiting, out, shares)) as ended:
            failed = _follow(ended, len(waiting), out)
        if report:
            write_report(out)
    if failed:
        raise ReconError(
            f"{len(failed)} of {len(planned)} runs failed. See {failed[0].folder(out) / records.LOG} for the first. "
            "The same command tries them again"
        )
    return list(planned)


def _is_done(run: Run, out: Path) -> bool:
    return run.status(out)["state"] == "done" and bool(run.mesh or (run.folder(out) / records.MESH).exists())


def _prepare(planned: Plan, out: Path, title: str) -> list[Run]:
    """The runs to do, each with a folder that holds nothing from another config or other data."""
    folders = {run.folder(out) for run in planned}
    if others := [path for path in out.glob(f"runs/*/*/*/{records.STATUS}") if path.parent not in folders]:
        log.warning("%d earlier runs in %s are not in this sweep. They are kept, but not reported", len(others), out)
    records.write(out / records.MANIFEST, title=title, runs=[asdict(run) for run in planned])
    waiting = [run for run in planned if not _is_done(run, out)]
    for run in waiting:
        folder = run.folder(out)
        if any(folder.glob("*")) and records.read(folder / records.STATUS).get("fingerprint") != run.fingerprint:
            places = (out / "replaced" / folder.relative_to(out / "runs") / str(number) for number in count(1))
            place = next(each for each in places if not each.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            log.warning("%s: its config or data changed. The earlier run is now in %s", run, folder.rename(place))
        run.set_status(out, "pending")
        if config := planned[run]:
            write_bytes(folder / records.CONFIG, yaml.safe_dump(config.to_tree(), sort_keys=False).encode())
    return waiting


def _follow(ended: Iterable[Run], total: int, out: Path) -> list[Run]:
    """Logs progress, and returns the runs that failed."""
    started, failed = time.monotonic(), []
    for number, run in enumerate(ended, 1):
        status = run.status(out)
        left = timedelta(seconds=round((time.monotonic() - started) * (total - number) / number))
        outcome = f"FAILED: {status['error']}" if status["state"] == "failed" else "done"
        log.info("[%d/%d, %s left] %s: %s", number, total, left, run, outcome)
        failed += [run] * (status["state"] == "failed")
    return failed
