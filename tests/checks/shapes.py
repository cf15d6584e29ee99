"""Views with every cue, in memory, of closed-form shapes."""

from functools import cache

import numpy as np

from recon.data.camera import Camera
from recon.data.capture import View
from recon.data.lights import Lights
from tests import leds, scenes

SIDE, TOP = 88, 8


def lumps(points):
    """Like itself from no two sides."""
    parts = [([0, 0, -0.1], 0.5), ([0.5, 0.2, 0.3], 0.3), ([-0.2, 0.55, -0.3], 0.25), ([-0.3, -0.3, 0.45], 0.2)]
    return np.min([scenes.ball(points - centre, radius) for centre, radius in parts], axis=0)


def brick(points):
    return (np.abs(points) - [0.6, 0.4, 0.3]).max(-1)


def dish(points):
    """Too thin to have a rim, and open toward +z."""
    return np.maximum(np.abs(scenes.ball(points - [0, 0, 0.6], 1)) - 0.01, points[..., 2] - 0.1)


def coin(points):
    """With a low relief, facing +z."""
    radius = np.hypot(points[..., 0], points[..., 1])
    return np.maximum(radius - 0.8, np.abs(points[..., 2] + 0.06 * radius**2) - 0.01)


@cache
def views(shape, count=8, elevations=(0.45, -0.45, 0.05)):
    return [view(i, shape, *camera) for i, camera in enumerate(scenes.cameras(count, SIDE, elevations))]


def view(index, shape, intrinsics, rotation, centre):
    """Cropped above and below, so that it is not square."""
    mask, points, normals = (each[TOP:-TOP] for each in scenes.trace(shape, intrinsics, rotation, centre, SIDE))
    points, normals, rig = points[mask], normals[mask], leds.rig()
    arriving = [leds.arriving(light, rotation, centre, points) for light in rig]
    olat = [leds.albedo(points) * colour * (normals * way).sum(1, keepdims=True).clip(0) for way, colour in arriving]
    # Diffuse light is polarized along the normal as displayed, and specular light, here on one side, across it.
    right, down, _ = rotation @ normals.T
    twice, degree = 2 * np.arctan2(-down, right), (right**2 + down**2) * np.where(points[:, 0] > 0, 0.1, -0.4)
    polar = np.stack([np.ones_like(twice), degree * np.cos(twice), degree * np.sin(twice)], 1)[:, None]
    cues = {"normal": normals, "image": leds.albedo(points), "olat": np.stack(olat, 1), "polar": polar}

    position, axis, mu, intensity = (np.array([light[key] for light in rig]) for key in rig[0])
    axis = axis @ rotation / np.linalg.norm(axis, axis=1, keepdims=True)
    lights = Lights(np.c_[position @ rotation + centre, np.ones(len(rig))], axis, mu, intensity, np.arange(8), True)
    camera = Camera(intrinsics - [[0, 0, 0], [0, 0, TOP], [0, 0, 0]], rotation, centre)
    return View(index, camera, mask, {name: values.copy for name, values in cues.items()}, lambda: lights)
