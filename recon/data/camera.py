"""Pinhole cameras: OpenCV axes (x right, y down, z forward), pixel centres at integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray


@dataclass(frozen=True)
class Camera:
    intrinsics: Float[ndarray, "3 3"]
    rotation: Float[ndarray, "3 3"]
    """World to camera."""
    centre: Float[ndarray, "3"]

    @classmethod
    def from_projection(cls, projection: Float[ndarray, "3 4"]) -> Camera:
        """From K[R|t] at any scale, negative included."""
        left = projection[:, :3]
        intrinsics, rotation = cv2.RQDecomp3x3(left / np.cbrt(np.linalg.det(left)))[1:3]
        signs = np.sign(np.diag(intrinsics))
        centre = -np.linalg.solve(left, projection[:, 3])
        return cls(intrinsics * signs / abs(intrinsics[2, 2]), signs[:, None] * rotation, centre)

    @classmethod
    def far_away(cls, shape: tuple[int, ...]) -> Camera:
        """Nearly orthographic, for a single view that has no calibration."""
        (height, width), focal = shape, 20.0 * max(shape)
        return cls(
            np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]), np.eye(3), np.zeros(3)
        )

    @property
    def projection(self) -> Float[ndarray, "3 4"]:
        """World point to (u z, v z, z)."""
        return self.intrinsics @ np.c_[self.rotation, -self.rotation @ self.centre]

    @property
    def unprojection(self) -> Float[ndarray, "3 3"]:
        """Pixel (u, v, 1) to the world direction whose camera z is 1."""
        return self.rotation.T @ np.linalg.inv(self.intrinsics)

    @property
    def focal(self) -> float:
        return float(np.sqrt(self.intrinsics[0, 0] * self.intrinsics[1, 1]))

    def directions(self, columns: ndarray, rows: ndarray) -> Float[ndarray, "n 3"]:
        """Unit world directions through pixels."""
        directions = np.stack([columns, rows, np.ones_like(rows)], -1) @ self.unprojection.T
        return directions / np.sqrt(np.einsum("ni,ni->n", directions, directions))[:, None]

    def depth(self, point: Float[ndarray, "3"]) -> float:
        return float(self.rotation[2] @ (point - self.centre))

    def in_frame(self, origin: Float[ndarray, "3"], unit: float) -> Camera:
        """The same camera in coordinates that start at `origin` and count in `unit`s."""
        return Camera(self.intrinsics, self.rotation, (self.centre - origin) / unit)


def meeting(
    cameras: Sequence[Camera], directions: Sequence[Float[ndarray, "3"]], least_spread: float
) -> Float[ndarray, "3"] | None:
    """The point nearest to a unit ray from each camera. None if their mean squared sine about an axis is too small."""
    across = [np.eye(3) - np.outer(each, each) for each in directions]
    if np.linalg.eigvalsh(sum(across))[0] < least_spread * len(cameras):
        return None
    return np.linalg.solve(sum(across), sum(each @ camera.centre for each, camera in zip(across, cameras, strict=True)))
