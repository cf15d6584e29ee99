"""The HTML page: one file that holds its styles, script, pictures and meshes."""

import base64
import io
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from numpy import ndarray
from PIL import Image

from recon import records
from recon.errors import ReconError
from recon.reports.formats import figures
from recon.reports.previews import Preview, Stage, UnknownViewError, cached, preview
from recon.reports.results import Result, loss_curves
from recon.reports.tables import Table

log = logging.getLogger(__name__)

# The page's meshes and pictures share these budgets, each within a least and a most.
FACES, LEAST_FACES, MOST_FACES = 1_300_000, 1000, 60_000
PIXELS, LEAST_SIDE, MOST_SIDE = 25_000_000, 96, 512
MOST_MESHES = 3000
COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, :, ::-1]
GREYS = np.linspace([40, 42, 48], [236, 232, 224], 256).astype(np.uint8)
MISSING = (255, 0, 255)


@dataclass(frozen=True)
class Look:
    cut: float
    angle_cut: float
    view: int | None


def page(title: str, results: Sequence[Result], tables: Sequence[Table], look: Look, cache: Path) -> str:
    """Of several seeds, the first is pictured."""
    firsts: dict[tuple[Any, ...], Result] = {}
    for result in results:
        firsts.setdefault((result.run.object, result.run.method, result.run.views), result)
    if len(firsts) > MOST_MESHES:
        raise ReconError(
            f"a page holds {MOST_MESHES:,} meshes, not {len(firsts):,}. The tables are written; split the sweep"
        )
    means = [
        [table.metric, table.views, [(method, cell.value) for method, cell in row.items()]]
        for table in tables
        if table.kind == "score"
        for row in [table.summaries.get("Mean") or next(iter(table.objects.values()))]
    ]
    loader = jinja2.PackageLoader("recon.reports", "assets")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return templates.get_template("page.html").render(
        title=title,
        results=results,
        states=Counter(result.state for result in results),
        tables=tables,
        figures=figures,
        look=look,
        data={"runs": list(_exhibits(list(firsts.values()), look, cache)), "means": means, "colours": COLOURS.tolist()},
    )


def _exhibits(results: Sequence[Result], look: Look, cache: Path) -> Iterator[dict[str, Any]]:
    faces = int(np.clip(FACES // len(results), LEAST_FACES, MOST_FACES))
    side = int(np.clip(np.sqrt(PIXELS / len(results)), LEAST_SIDE, MOST_SIDE))
    stage = lru_cache(1)(partial(Stage, view=look.view, side=side))

    def make(result: Result, data: Path | None) -> Preview:
        log.info("Picturing %s", result.run)
        return preview(result.mesh, stage(data, result.run.data_format) if data else None, faces)

    for result in results:
        # Maps against a refused truth would look plausible.
        run, data = result.run, result.data if result.data and result.data.is_dir() and not result.error else None
        exhibit: dict[str, Any] = {"object": run.object, "method": run.method, "views": run.views, "label": str(run)}
        exhibit |= {"state": result.state, "note": result.error, "curves": loss_curves(result.folder), "pictures": {}}
        exhibit["values"] = {
            name: f"{value:#.3g}".rstrip(".") if value < 1e3 else f"{value:.0f}"
            for name, value in result.values.items()
        }
        if result.state == "done":
            try:
                if run.fingerprint and result.mesh.is_file():
                    key = records.digest(
                        [run.fingerprint, result.mesh.stat().st_mtime_ns, str(data), look.view, faces, side]
                    )
                    arrays = cached(cache / f"{records.digest(str(run))}.npz", key, partial(make, result, data))
                else:
                    arrays = make(result, data)
                exhibit |= _encoded(arrays, look)
                if not (data or result.error):
                    exhibit["note"] = "The capture was not found, so there are no maps. Name it with --data."
            except UnknownViewError:
                raise
            except ReconError as error:
                exhibit["note"] = str(error)
            if exhibit["note"]:
                log.warning("%s: %s", run, exhibit["note"])
        yield exhibit


def _encoded(arrays: Preview, look: Look) -> dict[str, Any]:
    scales = {"shade": (1.0, GREYS), "distance": (look.cut, COLOURS), "angle": (look.angle_cut, COLOURS)}
    pictures = {}
    for name, (cut, colours) in scales.items():
        if name in arrays:
            image = np.where(np.isnan(arrays[name])[..., None], MISSING, colours[_levels(arrays[name], cut)])
            image[~arrays["mask"]] = 255
            Image.fromarray(image.astype(np.uint8)).save(content := io.BytesIO(), "WEBP", quality=80, method=1)
            pictures[name] = f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"
    mesh = {name: arrays[name] for name in ("vertices", "faces")}
    if "vertex_distance" in arrays:
        mesh["levels"] = _levels(arrays["vertex_distance"], look.cut)
    return {
        "pictures": pictures,
        "mesh": {name: base64.b64encode(each.tobytes()).decode() for name, each in mesh.items()},
    }


def _levels(values: ndarray, cut: float) -> ndarray:
    return np.round(255 * (np.nan_to_num(values.astype(float)) / cut).clip(0, 1)).astype(np.uint8)
