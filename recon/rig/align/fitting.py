"""Fitting many poses of a mesh at once to outlines, the visual hull and a reconstruction, by robust Gauss-Newton.

A pose takes the mesh to the unit frame, and may scale or mirror it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from recon.data.camera import Camera
from recon.data.hull import HULL_CELLS, Hull
from recon.data.silhouettes import main_parts
from recon.evaluate.surface import Surface

# A silhouette is sought this far from an outline, in the unit frame.
REACH, HALVINGS = 0.08, 4
RECONSTRUCTION_WEIGHT = 0.2
# Masks often stop just short of the frame that cuts the object off.
FRAME_MARGIN = 0.01
COMPASS = Rotation.from_euler("z", np.c_[0:360:15], degrees=True).as_matrix()[:, :2, 0]

Pose = Float[ndarray, "4 4"]
Poses = Float[ndarray, "poses 4 4"]


class Contacts(NamedTuple):
    """Each of these points of the posed mesh has gone too far along its normal by its gap."""

    points: Float[ndarray, "poses n 3"]
    normals: Float[ndarray, "*poses n 3"]
    gaps: Float[ndarray, "poses n"]
    weight: float = 1.0


Term = Callable[[Poses], Contacts]


def move(poses: Float[ndarray, "*poses 4 4"], points: Float[ndarray, "... n 3"]) -> Float[ndarray, "*poses n 3"]:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def scale_of(poses: Float[ndarray, "*poses 4 4"]) -> Float[ndarray, "*poses"]:
    """Negative for a mirror image."""
    return np.cbrt(np.linalg.det(poses[..., :3, :3]))


def rotation_of(poses: Float[ndarray, "*poses 4 4"]) -> Rotation:
    return Rotation.from_matrix(poses[..., :3, :3] / scale_of(poses)[..., None, None])


def compose(linear: Float[ndarray, "poses 3 3"], shifts: Float[ndarray, "poses 3"]) -> Poses:
    poses = np.tile(np.eye(4), (len(linear), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = linear, shifts
    return poses


def cost(poses: Poses, terms: Sequence[Term], width: float) -> Float[ndarray, "poses"]:
    """Cauchy's, which hardly grows for gaps beyond `width`."""
    return np.sum([np.log1p((term(poses).gaps / width) ** 2).mean(1) for term in terms], 0)


def descend(
    poses: Poses, terms: Sequence[Term], width: float, steps: int, scaling: bool = False, damping: float = 1e-4
) -> Poses:
    """The penalty widens while the first term's gaps are large.

    The seventh unknown is the scale, or else a gap common to all points, as from masks that are too wide.
    """
    for _ in range(steps):
        contacts = [term(poses) for term in terms]
        widths = np.maximum(2 * np.median(abs(contacts[0].gaps), 1, keepdims=True), width)
        system = np.zeros((len(poses), 7, 8))
        for points, normals, gaps, weight in contacts:
            normals = np.broadcast_to(normals, points.shape)
            growth = np.vecdot(points if scaling else normals, normals)
            rows = np.dstack([np.cross(points, normals), normals, growth, gaps])
            weights = weight / gaps.shape[1] / (1 + (gaps / widths) ** 2)
            system += (rows[..., :7] * weights[..., None]).mT @ rows
        step = -np.linalg.solve(system[..., :7] + damping * np.eye(7), system[..., 7:])[..., 0].clip(-0.3, 0.3)
        linear = Rotation.from_rotvec(step[:, :3]).as_matrix() * np.exp(scaling * step[:, 6:, None])
        poses = compose(linear, step[:, 3:6]) @ poses
    return poses


def slide(pose: Pose, terms: Sequence[Term], width: float) -> Pose:
    """Repeats each step as often as helps. Steps are far too short where only a small feature holds the pose."""
    for _ in range(6):
        motion = descend(pose[None], terms, width, 1)[0] @ np.linalg.inv(pose)
        trials = np.array([np.linalg.matrix_power(motion, times) for times in (1, 4, 16)]) @ pose
        pose = trials[best := cost(trials, terms, width).argmin()]
        if not best:
            break
        pose = descend(pose[None], terms, width, 1)[0]
    return pose


def distinct(poses: Poses, costs: Float[ndarray, "poses"], degrees: float, most: int) -> list[int]:
    """The cheapest poses that are turned `degrees` from each other: up to `most` of each handedness, in order."""
    turns, mirrored = rotation_of(poses).as_quat(), scale_of(poses) < 0
    left, kept = np.argsort(costs, kind="stable"), []
    while len(left):
        kept.append(best := int(left[0]))
        full = (mirrored[kept] == mirrored[best]).sum() == most
        near = abs(turns[left] @ turns[best]) > np.cos(np.radians(degrees) / 2)
        left = left[(mirrored[left] != mirrored[best]) | ~(near | full)]
    return kept


class Rays(NamedTuple):
    """Each lies in a plane that touches the object, with the plane's normal pointing away from it."""

    origins: Float[ndarray, "n 3"]
    directions: Float[ndarray, "n 3"]
    normals: Float[ndarray, "n 3"]

    @classmethod
    def through(cls, camera: Camera, pixels: Float[ndarray, "n 2"], outward: Float[ndarray, "n 2"]) -> Rays:
        normals = np.c_[outward, -np.vecdot(outward, pixels)] @ camera.projection[:, :3]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return cls(np.broadcast_to(camera.centre, normals.shape), camera.directions(*pixels.T), normals)

    @classmethod
    def join(cls, parts: Sequence[Rays], most: int) -> Rays:
        """A fixed random choice, in order for the cache."""
        joined = np.concatenate(parts, 1)
        return cls(*joined[:, np.sort(np.random.default_rng(0).permutation(joined.shape[1])[:most])])


def trace(camera: Camera, mask: Bool[ndarray, "h w"], unknown: Bool[ndarray, "h w"]) -> tuple[Rays, Rays]:
    """The rays between neighbouring pixels of object and known background, and those of the convex outline."""
    solid = np.pad(main_parts(mask, least=0.02), 1).view(np.uint8)
    firsts = [np.argwhere(np.diff(solid, axis=axis)) for axis in (0, 1)]
    rows, columns = np.stack([np.r_[*firsts], np.r_[firsts[0] + [1, 0], firsts[1] + [0, 1]]]).transpose(2, 0, 1)
    slopes = (cv2.Sobel(solid, cv2.CV_16S, 1 - y, y, ksize=7, borderType=cv2.BORDER_CONSTANT) for y in (0, 1))
    outward = -np.stack([slope[rows, columns].sum(0) for slope in slopes], 1)
    pixels, margin = np.c_[columns.mean(0), rows.mean(0)] - 1, FRAME_MARGIN * max(mask.shape)
    trusted = ((pixels > margin) & (pixels < np.array(mask.shape[::-1]) - 1 - margin)).all(1) & outward.any(1)
    trusted &= ~np.pad(unknown, 1)[rows, columns].any(0)
    extremes = (COMPASS @ pixels.T).argmax(1)
    convex = Rays.through(camera, pixels[extremes][trusted[extremes]], COMPASS[trusted[extremes]])
    return Rays.through(camera, pixels[trusted], outward[trusted]), convex


def silhouettes(mesh: Surface, rays: Rays, pixel: float, poses: Poses) -> Contacts:
    """Swings each ray across its outline until it grazes the mesh. That needs neither welds nor a closed surface."""
    inverse, shape = np.linalg.inv(poses), (len(poses), len(rays.origins))
    distances = np.linalg.norm(rays.origins, axis=1, keepdims=True)
    origins, turn = move(inverse, rays.origins).reshape(-1, 3), inverse[:, :3, :3].mT
    ahead, across = ((way @ turn).reshape(-1, 3) for way in (distances * rays.directions, rays.normals))
    # The outermost offset known to hit, and the innermost known to miss.
    hit, miss, points = np.full(len(origins), -np.inf), np.full(len(origins), np.inf), np.zeros_like(origins)

    def probe(which: ndarray, offsets: ndarray) -> None:
        ways = ahead[which] + offsets[:, None] * across[which]
        found = mesh.cast(origins[which], ways / np.linalg.norm(ways, axis=1, keepdims=True))[0]
        hits = np.isfinite(found[:, 0])
        hit[which[hits]], points[which[hits]], miss[which[~hits]] = offsets[hits], found[hits], offsets[~hits]

    probe(np.arange(len(origins)), np.zeros(len(origins)))
    for offset in pixel * 2.0 ** np.arange(-1, max(np.log2(REACH / pixel), 2) + 0.5):
        if len(pending := np.flatnonzero(np.isinf(miss - hit))):
            probe(pending, np.where(np.isinf(miss[pending]), offset, -offset))
    found = np.isfinite(miss - hit)
    for _ in range(HALVINGS * found.any()):
        probe(np.flatnonzero(found), (hit[found] + miss[found]) / 2)
    gaps = np.where(found, (hit + miss) / 2, offset).reshape(shape)
    return Contacts(move(poses, points.reshape(*shape, 3)), rays.normals * found.reshape(*shape, 1), gaps)


def outside_hull(hull: Hull, points: Float[ndarray, "n 3"], poses: Poses) -> Contacts:
    """The hull is larger than the object, so only what sticks out of it is pulled back."""
    moved = move(poses, points)
    with torch.enable_grad():
        probes = torch.from_numpy(moved).float().view(-1, 3).requires_grad_()
        gaps = (hull.distance(probes) - 0.5 / HULL_CELLS).relu()
        slopes = torch.autograd.grad(gaps.sum(), probes)[0]
    return Contacts(moved, slopes.numpy().reshape(moved.shape), gaps.detach().numpy().reshape(len(poses), -1))


def nearest(tree: KDTree, targets: Float[ndarray, "n 3"], normals: Float[ndarray, "n 3"], poses: Poses) -> Contacts:
    """Point to plane, from points of a reconstruction to the mesh's samples."""
    points = move(poses, tree.data[tree.query(move(np.linalg.inv(poses), targets), eps=1)[1]])
    return Contacts(points, normals, np.vecdot(points - targets, normals), RECONSTRUCTION_WEIGHT)
