"""LED images of the closed-form shapes, rendered with none of the package's code."""

import json

import cv2
import numpy as np

from tests import scenes


def rig(count=8, near=True):
    """As in lights.json, in the camera's frame."""
    random, lights = np.random.default_rng(0), []
    for i in range(count):
        angle, radius = 2 * np.pi * i / count, (1.5, 3)[i % 2]
        position, intensity = (
            np.array([radius * np.cos(angle), radius * np.sin(angle), 0.5]),
            random.uniform(0.8, 1.2, 3),
        )
        if near:
            axis = [0.1 * np.sin(i), 0.1, 1]
            lights.append({"position": [*position], "direction": axis, "mu": 1 + i / 8, "intensity": [*intensity * 80]})
        else:
            lights.append({"direction": [*([0, 0, 6] - position)], "intensity": [*intensity * 3]})
    return lights


def arriving(light, rotation, centre, points):
    """Unit directions to the light, and the RGB that arrives."""
    axis = np.array(light["direction"]) @ rotation / np.linalg.norm(light["direction"])
    if "position" not in light:
        return np.broadcast_to(-axis, points.shape), np.array(light["intensity"])
    offset = centre + np.array(light["position"]) @ rotation - points
    distance = np.linalg.norm(offset, axis=-1, keepdims=True)
    return offset / distance, light["intensity"] * (-offset / distance @ axis)[..., None].clip(0) ** light[
        "mu"
    ] / distance**2


def albedo(points):
    return 0.45 + 0.2 * np.sin(5 * points + [0, 1, 2])


def write(folder, shape, lights, count=12, side=64, **cameras):
    """A matte object without shadows, with `olat/`, `albedo/` and `normal_gt/` beside what `scenes.write` gives."""
    scenes.write(folder, shape, count, side, **cameras)
    (folder / "normal").rename(folder / "normal_gt")
    (folder / "lights.json").write_text(json.dumps({"frame": "camera", "lights": lights}))
    for i, (intrinsics, rotation, centre) in enumerate(scenes.cameras(count, side, **cameras)):
        mask, points, normals = scenes.trace(shape, intrinsics, rotation, centre, side)
        images = {f"albedo/{i:03}.png": albedo(points)}
        for j, light in enumerate(lights):
            towards, colour = arriving(light, rotation, centre, points)
            images[f"olat/{i:03}/{j:02}.png"] = albedo(points) / np.pi * colour * (normals * towards).sum(-1)[..., None]
        for name, image in images.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(
                str(folder / name), np.round((image * mask[..., None]).clip(0, 1)[..., ::-1] * 65535).astype(np.uint16)
            )
    return folder


def edit_lights(folder, change):
    tree = json.loads((folder / "lights.json").read_text())
    change(tree)
    (folder / "lights.json").write_text(json.dumps(tree))
