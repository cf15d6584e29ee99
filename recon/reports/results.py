"""Reading what a sweep or a single run left."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recon import presets, records
from recon.data.text import parsing, read_json
from recon.errors import ReconError
from recon.records import Run

CURVE_POINTS = 60


@dataclass(frozen=True)
class Result:
    run: Run
    folder: Path
    mesh: Path
    data: Path | None
    state: str
    """done, failed or pending."""
    error: str = ""
    """Why it failed; or, if it is done, why its truth was refused."""
    values: dict[str, float] = field(default_factory=dict)
    """Scores and costs."""
    units: str | None = None
    trained_on_truth: bool = False


def read_results(folder: Path, data: Path | None) -> tuple[str, list[Result]]:
    """A title, and every run. `data` stands in for a single run's capture, or for the folder of a sweep's."""
    if manifest := records.read(folder / records.MANIFEST):
        with parsing(folder / records.MANIFEST, "a sweep's manifest"):
            return str(manifest["title"]), [_of_sweep(Run(**fields), folder, data) for fields in manifest["runs"]]
    if not (folder / records.CONFIG).is_file():
        raise ReconError(
            f"{folder} has neither {records.MANIFEST} nor {records.CONFIG}. Give a sweep's or a run's folder"
        )
    config, name = presets.read_yaml(folder / records.CONFIG), folder.resolve().name
    if data is None and (stored := records.read(folder / records.COST).get("data")):
        data = (folder / stored).resolve()
    with parsing(folder / records.CONFIG, "a run's config"):
        method, format = config["method"] or "custom", config["data"]["format"]
        run = Run(data.absolute().name if data else name, method, seed=int(config["seed"]), data_format=format)
    scores = read_json(folder / records.METRICS) if (folder / records.METRICS).exists() else {}
    status = {"state": "done" if (folder / records.MESH).exists() else "pending", "scores": scores}
    with parsing(folder / records.METRICS, "a run's scores"):
        return name, [_result(run, folder, folder / records.MESH, data, status)]


def _of_sweep(run: Run, out: Path, root: Path | None) -> Result:
    mesh = (out / run.mesh).resolve() if run.mesh else run.folder(out) / records.MESH
    data = root / run.object if root else (out / str(run.data)).resolve()
    return _result(run, run.folder(out), mesh, data, run.status(out))


def _result(run: Run, folder: Path, mesh: Path, data: Path | None, status: dict[str, Any]) -> Result:
    if status["state"] != "done":
        return Result(run, folder, mesh, data, status["state"], status.get("error", ""))
    scores = status["scores"]
    held_out = {f"holdout.{name}": value for name, value in scores.get("holdout", {}).items()}
    everything = scores | held_out | records.read(folder / records.COST).get("cost", {})
    values = {name: value for name, value in everything.items() if isinstance(value, float)}
    informed = bool(scores.get("trained_on_truth"))
    return Result(run, folder, mesh, data, "done", scores.get("unscored", ""), values, scores.get("units"), informed)


def loss_curves(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """The total and each weighted term. A resumed run has several logs, of which the later ones count."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for path in sorted(folder.glob("logs/version_*/metrics.csv"), key=lambda path: (len(str(path)), path)):
        with parsing(path, "a log of losses"), path.open(newline="") as file:
            # A killed run may have left half a row.
            for row in (row for row in csv.DictReader(file) if all(row.values())):
                for name in (name for name in row if name == "loss" or name.endswith("/weighted")):
                    if 0 < (value := float(f"{float(row[name]):.3g}")) < math.inf:
                        curves["total" if name == "loss" else name.removesuffix("/weighted")][int(row["step"])] = value
    return {name: sorted(at.items())[:: -math.ceil(len(at) / CURVE_POINTS)][::-1] for name, at in curves.items()}
