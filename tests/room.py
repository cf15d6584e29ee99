"""Photographs and polarization of the closed-form shapes in room light, rendered with none of the package's code."""

import cv2
import numpy as np

from tests import scenes

INDEX = 1.5


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def paint(points):
    """Linear RGB, with detail at a few scales."""
    waves = np.random.default_rng(0).normal(size=(3, 12)) * np.geomspace(3, 9, 12)
    return 0.35 + 0.25 * np.tanh(np.sin(points @ waves + np.arange(12)).reshape(*points.shape[:-1], 3, 4).sum(-1))


def fresnel(cosine):
    """The s and p reflectances, from the angles of incidence and refraction."""
    outer = np.arccos(cosine.clip(1e-3, 1 - 1e-9))
    inner = np.arcsin(np.sin(outer) / INDEX)
    return (np.sin(outer - inner) / np.sin(outer + inner)) ** 2, (np.tan(outer - inner) / np.tan(outer + inner)) ** 2


def write(folder, shape, count=12, side=64, diffuse=1.0, sky=0.0, sign=1, **rig):
    """Adds `image/` and `polar/`: paint under a clear coat, which mirrors an even sky. `sign=-1` mirrors the angles."""
    for i, (intrinsics, rotation, centre) in enumerate(scenes.cameras(count, side, **rig)):
        mask, points, normals = scenes.trace(shape, intrinsics, rotation, centre, side)
        rays = unit(points - centre)
        s, p = fresnel(-(rays * normals).sum(-1, keepdims=True))
        # What leaves with its electric field across the plane of incidence, and within it.
        body = diffuse * paint(points)
        across, within = ((body * (1 - share) + sky * share) / 2 * mask[..., None] for share in (s, p))
        (folder / f"polar/{i:03}").mkdir(parents=True)
        for degrees in (0, 45, 90, 135):
            turn = sign * np.radians(degrees)
            wires = np.sin(turn) * rotation[0] + np.cos(turn) * rotation[1]
            passed = (unit(np.cross(rays, wires)) * unit(np.cross(rays, normals))).sum(-1, keepdims=True) ** 2
            frame = (across * passed + within * (1 - passed)).mean(-1)
            cv2.imwrite(str(folder / f"polar/{i:03}/{degrees:03}.png"), np.round(frame * 65535).astype(np.uint16))
        (folder / "image").mkdir(exist_ok=True)
        coded = np.round((across + within)[..., ::-1] ** (1 / 2.2) * 255).astype(np.uint8)
        cv2.imwrite(str(folder / f"image/{i:03}.png"), coded)
    return folder
