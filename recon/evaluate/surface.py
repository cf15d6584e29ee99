"""Ray casts and closest points on a triangle mesh."""

from functools import cached_property
from pathlib import Path
from typing import Any

import igl
import numpy as np
import trimesh
from embreex import mesh_construction, rtcore_scene
from jaxtyping import Float, Int
from numpy import ndarray
from scipy.spatial import KDTree

from recon.errors import ReconError

SLAB_FACES = 1 << 17


def read_geometry(path: Path) -> tuple[Float[ndarray, "v 3"], Int[ndarray, "f 3"]]:
    """The vertices and faces of a mesh or point cloud."""
    if not path.is_file():
        raise ReconError(f"{path} does not exist. Check the path")
    try:
        geometry: Any = trimesh.load(path, process=False, skip_materials=True)
        if isinstance(geometry, trimesh.Scene):
            geometry = geometry.to_geometry()
        vertices, faces = np.asarray(geometry.vertices, float), np.asarray(getattr(geometry, "faces", []), np.int64)
    except Exception as error:  # Each of trimesh's parsers fails in its own way.
        raise ReconError(f"{path} is truncated or is not a mesh ({error}). Export it again as PLY") from error
    if not len(vertices) or not np.isfinite(vertices).all():
        raise ReconError(f"{path} is empty or has non-finite vertices. Export it again")
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ReconError(f"{path} has faces that name vertices it lacks. Export it again")
    return vertices, faces.reshape(-1, 3)


class Surface:
    def __init__(self, vertices: Float[ndarray, "v 3"], faces: Int[ndarray, "f 3"], name: str = "the mesh") -> None:
        self.name = name
        self.vertices, self.faces = np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces, np.int64)
        low, high = self.vertices.min(0), self.vertices.max(0)
        self.centre, self.radius = (low + high) / 2, float(np.linalg.norm(high - low)) / 2

    @classmethod
    def read(cls, path: Path) -> Surface:
        vertices, faces = read_geometry(path)
        if not len(faces) or not igl.doublearea(vertices, faces).any():
            raise ReconError(f"{path} is empty: it has no faces, or they have no area. Give a triangle mesh")
        return cls(vertices, faces, str(path))

    def sample(self, count: int) -> Float[ndarray, "count 3"]:
        """Evenly by area, and the same every time."""
        random, areas = np.random.default_rng(0), igl.doublearea(self.vertices, self.faces)
        faces, steps = random.choice(len(areas), count, p=areas / areas.sum()), random.random((count, 2))
        u, v = np.where(steps.sum(1, keepdims=True) > 1, 1 - steps, steps).T[..., None]
        a, b, c = self.vertices[self.faces[faces].T]
        return (a + u * (b - a) + v * (c - a))[np.argsort(faces, kind="stable")]  # Neighbours together, for the cache.

    def normals(self, faces: Int[ndarray, "n"]) -> Float[ndarray, "n 3"]:
        a, b, c = self.vertices[self.faces[faces].T]
        normals = np.cross(b - a, c - a)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-300)

    def closest(self, points: Float[ndarray, "n 3"]) -> tuple[Float[ndarray, "n"], Int[ndarray, "n"], ndarray]:
        """Each point's distance to the surface, and the face and point that are nearest."""
        squared, face, nearest = self._tree.squared_distance(self.vertices, self.faces, np.ascontiguousarray(points))
        return np.sqrt(squared), face, nearest

    def distances(self, points: Float[ndarray, "n 3"]) -> Float[ndarray, "n"]:
        """Those of `closest`, slab by slab. A search tree of all faces takes twice the time, and 250 bytes for each."""
        bounds = KDTree(self.vertices[self.faces[:: len(self.faces) // SLAB_FACES + 1, 0]]).query(points)[0]
        order = np.argsort(self.vertices[self.faces[:, 0], 0])
        for slab in np.array_split(order, len(order) // SLAB_FACES + 1):
            faces = self.faces[np.sort(slab)]
            span = self.vertices[faces, 0]
            near = (points[:, 0] + bounds >= span.min()) & (points[:, 0] - bounds <= span.max())
            if near.any():
                squared = igl.point_mesh_squared_distance(points[near], self.vertices, faces)[0]
                bounds[near] = np.minimum(bounds[near], np.sqrt(squared))
        return bounds

    def cast(self, origin: Float[ndarray, "*n 3"], directions: Float[ndarray, "n 3"]) -> tuple[ndarray, ndarray]:
        """First hits of unit rays and their faces' normals, NaN where a ray misses."""
        # Embree works in single precision, so rays start near the mesh, in a frame that fits it.
        offset = (origin - self.centre) / self.radius
        starts = offset + (-np.einsum("...i,...i", directions, offset) - 1.1).clip(min=0)[:, None] * directions
        face = self._scene.run(starts.astype(np.float32), directions.astype(np.float32))
        normals = np.where(face[:, None] >= 0, self.normals(face), np.nan)
        height = np.einsum("ni,ni->n", self.vertices[self.faces[face, 0]] - origin, normals)
        with np.errstate(divide="ignore", invalid="ignore"):
            return origin + (height / np.einsum("ni,ni->n", directions, normals))[:, None] * directions, normals

    @cached_property
    def _tree(self) -> igl.AABB:
        tree = igl.AABB()
        tree.init(self.vertices, self.faces)
        return tree

    @cached_property
    def _scene(self) -> rtcore_scene.EmbreeScene:
        scene = rtcore_scene.EmbreeScene()
        vertices = ((self.vertices - self.centre) / self.radius).astype(np.float32)
        mesh_construction.TriangleMesh(scene=scene, vertices=vertices, indices=self.faces.astype(np.int32))
        return scene
