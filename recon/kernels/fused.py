"""Autograd wiring for the fused kernels, shared by the CPU and the GPU."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels
from recon.kernels.reference import Backend

# Every processor's tile divides this.
PADDING = 64

Pass = tuple[Tensor, Tensor, Callable[[Tensor, Tensor, Tensor], tuple[Tensor, ...]]]
"""Two outputs and their backward pass, which takes their gradients, adds to the table's, and returns the weights'."""


class FusedBackend(Backend):
    """A back end made from a package of kernels.

    The kernels hold a coordinate or feature in each row and a point in each column, and are differentiable in the
    parameters only. Points that require gradients go through the PyTorch definition.
    """

    def __init__(self, name: str, kernels: ModuleType) -> None:
        self.name, self.kernels = name, kernels

    def encode(self, points: Tensor, table: Tensor, levels: Levels, sink: Tensor | None = None) -> tuple:
        if points.requires_grad:
            return super().encode(points, table, levels)
        return _Fused.apply(self.kernels.encode, points, levels, sink, table)

    def sdf(
        self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if points.requires_grad:
            return super().sdf(points, table, hidden, output, levels)
        return _Fused.apply(self.kernels.sdf, points, levels, sink, table, hidden.contiguous(), output)

    @torch.no_grad()
    def distance(self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
        return self.kernels.distance(_columns(points), table, hidden.contiguous(), output, levels)[: len(points)]

    def trace(
        self,
        lattice: Lattice,
        origins: Tensor,
        directions: Tensor,
        length: Tensor,
        band: Tensor,
        jitter: Tensor,
        count: int,
    ) -> Tensor:
        rays = torch.cat([origins.T, directions.T, length[None], jitter[None]]).detach()
        return self.kernels.trace(lattice, _columns(rays.T), band, count)[:, : len(length)].T


def _columns(values: Tensor) -> Tensor:
    """With the first axis last, and padded with zeros to whole tiles so that no kernel has a ragged edge."""
    columns, padding = values.movedim(0, -1), -len(values) % PADDING
    return (torch.nn.functional.pad(columns, (0, padding)) if padding else columns).contiguous()


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Any, points: Tensor, levels: Levels, sink: Tensor | None, *weights: Tensor) -> tuple:
        """The table is the first of the weights."""
        *outputs, ctx.backward_pass = kernel(_columns(points), *weights, levels)
        ctx.save_for_backward(*weights)
        ctx.sink = sink
        return tuple(each[..., : len(points)].movedim(-1, 0) for each in outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        table = ctx.saved_tensors[0]
        d_table = torch.zeros_like(table) if ctx.sink is None else ctx.sink
        d_network = ctx.backward_pass(*map(_columns, upstream), d_table)
        return None, None, None, None, d_table if ctx.sink is None else None, *d_network
