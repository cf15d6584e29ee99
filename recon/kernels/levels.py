"""The hash grid's geometry, shared by every back end. The parameter layout is tiny-cuda-nn's."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise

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

    def first(self, count: int) -> Levels:
        return Levels(count, self.base, self.growth, self.log2_rows)

    @cached_property
    def scales(self) -> list[float]:
        """Cells across the cube. In float32, like tiny-cuda-nn: rounding decides some resolutions."""
        exponents = np.arange(self.count, dtype=np.float32) * np.log2(np.float32(self.growth))
        return (np.exp2(exponents) * np.float32(self.base) - np.float32(1)).tolist()

    @cached_property
    def resolutions(self) -> list[int]:
        return [math.ceil(scale) + 1 for scale in self.scales]

    @cached_property
    def offsets(self) -> list[int]:
        """Each level's first table row, then the total."""
        return [0, *accumulate(min(-(-(side**3) // 8) * 8, 1 << self.log2_rows) for side in self.resolutions)]

    @cache  # noqa: B019 (a CUDA graph needs them to keep their addresses)
    def tensors(self, device: torch.device) -> tuple[Float[Tensor, "levels"], Int[Tensor, "levels 3"]]:
        """For kernels: the scales, and (first row, row count, resolution or 0 if hashed)."""
        layout = [
            (start, end - start, side if side**3 <= end - start else 0)
            for (start, end), side in zip(pairwise(self.offsets), self.resolutions, strict=True)
        ]
        return torch.tensor(self.scales, device=device), torch.tensor(layout, dtype=torch.int32, device=device)
