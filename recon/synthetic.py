"""A generated capture: a fluted, beaded urn with two handles, photographed from all round."""

from pathlib import Path

import numpy as np
import torch
import trimesh
from jaxtyping import Float
from torch import Tensor

from recon.data.bounds import Bounds
from recon.data.camera import Camera
from recon.data.images import write_image, write_normals
from recon.data.readers.native import write_cameras
from recon.evaluate.surface import Surface
from recon.meshing.clean import keep_solids
from recon.meshing.extract import extract
from recon.meshing.formats import write_mesh

VIEWS, SIDE, FOCAL, DISTANCE_MM = 20, 384, 1700.0, 600.0
BOX = Bounds(centre=(0.0, 0.0, 60.0), scale=60.0, extents=(0.95, 0.7, 1.0), footprint=DISTANCE_MM / FOCAL / 60)
NOISE = 0.02


def urn(points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
    """An approximate signed distance in the unit frame of `BOX`."""
    x, y, z = points.unbind(1)
    radius, angle = torch.hypot(x, y), torch.atan2(y, x)

    def ring(at_radius: float, at_height: float) -> Tensor:
        return torch.hypot(radius - at_radius, z - at_height)

    def beads(count: int, at_radius: float, at_height: float, size: float) -> Tensor:
        along = (torch.remainder(angle * count / (2 * torch.pi), 1) - 0.5) * (2 * torch.pi * at_radius / count)
        return torch.hypot(ring(at_radius, at_height), along) - size

    flutes = 0.022 * torch.sin(16 * angle + 9 * z) * torch.exp(-(((z + 0.12) / 0.33) ** 4))
    belly = torch.hypot(radius, z + 0.12) - 0.56 + flutes
    stem = torch.maximum(radius - 0.2 + 0.006 * torch.cos(24 * angle), (z + 0.03).abs() - 0.76)
    petals = 0.012 * torch.cos(12 * angle) * radius / 0.35
    foot = torch.hypot((radius - 0.33).clamp(min=0), z + 0.8) - 0.07 + petals
    lid = torch.hypot((radius - 0.25).clamp(min=0), z - 0.7) - 0.05
    knob = torch.hypot(radius, z - 0.8) - 0.1
    out, up = x.abs() - 0.58, z - 0.3
    twist = 0.008 * torch.sin(14 * torch.atan2(up, out) + 2 * torch.atan2(y, torch.hypot(out, up) - 0.23))
    handles = torch.hypot(torch.hypot(out, up) - 0.23, y) - 0.05 + twist
    parts = torch.stack(
        [belly, stem, foot, lid, knob, handles, beads(26, 0.36, 0.32, 0.035), beads(20, 0.26, -0.63, 0.035)]
    )
    return -torch.logsumexp(-parts * 90, 0) / 90


def write_capture(folder: Path) -> None:
    """In the native layout and in millimetres, with noisy normals and the true mesh."""
    vertices, faces = keep_solids(*extract(urn, BOX, BOX.footprint))
    truth = trimesh.Trimesh(BOX.to_world(vertices), faces, process=False)
    surface, random = Surface(truth.vertices, truth.faces), np.random.default_rng(0)
    rows, columns = np.mgrid[:SIDE, :SIDE].reshape(2, -1)
    cameras = {}
    for index in range(VIEWS):
        camera = _camera(azimuth=2 * np.pi * index / VIEWS, elevation=np.radians((30, -15, 10)[index % 3]))
        cameras[index] = camera
        normals = surface.cast(camera.centre, camera.directions(columns, rows))[1] @ camera.rotation.T
        mask = np.isfinite(normals[:, 0])
        write_image(folder / f"mask/{index:03}.png", mask.reshape(SIDE, SIDE).astype(np.uint8) * 255)
        for name, noise in (("normal_gt", 0), ("normal", NOISE)):
            noisy = normals[mask] + random.normal(0, noise, (mask.sum(), 3))
            noisy /= np.linalg.norm(noisy, axis=1, keepdims=True)
            write_normals(folder / f"{name}/{index:03}.png", noisy, mask.reshape(SIDE, SIDE))
    write_cameras(folder, cameras)
    write_mesh(folder / "mesh_gt.ply", truth)


def _camera(azimuth: float, elevation: float) -> Camera:
    forward = -np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    intrinsics = np.array([[FOCAL, 0, (SIDE - 1) / 2], [0, FOCAL, (SIDE - 1) / 2], [0, 0, 1]])
    return Camera(intrinsics, np.stack([right, np.cross(forward, right), forward]), BOX.centre - DISTANCE_MM * forward)
