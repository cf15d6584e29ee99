"""The box around the object, which defines the unit frame that fields and rays live in."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor


@dataclass(frozen=True)
class Bounds:
    """The unit frame has the world's axes, its origin at `centre`, and `scale` world units to its unit."""

    centre: tuple[float, ...]
    scale: float
    extents: tuple[float, ...]
    """Half of each side in the unit frame. The largest is 1."""
    footprint: float
    """The width of a pixel at the object, in the unit frame."""

    def to_unit(self, points: Float[ndarray, "*n 3"]) -> Float[ndarray, "*n 3"]:
        return (points - np.array(self.centre)) / self.scale

    def to_world(self, points: Float[ndarray, "*n 3"]) -> Float[ndarray, "*n 3"]:
        return points * self.scale + np.array(self.centre)

    def shape(self, spacing: float, block: int = 1) -> tuple[int, ...]:
        """Nodes along each axis of a centred lattice that covers the box in whole blocks of cells."""
        return tuple(math.ceil(2 * extent / spacing / block - 1e-6) * block + 1 for extent in self.extents)


def lattice_points(
    shape: tuple[int, ...], spacing: float, device: torch.device | None = None
) -> Float[Tensor, "x y z 3"]:
    axes = [(torch.arange(side, device=device) - (side - 1) / 2) * spacing for side in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")).movedim(0, -1)


def interpolate(values: Float[Tensor, "x y z"], spacing: float, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
    """Trilinear look-up in a centred lattice, holding its border values beyond it."""
    where = torch.stack([points[:, axis] * (2 / spacing / (values.shape[axis] - 1)) for axis in (2, 1, 0)], -1)
    return torch.nn.functional.grid_sample(
        values[None, None], where[None, None, None], padding_mode="border", align_corners=True
    ).flatten()


def box_span(
    origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], extents: Float[Tensor, "3"]
) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
    """Where lines enter and leave a centred box. For one that misses it, the first is the larger."""
    origins, directions = origins.T.contiguous(), directions.T.contiguous()
    slope = directions.abs().clamp(min=1e-9)
    middle, reach = -origins / torch.copysign(slope, directions), extents[:, None] / slope
    return (middle - reach).amax(0), (middle + reach).amin(0)
