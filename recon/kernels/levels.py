"""The hash grid's geometry, shared by every back end. The parameter layout is tiny-cuda-nn's."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

FEATURES = 2
PRIME_Y, PRIME_Z = 2654435761, 805459861

# The network's inputs are x, y, z, a constant 1 for the bias, then each level's features.
LEADING_INPUTS = 4
# The activation is squareplus, (z + sqrt(z^2 + SOFTNESS)) / 2: softplus with beta 100, without exponentials.
SOFTNESS = 2e-4


@dataclass(frozen=True)
class Levels:
    """`count` grids over the cube [-1, 1]^3, from `base` nodes a side and growing by `growth`."""

    count: int
    base: int
    growth: float
    log2_rows: int

    def first(self, count: int) -> "Levels":
        return Levels(count, self.base, self.growth, self.log2_rows)

    @property
    def scales(self) -> tuple[float, ...]:
        """Cells across the cube."""
        return _geometry(self)[0]

    @property
    def resolutions(self) -> tuple[int, ...]:
        return _geometry(self)[1]

    @property
    def offsets(self) -> tuple[int, ...]:
        """Each level's first table row, then the total."""
        return _geometry(self)[2]

    def tensors(self, device: torch.device) -> tuple[Float[Tensor, "levels"], Int[Tensor, "levels 3"]]:
        """For kernels: the scales, and (first row, row count, resolution or 0 if hashed)."""
        return _tensors(self, device)


@cache
def _geometry(levels: Levels) -> tuple[tuple[float, ...], tuple[int, ...], tuple[int, ...]]:
    # In float32, like tiny-cuda-nn: rounding decides some resolutions, and so the layout.
    exponents = np.arange(levels.count, dtype=np.float32) * np.log2(np.float32(levels.growth))
    scales = np.exp2(exponents) * np.float32(levels.base) - np.float32(1)
    resolutions = [int(np.ceil(scale)) + 1 for scale in scales]
    rows = [min(-(-(side**3) // 8) * 8, 1 << levels.log2_rows) for side in resolutions]
    return tuple(scales.tolist()), tuple(resolutions), (0, *accumulate(rows))


@cache
def _tensors(levels: Levels, device: torch.device) -> tuple[Tensor, Tensor]:
    layout = [
        (start, end - start, side if side**3 <= end - start else 0)
        for start, end, side in zip(levels.offsets, levels.offsets[1:], levels.resolutions, strict=False)
    ]
    return torch.tensor(levels.scales, device=device), torch.tensor(layout, dtype=torch.int32, device=device)
