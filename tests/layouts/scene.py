"""One small scene, to be written in every layout with none of the package's code."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from tests.saving import coded, save

NAMES = ["IMG 8", "IMG 9", "Øbjet_10"]
GL = np.array([1, -1, -1])
TETRAHEDRON = "v 0 0 0\nv 9 0 0\nv 0 9 0\nv 0 0 9\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
TRIANGLE = (
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nelement face 1\n"
    "property list uchar int vertex_indices\nend_header\n0 0 0\n9 0 0\n0 9 0\n3 0 1 2\n"
)


@dataclass
class Shot:
    """A ball, seen by a rolled camera with pixel centres at integers. Its polarization and images are made up."""

    K: np.ndarray
    R: np.ndarray
    C: np.ndarray
    width: int
    height: int

    def __post_init__(self):
        y, x = np.mgrid[: self.height, : self.width]
        rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(self.K).T @ self.R
        self.rays = rays / np.linalg.norm(rays, axis=2, keepdims=True)
        offset = self.C - [5, -3, 8]
        along = -self.rays @ offset
        chord = along**2 - offset @ offset + 20**2
        self.mask = chord > 0
        self.normal = (offset + (along - np.sqrt(chord.clip(0)))[..., None] * self.rays) / 20 * self.mask[..., None]
        self.normal_gl, self.t = self.normal @ self.R.T * GL, -self.R @ self.C
        self.colour = 0.3 + 0.1 * np.sin(np.dstack([x + y, x - y, 2 * x]) / 7 + self.C[0])
        self.angle, self.degree = (0.1 * x - 0.07 * y + self.C[1]) % np.pi, 0.3 + 0.005 * x
        turn = self.degree * np.exp(2j * self.angle)
        self.stokes = 2 * self.colour[..., None] * np.dstack([np.ones_like(x), turn.real, turn.imag])[:, :, None]
        self.frames = [self.colour * (1 + i / 4) for i in range(4)]
        self.world_mat = np.r_[self.K @ np.c_[self.R, self.t], [[0, 0, 0, 1]]]
        self.to_world = np.r_[np.c_[self.R.T, self.C], [[0, 0, 0, 1]]]
        (self.fx, _, self.cx), (_, self.fy, self.cy), _ = self.K.tolist()

    def with_alpha(self, image):
        return np.dstack([image, coded(self.mask, np.iinfo(image.dtype).max)])


def shots(alike=False):
    """Three views. Unless they are `alike`, each has its own size and intrinsics, and pixels are not square."""
    random, views = np.random.default_rng(0), []
    for i in range(3):
        step, rotation = 0 if alike else i + 1, Rotation.random(random_state=random).as_matrix()
        matrix = np.array([[60 + 4 * step, 0, 14.2 + step], [0, 60 + 5 * step, 10.7], [0, 0, 1]])
        views.append(Shot(matrix, rotation, [5, -3, 8] - 150 * rotation[2], 28 + 2 * step, 24))
    return views


def rig(seed, near):
    """Rows of position, direction, intensity and mu, in OpenCV's camera axes."""
    random = np.random.default_rng(seed)
    direction = random.normal([0, 0, 1], 0.2, (4, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    return np.c_[random.normal(0, 40, (4, 3)) * near, direction, random.uniform(1, 2, (4, 3)), random.random(4) * near]


def line(*values, separator=" "):
    return separator.join(str(each) for value in values for each in np.ravel(value).tolist()) + "\n"


def siblings(folder, shots, names, image="images/{}.tiff", mask="masks/{}.png"):
    for shot, name in zip(shots, names, strict=True):
        save(folder / image.format(name), shot.colour if "tif" in image else coded(shot.colour ** (1 / 2.2)))
        save(folder / mask.format(name), coded(shot.mask, 255))
        save(folder / f"normal/{name}.png", coded((shot.normal_gl + 1) / 2))


def projections(path, shots, first=0):
    arrays = {f"world_mat_{first + i}": shot.world_mat for i, shot in enumerate(shots)}
    save(path, arrays | {"scale_mat_0": np.diag([30, 30, 30, 1]), "world_mat_inv_0": np.eye(4)})
