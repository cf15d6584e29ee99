"""The figures of docs/masks.md: `recon mask` against true masks.

    masks.py render OUT MESH [--material metal] [--rig luces] ...    ray-cast an LED capture on a turntable
    masks.py score CAPTURE [--no-cameras] [--point X Y] ...          mask a capture, and compare with its own masks

The renderer uses none of recon's code. It has cast shadows, one bounce, room light and sensor noise.
"""

import json
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from embreex import mesh_construction, rtcore_scene
from numpy import ndarray

HEIGHT, WIDTH, RADIUS, WALL = 512, 612, 55, 900
OBJECT, TABLE, BACKDROP = range(3)
# Diffuse share, reflectance at normal incidence and GGX roughness.
MATERIALS = {"matte": (1, 0.04, 0.45), "glossy": (1, 0.04, 0.08), "metal": (0, 0.8, 0.15)}
# Elevation in degrees, distance, and rings of LEDs as (count, radius).
RIGS = {"evalmvx": (25, 650, ((8, 150), (8, 300))), "luces": (35, 350, ((5, 40), (10, 80)))}


def unit(vectors: ndarray) -> ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def dot(a: ndarray, b: ndarray) -> ndarray:
    return np.einsum("...i,...i", a, b)


class Scene:
    """An object with patches of 2% albedo, on a disc, before a backdrop that turns with the camera."""

    def __init__(self, path: Path, material: str, rig: str, table_radius: float, scale: float) -> None:
        mesh = trimesh.load(path, force="mesh")
        mesh.apply_translation(-mesh.bounds.mean(0)).apply_scale(RADIUS / np.linalg.norm(mesh.vertices, axis=1).max())
        table = trimesh.creation.cylinder(table_radius, 10, sections=128)
        both = mesh + table.apply_translation([0, 0, mesh.bounds[0, 2] - 5])
        self.faces, self.material, self.normals = len(mesh.faces), MATERIALS[material], both.face_normals
        self.corners, self.embree = both.triangles[:, 0], rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self.embree, both.vertices.astype("f4"), both.faces.astype("i4"))
        self.elevation, self.distance, rings = RIGS[rig]
        turns = [(2 * np.pi * (i + 0.5) / count, radius) for count, radius in rings for i in range(count)]
        self.leds = np.array([[radius * np.cos(angle), radius * np.sin(angle), 0] for angle, radius in turns])
        self.power = 2.5 * self.distance**2 * np.random.default_rng(0).uniform(0.85, 1.15, len(turns))
        self.shape = height, width = round(scale * HEIGHT), round(scale * WIDTH)
        focal = 0.42 * height * self.distance / RADIUS
        self.intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])

    def faces_hit(self, origins: ndarray, directions: ndarray) -> ndarray:
        return self.embree.run(*(np.array(each, "f4", order="C") for each in np.broadcast_arrays(origins, directions)))

    def hit(self, origins: ndarray, directions: ndarray, forward: ndarray) -> tuple[ndarray, ...]:
        face = self.faces_hit(origins, directions)
        kind = np.select([face < 0, face < self.faces], [BACKDROP, OBJECT], TABLE)
        normals = np.where(face[:, None] < 0, -forward, self.normals[face])
        anchors = np.where(face[:, None] < 0, WALL * forward, self.corners[face])
        points = origins + (dot(anchors - origins, normals) / dot(directions, normals))[:, None] * directions
        return kind, (points + 0.02 * normals).astype("f4"), normals.astype("f4")

    def albedo(self, kind: ndarray, points: ndarray) -> ndarray:
        """Of the table and the backdrop 1, to be scaled later."""
        patches = np.sin(points @ np.random.default_rng(1).normal(0, 0.07, (3, 5)) + np.arange(5)).sum(1) > 1.3
        return np.where(kind == OBJECT, np.where(patches, 0.02, 0.5) * self.material[0], 1)

    def direct(
        self, kind: ndarray, points: ndarray, normals: ndarray, outgoing: ndarray, rotation: ndarray, centre: ndarray
    ) -> ndarray:
        albedo, (_, f0, roughness), radiance = self.albedo(kind, points), self.material, []
        for led, power in zip((centre + self.leds @ rotation).astype("f4"), self.power, strict=True):
            squared = dot(led - points, led - points)
            incoming = (led - points) / np.sqrt(squared)[:, None]
            half, cosines = unit(incoming + outgoing), [dot(normals, each).clip(1e-4) for each in (incoming, outgoing)]
            gloss = roughness**2 / np.pi / (dot(normals, half) ** 2 * (roughness**2 - 1) + 1) ** 2
            gloss /= np.prod([c + np.sqrt(roughness**2 + (1 - roughness**2) * c**2) for c in cosines], 0)
            arriving = power * -(incoming @ rotation[2]) / squared * (self.faces_hit(points, incoming) < 0)
            radiance.append((albedo / np.pi + f0 * gloss * (kind == OBJECT)) * cosines[0] * arriving)
        return np.array(radiance)

    def view(self, azimuth: float, random: np.random.Generator) -> tuple[ndarray, ...]:
        """The projection, the mask, and radiance as [kinds, lights and then the room's, height, width]."""
        tilt = np.radians(self.elevation + random.uniform(-3, 3))
        forward = -np.array([np.cos(azimuth) * np.cos(tilt), np.sin(azimuth) * np.cos(tilt), np.sin(tilt)])
        right = unit(np.cross(forward, [0, 0, 1]))
        rotation, centre = np.array([right, np.cross(forward, right), forward]), -self.distance * forward

        def rays(pixels: ndarray) -> ndarray:
            return unit(np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(self.intrinsics).T @ rotation).astype("f4")

        def shade(pixels: ndarray) -> tuple[ndarray, ...]:
            kind, points, normals = self.hit(centre, directions := rays(pixels), forward)
            room = (self.albedo(kind, points) + (kind == OBJECT) * self.material[1]) * (0.7 + 0.3 * normals[:, 2])
            light = np.vstack([self.direct(kind, points, normals, -directions, rotation, centre), room]).astype("f4")
            return kind, points, normals, light * (kind == np.arange(3)[:, None, None])

        pixels = np.mgrid[: self.shape[1], : self.shape[0]].T.reshape(-1, 2)
        kind, points, normals, light = shade(pixels)
        kinds = kind.reshape(self.shape).astype("u1")
        edge = cv2.morphologyEx(kinds, cv2.MORPH_GRADIENT, np.ones((3, 3))).ravel() > 0
        within = (pixels[edge, None] + (np.mgrid[:3, :3].T.reshape(9, 2) - 1) / 3).reshape(-1, 2)
        light[..., edge] = shade(within)[3].reshape(*light.shape[:2], -1, 9).mean(-1)
        light = light.reshape(3, -1, *self.shape)

        # What the object throws on the table, and hides of the room: one ray a pixel, smoothed.
        onward = unit(normals[kind == TABLE] + unit(random.normal(size=((kind == TABLE).sum(), 3)))).astype("f4")
        there = self.hit(points[kind == TABLE], onward, forward)
        met = there[0] == OBJECT
        bounced, table = np.zeros((light.shape[1], kinds.size), "f4"), (kinds == TABLE).astype("f4")
        landed = np.flatnonzero(kind == TABLE)[met]
        bounced[:-1, landed] = self.direct(*(each[met] for each in there), -onward[met], rotation, centre).clip(0, 2)
        bounced[-1, landed] = -0.7
        weight = table / cv2.GaussianBlur(table, (0, 0), 5).clip(1e-6)
        light[TABLE] += [cv2.GaussianBlur(each.reshape(self.shape), (0, 0), 5) * weight for each in bounced]
        return self.intrinsics @ np.c_[rotation, -rotation @ centre], kinds == OBJECT, light


def expose(
    light: ndarray,
    random: np.random.Generator,
    table: float = 0.05,
    backdrop: float = 0.02,
    room: float = 0.1,
    noise: float = 0.002,
    blur: float = 0.0,
    board: bool = False,
) -> ndarray:
    """RGB frames under each LED, and then under none. The backdrop is mottled, and a board has 60% squares."""
    mottle = cv2.resize(np.random.default_rng(2).uniform(0.5, 1.5, (9, 9)), light.shape[:1:-1])
    squares = np.where((np.indices(mottle.shape) // np.array([20, 45])[:, None, None]).sum(0) % 2 * board, 0.6, table)
    frames = light[OBJECT] + squares.astype("f4") * light[TABLE] + (backdrop * mottle).astype("f4") * light[BACKDROP]
    frames = np.r_[frames[:-1], 0 * frames[:1]] + room * frames[-1]
    frames = np.array([cv2.GaussianBlur(frame, (0, 0), blur) for frame in frames]) if blur else frames
    deviation = np.sqrt(noise**2 + 0.006**2 * frames.clip(0))[..., None]
    return (frames[..., None] + deviation * random.standard_normal((*frames.shape, 3), "f4")).clip(0, 1)


def write(
    out: Path, scene: Scene, views: Iterable[tuple[ndarray, ...]], ambient_frames: bool = False, **exposure: Any
) -> None:
    random, matrices = np.random.default_rng(3), {}
    (out / "mask").mkdir(parents=True)
    for i, (projection, mask, light) in enumerate(views):
        (out / f"olat/{i:03}").mkdir(parents=True)
        names = [f"{j:02}" for j in range(len(scene.leds))] + ["ambient"] * ambient_frames
        for name, frame in zip(names, expose(light, random, **exposure), strict=False):
            cv2.imwrite(str(out / f"olat/{i:03}/{name}.png"), np.round(frame * 65535).astype("u2"))
        cv2.imwrite(str(out / f"mask/{i:03}.png"), mask.astype("u1") * 255)
        matrices[f"world_mat_{i}"] = np.r_[projection, [[0, 0, 0, 1]]]
    np.savez(out / "cameras.npz", **matrices)
    leds = zip(scene.leds.tolist(), scene.power.tolist(), strict=True)
    lights = [{"position": led, "direction": [0, 0, 1], "mu": 1, "intensity": power} for led, power in leds]
    (out / "lights.json").write_text(json.dumps({"frame": "camera", "lights": lights}))


def render(
    out: Path, mesh: Path, material: str, rig: str, table_radius: float, scale: float, views: int, **exposure: Any
) -> None:
    scene, random = Scene(mesh, material, rig, table_radius, scale), np.random.default_rng(0)
    write(out, scene, (scene.view(2 * np.pi * i / views + 0.3, random) for i in range(views)), **exposure)


def score(capture: Path, no_cameras: bool, **options: Any) -> None:
    import recon
    from recon.data.readers import read_capture

    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "out")
        data.mkdir()
        for path in capture.iterdir():
            if path.name != "mask" and not (no_cameras and path.suffix == ".npz"):
                (data / path.name).symlink_to(path.resolve())
        started = time.process_time()
        print(recon.mask(data, out, **options), f"{time.process_time() - started:.0f} CPU s")
        found = [cv2.imread(str(path), 0) > 0 for path in sorted(out.glob("mask/*.png"))]
    views = read_capture(capture).views
    ious = [(mask & view.mask).sum() / (mask | view.mask).sum() for mask, view in zip(found, views, strict=True)]
    print(f"IoU: mean {np.mean(ious):.4f}, least {min(ious):.4f}, in view {views[np.argmin(ious)].index}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    verbs = parser.add_subparsers(required=True)
    (rendering := verbs.add_parser("render")).set_defaults(run=render)
    rendering.add_argument("out", type=Path)
    rendering.add_argument("mesh", type=Path, help="z up")
    rendering.add_argument("--material", choices=MATERIALS, default="matte")
    rendering.add_argument("--rig", choices=RIGS, default="evalmvx")
    rendering.add_argument("--views", type=int, default=8)
    defaults = {"table_radius": 60, "table": 0.05, "backdrop": 0.02, "room": 0.1, "noise": 0.002, "blur": 0, "scale": 1}
    for name, value in defaults.items():
        rendering.add_argument(f"--{name.replace('_', '-')}", type=float, default=value)
    for name in ("--board", "--ambient-frames"):
        rendering.add_argument(name, action="store_true")
    (scoring := verbs.add_parser("score")).set_defaults(run=score)
    scoring.add_argument("capture", type=Path)
    scoring.add_argument("--no-cameras", action="store_true")
    scoring.add_argument("--point", nargs=2, type=float)
    scoring.add_argument("--box", nargs=4, type=float)
    scoring.add_argument("--model")
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)
