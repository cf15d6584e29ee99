"""Photometric stereo on one view, whose depth is unknown."""

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.capture import View
from recon.data.lights import Lights
from recon.errors import ReconError
from recon.models.lighting import illuminate, pack
from recon.prepare.integration import integrate
from recon.prepare.photometric_stereo import Estimate, solve

ROUNDS = 4


def at_points(
    radiance: Float[ndarray, "n lights 3"], lights: Lights, camera: Camera, points: Float[ndarray, "n 3"]
) -> Estimate:
    """For pixels whose points are known. All is in one frame."""
    local = lights.moved(np.eye(3), -camera.centre)
    arriving = illuminate(pack(local)[:, None], torch.from_numpy(points - camera.centre).float())
    reflected = radiance / (arriving.strength.numpy()[..., None] * lights.intensity.astype(np.float32))
    to_camera = camera.centre - points
    to_camera /= np.linalg.norm(to_camera, axis=1, keepdims=True)
    return solve(reflected, arriving.direction.permute(1, 2, 0).contiguous().numpy(), to_camera.astype(np.float32))


def estimate(view: View, distance: float | None) -> Estimate:
    """Near lights need depth, so normals and their integral alternate, from a plane at `distance`."""
    assert view.lights
    lights, camera, (rows, columns) = view.lights(), view.camera, np.nonzero(view.mask)
    if lights.near.any() and distance is None:
        raise ReconError("one view under near lights needs the rough distance to the object. Give it with --distance")
    radiance, rays = view.cues["olat"](), np.c_[columns, rows, np.ones(len(rows))] @ camera.unprojection.T
    found = at_points(radiance, lights, camera, camera.centre + rays * (distance or 1))
    for _ in range(ROUNDS - 1 if lights.near.any() else 0):
        depth = integrate(found.normal @ camera.rotation.T, view.mask, camera.intrinsics).depth * distance
        found = at_points(radiance, lights, camera, camera.centre + rays * depth[:, None])
    return found
