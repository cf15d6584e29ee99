"""Resolving and checking every run of a sweep, before any starts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from os.path import normpath
from pathlib import Path

from recon import records
from recon.config import Config
from recon.data.layout import TruthFiles
from recon.data.readers import find_reader, read_capture
from recon.errors import ReconError
from recon.evaluate.protocols import PROTOCOLS
from recon.evaluate.truth import millimetres_in
from recon.records import Run
from recon.sweeps.contents import Contents, calibration
from recon.sweeps.file import Column, Sweep, located
from recon.training.plan import plan
from recon.training.resuming import read_init

MAX_RUNS, FAULTS_SHOWN = 10_000, 8
WITH_TRUE_NORMALS_ALONE = ("evalmvx", "normal-maps")
UNEVEN = (
    "Every object gets the same methods, views and overrides. If they suit only some, choose those with --object, "
    "and give the others a sweep of their own"
)

Plan = dict[Run, Config | None]
"""Another tool's mesh has no config."""


def plan_runs(sweep: Sweep, objects: dict[str, Path], columns: list[Column], home: Path, contents: Contents) -> Plan:
    """Paths to meshes start from `home`."""
    count = len(objects) * max(len(sweep.views), 1) * sum(1 if each.meshes else len(sweep.seeds) for each in columns)
    if count > MAX_RUNS:
        raise ReconError(f"it has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it")
    if sweep.protocol not in PROTOCOLS:
        raise ReconError(f"protocol must be one of {', '.join(PROTOCOLS)}, not '{sweep.protocol}'")
    planned: Plan = {}
    faults: dict[str, str] = {}
    units: dict[float, str] = {}
    for name, folder in objects.items():
        planner = _Planner(sweep, name, folder, home, contents)
        for column, views in product(columns, sweep.views or [None]):
            try:
                planned.update(planner.runs(column, views))
            except ReconError as error:
                faults.setdefault(str(error), f"{name}, {column.name}: {error}")
        units |= dict.fromkeys(planner.units, name)
        if len(faults) >= FAULTS_SHOWN:
            break
    if sweep.protocol == "default" and len(units) > 1:
        faults["units"] = (
            f"{' and '.join(units.values())} have different units, so a mean of their distances would mean nothing. "
            "Set protocol: evalmvx for the same distances in millimetres"
        )
    for column in columns:
        meshes = [(contents.out / run.mesh).resolve() for run in planned if run.mesh and run.method == column.name]
        # A tool may fail on some objects. Finding none is a wrong path.
        if meshes and not any(mesh.is_file() for mesh in meshes):
            faults[column.name] = f"{column.name}: no mesh exists, such as {meshes[0]}. Correct its meshes"
        elif column.meshes and len(objects) > 1 and not re.search(r"\{(object|capture)\}", column.meshes):
            faults[column.name] = f"{column.name}: every object would get the same mesh. Put {{object}} in its meshes"
    if faults:
        lines = ["no run was started, because of these:", *list(faults.values())[:FAULTS_SHOWN]]
        raise ReconError("\n  ".join(lines) + (f"\n{UNEVEN}" if len(objects) > 1 else ""))
    return planned


class _Planner:
    """For one object, whose files are read once for all its runs."""

    def __init__(self, sweep: Sweep, name: str, folder: Path, home: Path, contents: Contents) -> None:
        self.sweep, self.name, self.folder, self.home, self.out = sweep, name, folder, home, contents.out
        self.read, self.digest, self.truth = cache(read_capture), cache(contents.of), cache(self._truth)
        self.units: set[float] = set()
        """Of its distances to the truth, in millimetres."""

    def _truth(self, format: str | None) -> TruthFiles:
        reader = find_reader(self.folder, format)
        truth, protocol = reader.truth(self.folder), self.sweep.protocol
        if truth.mesh or truth.scan:
            self.units.add(millimetres_in(reader.unit(self.folder)))
        enough = protocol == "default" or truth.mesh or (truth.normals and protocol in WITH_TRUE_NORMALS_ALONE)
        if any(truth) and not enough:
            raise ReconError(f"the protocol {protocol} needs a true mesh. Add {self.folder / 'mesh_gt.ply'}")
        return truth

    def runs(self, column: Column, views: int | None) -> Iterator[tuple[Run, Config | None]]:
        data, protocol = records.relative(self.folder, self.out), self.sweep.protocol
        run = Run(self.name, column.name, views, baseline=column.baseline, data=data, protocol=protocol)
        if column.meshes:
            fields = {"object": self.name, "views": str(views or ""), "capture": str(self.folder)}
            path = re.sub(r"\{(object|views|capture)\}", lambda match: fields[match[1]], column.meshes)
            mesh = located(path, self.home) if column.meshes[0] == "~" else self.home / path
            format = column.data_format
            run = replace(run, mesh=records.relative(mesh, self.out), check_frames=column.checks_frames)
            cameras = calibration(self.read(self.folder, format, "normal", True), False)
            yield self._identified(run, format, [mesh], [cameras, run.check_frames]), None
            return
        for seed in self.sweep.seeds:
            axes = {"seed": seed} | ({} if views is None else {"data": {"views": views}})
            config, capture = plan(self.folder, column.preset, [*column.layers, axes], read=self.read)
            lit = any("olat" in part.cls.cues for part in config.active_losses.values())
            if config.trainer.logger != "csv":
                from recon.training.fit import check_logger  # Lightning takes seconds to import.

                check_logger(config.trainer.logger)
            inputs = [self.folder / config.data.normals]
            if init := config.general.init:
                inputs.append(read_init(Path(init), config, self.out).path)
            facts = [config.to_tree(), calibration(capture, lit)]
            yield self._identified(replace(run, seed=seed), config.data.format, inputs, facts), config

    def _identified(self, run: Run, format: str | None, inputs: Sequence[Path], facts: Sequence[object]) -> Run:
        truth = self.truth(format)
        # Any other format is a layout's name, which may happen to be a folder's too.
        declared = [Path(format).expanduser()] if format and format.lower().endswith((".yaml", ".yml")) else []
        apart = [each for each in (truth.mesh, truth.scan) if each and self.folder not in Path(normpath(each)).parents]
        files = [self.digest(path) for path in (self.folder, *inputs, *declared, *apart)]
        return replace(run, data_format=format, has_truth=any(truth), fingerprint=records.digest([*facts, *files]))
