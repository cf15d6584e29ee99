"""A capture's ground truth."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.calibrations import MILLIMETRES, Unit
from recon.data.capture import Capture, View
from recon.data.layout import TRUE_NORMALS
from recon.data.readers import find_reader
from recon.evaluate.surface import Surface, read_geometry
from recon.options import Views


@dataclass(frozen=True)
class Truth:
    """What a folder holds for scoring. It is kept apart from the `Capture` that training sees."""

    capture: Capture
    """With the true normal maps, if any, as its `normal` cue."""
    mesh: Surface | None
    scan: Float[ndarray, "n 3"] | None
    folder: Path = Path()
    unit: Unit = None
    """The cameras', if the capture declares one."""

    @classmethod
    def read(cls, folder: Path, format: str | None = None, verify: bool = True) -> Truth | None:
        """`verify` decodes each normal map, so that a damaged one stops a run before it trains."""
        reader = find_reader(folder, format)
        mesh, scan, normals = reader.truth(folder)
        if not (mesh or scan or normals):
            return None
        capture = reader.read_true_normals(folder) if normals else reader.read(folder, TRUE_NORMALS)
        for view in capture.views if normals and verify else ():
            view.cues["normal"]()
        surface, points = Surface.read(mesh) if mesh else None, read_geometry(scan)[0] if scan else None
        if not capture.has_masks and (surface or normals):
            capture = replace(capture, views=tuple(view.within(_silhouette(surface, view)) for view in capture.views))
        return cls(capture, surface, points, folder, reader.unit(folder))

    @property
    def millimetres(self) -> float:
        return millimetres_in(self.unit)

    def through(self, views: Views) -> Truth:
        """To be scored in these views alone, as `data.views` names them."""
        return self if views is None else replace(self, capture=self.capture.select(views, []))

    def with_normals(self) -> Truth:
        """Where there are no true normal maps, the true mesh stands in."""
        if not self.mesh or "normal" in self.capture.cues:
            return self
        views = (replace(view, cues={"normal": partial(_normals, self.mesh, view)}) for view in self.capture.views)
        return replace(self, capture=Capture(tuple(views)))


def millimetres_in(unit: Unit) -> float:
    """An undeclared unit is taken for the millimetre."""
    return MILLIMETRES[unit] if isinstance(unit, str) else unit or 1.0


def _silhouette(mesh: Surface | None, view: View) -> Bool[ndarray, "height width"]:
    """The truth's own, which stands in for a mask."""
    found = np.zeros_like(view.mask)
    found[view.mask] = np.isfinite(_normals(mesh, view) if mesh else view.cues["normal"]()).all(1)
    return found


def _normals(mesh: Surface, view: View) -> Float[ndarray, "pixels 3"]:
    """Toward the camera, since scans are wound either way."""
    directions = view.camera.directions(*np.nonzero(view.mask)[::-1])
    normals = mesh.cast(view.camera.centre, directions)[1]
    return normals * -np.sign(np.einsum("ni,ni->n", normals, directions))[:, None]
