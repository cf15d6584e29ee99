"""What the page shows of a mesh: its shape and errors in one view, and a coarse copy to turn."""

import io
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy import ndarray
from scipy.spatial import KDTree

from recon.data.readers import check_stored_format, read_capture
from recon.errors import ReconError
from recon.evaluate.surface import Surface
from recon.evaluate.truth import Truth
from recon.evaluate.visibility import degrees_between
from recon.files import write_bytes

Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
LIGHT = np.array([-0.35, -0.5, -0.79])

Preview = Mapping[str, ndarray]
"""`vertices` in the camera's axes and `faces`; as far as the capture allows, the images `mask`, `shade`, `distance` in
millimetres and `angle` in degrees, which are NaN where the mesh is missing, and `vertex_distance`."""


class UnknownViewError(ReconError):
    pass


class Stage:
    """One view of a capture, with what is true at its pixels. It is thinned to at most `side` pixels a side."""

    def __init__(self, data: Path, format: str | None, view: int | None, side: int) -> None:
        check_stored_format(format)
        truth = Truth.read(data, format)
        self.truth = truth = truth.with_normals() if truth else None
        views = {each.index: each for each in (truth.capture if truth else read_capture(data, format)).views}
        if view is not None and view not in views:
            raise UnknownViewError(f"{data} has no view {view}. Give --view one of {list(views)}")
        chosen = views[min(views) if view is None else view]
        rows, columns = np.nonzero(chosen.mask)
        step = -(-(max(np.ptp(rows), np.ptp(columns)) + 1) // side)
        down, across = rows - rows.min(), columns - columns.min()
        kept = (down % step == 0) & (across % step == 0)
        self.mask = np.zeros((down.max() // step + 1, across.max() // step + 1), bool)
        self.mask[down[kept] // step, across[kept] // step] = True
        self.camera, self.directions = chosen.camera, chosen.camera.directions(columns[kept], rows[kept])
        self.normals = chosen.cues["normal"]()[kept] if truth and "normal" in chosen.cues else None

    def images(self, mesh: Surface) -> dict[str, ndarray]:
        points, normals = mesh.cast(self.camera.centre, self.directions)
        hit = np.isfinite(points).all(1)
        values = {"shade": np.abs(normals[hit] @ self.camera.rotation.T @ LIGHT)}
        if self.normals is not None:
            values["angle"] = degrees_between(self.normals[hit], normals[hit])
        if (distances := self.distances(points[hit])) is not None:
            values["distance"] = distances
        images = {name: np.full(self.mask.shape, np.nan, np.float16) for name in values}
        for name, image in images.items():
            image.flat[np.flatnonzero(self.mask)[hit]] = values[name]
        return images | {"mask": self.mask}

    def distances(self, points: ndarray) -> ndarray | None:
        if not (self.truth and self.truth.mesh and len(points)):
            return None
        return (self.truth.mesh.closest(points)[0] * self.truth.millimetres).clip(max=6e4).astype(np.float16)


def preview(path: Path, stage: Stage | None, most_faces: int) -> Preview:
    mesh = Surface.read(path)
    vertices, faces = coarse_copy(mesh, most_faces)
    arrays = stage.images(mesh) if stage else {}
    if stage and "distance" in arrays:
        # Measured on the full mesh, so that coarsening adds no error.
        nearest = KDTree(mesh.vertices, balanced_tree=False).query(vertices)[1]
        arrays["vertex_distance"] = np.asarray(stage.distances(mesh.vertices[nearest]))
    turned = (vertices - mesh.centre) @ (stage.camera.rotation if stage else Z_UP).T
    scaled = turned * (32767 / max(np.linalg.norm(turned, axis=1).max(), 1e-300))
    return arrays | {"vertices": scaled.astype("<i2"), "faces": faces.astype("<u2")}


def coarse_copy(mesh: Surface, most_faces: int) -> tuple[ndarray, ndarray]:
    """Merges the vertices in each cell of a grid.

    `meshing.clean.decimate` is finer, but takes 14 s a million faces, and a page has hundreds of meshes. It also keeps
    the topology, so it cannot bring another tool's debris within the budget.
    """
    vertices, faces, cells = mesh.vertices, mesh.faces, np.sqrt(most_faces)
    while len(faces) > most_faces or len(vertices) > 1 << 16:
        cell = np.floor((mesh.vertices - mesh.centre + mesh.radius) * (cells / (2 * mesh.radius)))
        _, merged, counts = np.unique(cell @ [1, 2**12, 2**24], return_inverse=True, return_counts=True)
        vertices = np.stack([np.bincount(merged, axis) / counts for axis in mesh.vertices.T], 1)
        a, b, c = merged[mesh.faces.T]
        faces = np.stack([a, b, c], 1)[(a != b) & (b != c) & (c != a)]
        cells *= 0.97 * min(np.sqrt(most_faces / max(len(faces), 1)), 1)
    return vertices, faces


def cached(path: Path, key: str, make: Callable[[], Preview]) -> Preview:
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path, allow_pickle=False) as stored,
    ):
        if stored["key"] == key:
            return dict(stored)
    arrays, content = make(), io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, key=np.array(key), **arrays)
    write_bytes(path, content.getvalue())
    return arrays
