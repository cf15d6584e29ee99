"""The PyTorch definition of every kernel: the tests' oracle, and the back end for other devices."""

import torch
from jaxtyping import Float
from torch import Tensor

from recon.data.bounds import interpolate
from recon.kernels.lattice import MAX_STEPS, MIN_STEP, Lattice
from recon.kernels.levels import LEADING_INPUTS, PRIME_Y, PRIME_Z, SOFTNESS, Levels


def clamp_to_cube(points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    return points.nan_to_num(-1.0).clamp(-1, 1)


def activate(z: Tensor) -> tuple[Tensor, Tensor]:
    """Squareplus and its derivative."""
    root = (z * z + SOFTNESS).sqrt()
    return (z + root) / 2, (1 + z / root) / 2


def network_inputs(points: Float[Tensor, "n 3"], features: Float[Tensor, "n f"]) -> Float[Tensor, "n 4+f"]:
    return torch.cat([points, torch.ones_like(points[:, :1]), features], 1)


class Backend:
    """The operations that a back end offers. Subclasses replace them with fused kernels.

    Points are clamped to the cube [-1, 1]^3. `levels` holds the active levels only, and `table` may be longer.
    A back end may add the table's gradient straight into `sink`, if given, instead of returning it to autograd.
    """

    name = "pytorch"
    capturable = True
    """Whether it may be part of a CUDA graph."""

    def encode(
        self, points: Float[Tensor, "n 3"], table: Float[Tensor, "rows 2"], levels: Levels, sink: Tensor | None = None
    ) -> tuple[Float[Tensor, "n f"], Float[Tensor, "n f 3"]]:
        """Hash-grid features, and their Jacobian in the points."""
        unit = clamp_to_cube(points) * 0.5 + 0.5
        corner = (torch.arange(8, device=points.device)[:, None] >> torch.arange(3, device=points.device)) & 1
        features, jacobians = [], []
        for level, (scale, side) in enumerate(zip(levels.scales, levels.resolutions, strict=True)):
            start, end = levels.offsets[level : level + 2]
            position = unit * scale + 0.5
            cell = position.detach().floor()
            x, y, z = (cell.long()[:, None] + corner).unbind(-1)
            row = x + side * (y + side * z) if side**3 <= end - start else x ^ y * PRIME_Y ^ z * PRIME_Z
            values = table.index_select(0, (start + row % (end - start)).flatten()).view(-1, 8, 2)
            fraction = (position - cell)[:, None]
            wx, wy, wz = torch.where(corner.bool(), fraction, 1 - fraction).unbind(-1)
            slopes = torch.stack([wy * wz, wx * wz, wx * wy], -1) * (2 * corner - 1) * (scale / 2)
            features.append((values * (wx * wy * wz)[..., None]).sum(1))
            jacobians.append(values.transpose(1, 2) @ slopes)
        return torch.cat(features, 1), torch.cat(jacobians, 1)

    def sdf(
        self,
        points: Float[Tensor, "n 3"],
        table: Float[Tensor, "rows 2"],
        hidden: Float[Tensor, "width 4+f"],
        output: Float[Tensor, "width"],
        levels: Levels,
        sink: Tensor | None = None,
    ) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
        """The grid followed by one hidden layer: distance, and its gradient in closed form."""
        features, jacobian = self.encode(points, table, levels, sink)
        value, slope = activate(network_inputs(clamp_to_cube(points), features) @ hidden.T)
        sensitivity = (slope * output) @ hidden
        return value @ output, sensitivity[:, :3] + (sensitivity[:, LEADING_INPUTS:, None] * jacobian).sum(1)

    @torch.no_grad()
    def distance(
        self, points: Float[Tensor, "n 3"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels
    ) -> Float[Tensor, "n"]:
        """The distance of `sdf` alone, with no derivatives."""
        return torch.cat([self.sdf(chunk, table, hidden, output, levels)[0] for chunk in points.split(1 << 16)])

    def trace(
        self,
        lattice: Lattice,
        origins: Float[Tensor, "rays 3"],
        directions: Float[Tensor, "rays 3"],
        length: Float[Tensor, "rays"],
        band: Float[Tensor, ""],
        jitter: Float[Tensor, "rays"],
        count: int,
    ) -> Float[Tensor, "rays count"]:
        """Sorted depths in [0, length] at which each ray closes in on the surface.

        A ray marches until it is `band` deep inside. One depth is its deepest point, or closest approach. The others
        are spread evenly over the total descent of the distance within +-band, which is where NeuS opacity accrues:
        a ray that grazes one part and then hits another has samples at both.
        """
        depths, values = [torch.zeros_like(length)], [interpolate(*lattice, origins)]
        for _ in range(MAX_STEPS):
            stride = (values[-1] - band).clamp(min=MIN_STEP * lattice.spacing)
            depths.append(torch.where(values[-1] > -band, torch.minimum(depths[-1] + stride, length), depths[-1]))
            values.append(interpolate(*lattice, origins + depths[-1][:, None] * directions))
        depth, value = torch.stack(depths, 1), torch.stack(values, 1)
        deepest = depth.gather(1, value.argmin(1, keepdim=True))

        banded = torch.minimum(torch.maximum(value, -band), band)
        descent = (banded[:, :-1] - banded[:, 1:]).clamp(min=0)
        total = descent.cumsum(1)
        wanted = total[:, -1:] * (torch.arange(count - 1, device=depth.device) + jitter[:, None]) / (count - 1)
        step = torch.searchsorted(total, wanted, right=True).clamp(max=MAX_STEPS - 1)
        level = banded.gather(1, step + 1) + total.gather(1, step) - wanted
        before, after = value.gather(1, step), value.gather(1, step + 1)
        share = ((before - level) / (before - after).clamp(min=1e-12)).clamp(0, 1)
        spread = torch.lerp(depth.gather(1, step), depth.gather(1, step + 1), share)
        return torch.cat([torch.where(total[:, -1:] > 0, spread, deepest), deepest], 1).sort(1).values
