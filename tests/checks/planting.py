"""Faults and harmless flaws, as users' files would give them, made with none of the checks' code."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from recon.data.camera import Camera

GL = np.diag([1.0, -1, -1])
ALL, SOME = slice(None), slice(2, 6, 3)


@dataclass(frozen=True)
class Case:
    plant: Callable
    fault: str | None = None
    """A pattern for the one fault that must be named."""
    cue: str | None = None
    least_views: int = 2
    needs: Callable = lambda views: True

    def applies(self, views):
        return len(views) >= self.least_views and self.cue in (None, *views[0].cues) and self.needs(views)

    def is_met_by(self, findings):
        faults = [str(each) for each in findings if each.is_fault]
        return len(faults) == 1 and bool(re.search(self.fault, faults[0])) if self.fault else not faults


def each(change, where=ALL):
    return lambda views: [change(v) if i in range(len(views))[where] else v for i, v in enumerate(views)]


def matrices(change, where=ALL):
    """`change` takes and gives K and the 4 x 4 world-to-camera matrix."""

    def plant(view):
        pose = np.r_[np.c_[view.camera.rotation, -view.camera.rotation @ view.camera.centre], [[0, 0, 0, 1]]]
        intrinsics, pose = change(view.camera.intrinsics, pose)
        return replace(view, camera=Camera.from_projection(intrinsics @ pose[:3]))

    return each(plant, where)


def axes(*signs, where=ALL):
    return matrices(lambda k, pose: (k, np.diag([*signs, 1]) @ pose), where)


def zoom(factor, where=ALL):
    return matrices(lambda k, pose: (np.diag([factor, factor, 1]) @ k, pose), where)


def jitter(about_camera, degrees=1.0, where=ALL):
    """And a shift of a five-hundredth of the cameras' spread: about 1 mm on the usual rigs."""

    def plant(views):
        random, centres = np.random.default_rng(0), np.array([view.camera.centre for view in views])
        step = np.linalg.norm(centres - centres.mean(0), axis=1).mean() / 500

        def change(intrinsics, pose):
            axis, shift = (each / np.linalg.norm(each) for each in random.normal(size=(2, 3)))
            turn, pose = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix(), pose.copy()
            pose[:3, :3] = turn @ pose[:3, :3]
            pose[:3, 3] = (turn @ pose[:3, 3] if about_camera else pose[:3, 3]) + step * shift
            return intrinsics, pose

        return matrices(change, where)(views)

    return plant


def reorder(order):
    return lambda views: [
        replace(view, mask=views[k].mask, ignored=views[k].ignored)
        for view, k in zip(views, order(len(views)), strict=True)
    ]


def shifted(count):
    return np.roll(np.arange(count), -1)


def swapped(count):
    return [{1: 4, 4: 1}.get(i, i) for i in range(count)]


def shuffled(count):
    return np.random.default_rng(1).permutation(count)


def bite(share, is_hole=False):
    def plant(view):
        rows, columns = np.nonzero(view.mask)
        angle = 2.4 * view.index
        along = columns * np.cos(angle) + rows * np.sin(angle)
        spot = np.argsort(along)[len(along) // 2 if is_hole else -1]
        radius = int(np.sqrt(share * len(rows) / np.pi * (1 if is_hole else 2)))
        return replace(
            view, mask=cv2.circle(view.mask.astype(np.uint8), (columns[spot], rows[spot]), radius, 0, -1) > 0
        )

    return plant


def cropped(view):
    rows = np.nonzero(view.mask)[0]
    return replace(view, mask=view.mask[: int(np.quantile(rows, 0.7))].copy())


def cue(name, change, where=ALL):
    return each(lambda view: replace(view, cues={name: lambda: change(view.cues[name](), view)}), where)


def misfiled(name, order):
    def plant(views):
        def read(values, view):
            source = views[order(len(views))[[each.index for each in views].index(view.index)]]
            image = np.full((*source.mask.shape, *values.shape[1:]), np.nan if name == "normal" else 0, np.float32)
            image[source.mask] = source.cues[name]()
            return image[view.mask]

        return cue(name, read)(views)

    return plant


def channels(change, where=ALL):
    """`change` takes the right channels and the normals in the world's frame, and gives the file's channels."""

    def read(normals, view):
        return change(normals @ view.camera.rotation.T @ GL, normals) @ GL @ view.camera.rotation

    return cue("normal", read, where)


def lamps(change):
    """`change` takes and gives positions, directions and whether they are on the camera, in the camera's frame."""

    def plant(view):
        lights, rotation, centre = view.lights(), view.camera.rotation, view.camera.centre
        position = (lights.position[:, :3] - lights.near * centre) @ rotation.T
        position, axis, on_camera = change(position, lights.axis @ rotation.T, view)
        if on_camera:
            position, axis = position @ rotation + lights.near * centre, axis @ rotation
        position = np.c_[np.where(lights.near, position, -axis), lights.near]
        return replace(view, lights=lambda: replace(lights, position=position, axis=axis, on_camera=on_camera))

    return each(plant)


def in_world(position, axis, view):
    return position @ view.camera.rotation + view.camera.centre, axis @ view.camera.rotation, True


def miscalibrated(view):
    """Intensities by 5%, and positions by 2 mm in 100."""
    lights, random = view.lights(), np.random.default_rng(0)
    reach = np.linalg.norm(lights.position[:, :3] - lights.near * view.camera.centre, axis=1).mean()
    position = lights.position + np.c_[random.normal(0, 0.02 * reach, lights.axis.shape), 0 * lights.mu]
    intensity = lights.intensity * random.normal(1, 0.05, (len(lights.mu), 1))
    return replace(view, lights=lambda: replace(lights, position=position, intensity=intensity))


def are_near(views):
    return views[0].lights().near.any()


def is_oblong(views):
    return views[0].mask.shape[0] != views[0].mask.shape[1]


def inverse(intrinsics, pose):
    return intrinsics, np.linalg.inv(pose)


def inverted(view):
    return replace(view, mask=~view.mask)


TWO = r" in views \d+, \d+: "
CHANNELS, FRAME, PAIRED = "^flipped or swapped normal channels", "^normals in the wrong frame", "^images paired.*"
CASES = {
    "as given": Case(list, least_views=1),
    "poses 1 degree off": Case(jitter(about_camera=False)),
    "aim 1 degree off": Case(jitter(about_camera=True)),
    "aim 1 degree off in two": Case(jitter(about_camera=True, where=SOME)),
    "masks with holes": Case(each(bite(0.1, is_hole=True))),
    "two masks lack a third": Case(each(bite(0.33), SOME)),
    "all masks lack a twentieth": Case(each(bite(0.05))),
    "object leaves the frame": Case(each(cropped)),
    "poses inverted": Case(matrices(inverse), "^inverted poses: they are camera-to-world [(]"),
    "poses inverted in two": Case(matrices(inverse, SOME), f"^inverted poses{TWO}", least_views=6),
    "poses inverted, OpenGL": Case(
        matrices(lambda k, pose: inverse(k, np.diag([1, -1, -1, 1]) @ pose)), "^inverted poses: .*OpenGL"
    ),
    "axes OpenGL": Case(axes(1, -1, -1), "^flipped camera axes: y and z"),
    "axes OpenGL in two": Case(axes(1, -1, -1, where=SOME), f"^flipped camera axes{TWO}y and z", least_views=6),
    "axes OpenGL, aim off": Case(lambda v: axes(1, -1, -1)(jitter(True)(v)), "^flipped camera axes: "),
    "axes y flipped": Case(axes(1, -1, 1), "^flipped camera axes: .*y alone", least_views=4),
    "axes x and y flipped": Case(axes(-1, -1, 1), "^flipped camera axes: x and y are flipped", least_views=8),
    "intrinsics 2x": Case(zoom(2), "^intrinsics.*size: .*fx and cx by 0.5,"),
    "intrinsics 0.5x": Case(zoom(0.5), "^intrinsics.*size: .*fx and cx by 2,"),
    "intrinsics 2x in two": Case(zoom(2, SOME), f"^intrinsics.*size{TWO}", least_views=6),
    "intrinsics transposed": Case(
        matrices(lambda k, pose: (k[[1, 0, 2]][:, [1, 0, 2]], pose)), "^intrinsics.*Exchange", None, 4, is_oblong
    ),
    "masks shifted": Case(reorder(shifted), PAIRED + "shifted by 1", least_views=8),
    "masks swapped": Case(reorder(swapped), PAIRED + TWO + "the masks are swapped", least_views=6),
    "masks shuffled": Case(reorder(shuffled), PAIRED + "shuffled", least_views=6),
    "masks inverted": Case(each(inverted), "^inverted masks: ", least_views=1),
    "masks inverted in two": Case(each(inverted, SOME), f"^inverted masks{TWO}", least_views=6),
    **{f"{name} as given": Case(list, None, name, 1) for name in ("normal", "albedo", "image", "polar", "olat")},
    **{
        f"{name} shifted": Case(misfiled(name, shifted), PAIRED + "shifted by 1", name, 6)
        for name in ("normal", "image", "polar")
    },
    "normal swapped": Case(misfiled("normal", swapped), PAIRED + TWO + ".*swapped", "normal", 6),
    "normal x flipped": Case(channels(lambda n, _: n * [-1, 1, 1]), CHANNELS + r": x \(red\) is flip", "normal", 1),
    "normal y flipped": Case(channels(lambda n, _: n * [1, -1, 1]), CHANNELS + r": y \(green\) is flip", "normal", 1),
    "normal z flipped": Case(channels(lambda n, _: n * [1, 1, -1]), CHANNELS + r": z \(blue\) is flip", "normal", 1),
    "normal x and y flipped": Case(channels(lambda n, _: n * [-1, -1, 1]), CHANNELS + ".*are flipped", "normal", 8),
    "normal y flipped in two": Case(channels(lambda n, _: n * [1, -1, 1], SOME), CHANNELS + TWO + "y", "normal", 6),
    "normal BGR": Case(channels(lambda n, _: n[:, ::-1]), CHANNELS + r": .*BGR.*by \(z, y, x\)", "normal", 1),
    "normal x and y swapped": Case(channels(lambda n, _: n[:, [1, 0, 2]]), CHANNELS + r".*\(y, x, z\)", "normal", 1),
    "normal in OpenCV's axes": Case(channels(lambda n, _: n @ GL), FRAME + ": .*OpenCV", "normal", 1),
    "normal in the world's frame": Case(
        channels(lambda _, n: n), FRAME + ": they are in the world's frame [(]", "normal"
    ),
    "polar clockwise": Case(cue("polar", lambda s, _: s * [1, 1, -1]), "^mirrored polarization angles: ", "polar", 1),
    "polar 0 and 90 swapped": Case(cue("polar", lambda s, _: s * [1, -1, 1]), "^mirrored pol", "polar", 1),
    "polar turned 45 degrees": Case(
        cue("polar", lambda s, _: s[..., [0, 2, 1]] * [1, -1, 1]), "^turned pol", "polar", 1
    ),
    "lights slightly off": Case(each(miscalibrated), None, "olat", 1),
    "lights OpenGL": Case(
        lamps(lambda p, d, _: (p @ GL, d @ GL, True)), "^lights in the wrong frame: y and z", "olat", 1
    ),
    "lights y flipped": Case(
        lamps(lambda p, d, _: (p * [1, -1, 1], d * [1, -1, 1], True)), "^lights in the wrong frame: y is", "olat", 1
    ),
    "lights reversed": Case(lamps(lambda p, d, _: (p, -d, True)), "^lights with the wrong direction: the", "olat", 1),
    "lights world as camera": Case(lamps(in_world), "^lights.*frame: they are in the world's", "olat"),
    "lights camera as world": Case(
        lamps(lambda p, d, _: (p, d, False)), "^lights.*frame: they are in the camera's", "olat"
    ),
    **{
        f"lights {factor:g}x": Case(
            lamps(lambda p, d, _, factor=factor: (p * factor, d, True)),
            f"^lights in the wrong unit: .*them by {1 / factor:g},",
            "olat",
            needs=are_near,
        )
        for factor in (0.001, 0.1, 10, 1000)
    },
}
