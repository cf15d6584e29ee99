"""Learned features over space, apart from the field's, so that colour never shapes the surface by sharing weights."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from recon.data.bounds import Bounds
from recon.kernels import Backend
from recon.kernels.levels import FEATURES, Levels

COARSEST = 8


def texture_levels(bounds: Bounds, count: int, finest_cell: float) -> Levels:
    """`finest_cell` is in pixel footprints."""
    finest = min(max(2 / (bounds.footprint * finest_cell), 2 * COARSEST), 4096)
    log2_rows = min(max(round(2 * math.log2(finest)), 12), 21)
    return Levels(count, COARSEST, (finest / COARSEST) ** (1 / (count - 1)), log2_rows)


def new_table(levels: Levels) -> nn.Parameter:
    return nn.Parameter(torch.empty(levels.offsets[-1], FEATURES).uniform_(-1e-4, 1e-4))


def look_up(
    backend: Backend, points: Float[Tensor, "n 3"], table: Float[Tensor, "rows 2"], levels: Levels
) -> Float[Tensor, "features n"]:
    """Differentiable in the points too, which makes texture a stereo cue."""
    if table.grad is None and torch.is_grad_enabled():
        table.grad = torch.zeros_like(table)
    features, jacobian = backend.encode(points.detach(), table, levels, table.grad)
    return _Moving.apply(features.T, jacobian.detach().permute(1, 2, 0), points)


class _Moving(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, jacobian: Tensor, points: Tensor) -> Tensor:
        ctx.save_for_backward(jacobian)
        return features.view_as(features)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return upstream, None, (ctx.saved_tensors[0] * upstream[:, None]).sum(0).T


class Texture(nn.Module):
    """A hash grid whose levels fade in, so that coarse colour moves the surface before fine colour pins it."""

    gains: Tensor

    def __init__(self, levels: Levels, rate: float, first_levels: float, all_levels_at: float) -> None:
        super().__init__()
        self.levels, self.rate, self.first_levels, self.all_levels_at = levels, rate, first_levels, all_levels_at
        self.table, self.size = new_table(levels), FEATURES * levels.count
        self.register_buffer("gains", torch.full((self.size, 1), rate))

    def advance(self, progress: float) -> None:
        reached = self.first_levels + (self.levels.count - self.first_levels) * progress / self.all_levels_at
        level = torch.arange(self.size, device=self.gains.device)[:, None] // FEATURES
        self.gains.copy_((reached - level).clamp(0, 1) * self.rate)

    def forward(self, backend: Backend, points: Float[Tensor, "n 3"]) -> Float[Tensor, "features n"]:
        return look_up(backend, points, self.table, self.levels) * self.gains
