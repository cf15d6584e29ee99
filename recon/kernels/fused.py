"""Autograd wiring for the fused kernels, shared by the CPU and the GPU."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels
from recon.kernels.reference import Backend


class FusedBackend(Backend):
    """A back end made from a package of kernels.

    The kernels hold a coordinate or feature in each row and a point in each column, and are differentiable in the
    parameters only. Points that require gradients go through the PyTorch definition.
    """

    def __init__(self, name: str, kernels: ModuleType) -> None:
        self.name, self.kernels = name, kernels

    def encode(
        self, points: Tensor, table: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if points.requires_grad:
            return super().encode(points, table, levels)
        return _Encode.apply(self.kernels, points, table, levels, sink)

    def sdf(
        self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if points.requires_grad:
            return super().sdf(points, table, hidden, output, levels)
        return _Sdf.apply(self.kernels, points, table, hidden.contiguous(), output, levels, sink)

    @torch.no_grad()
    def distance(self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
        columns = _columns(self.kernels, points.T)
        return self.kernels.distance(columns, table, hidden.contiguous(), output, levels)[: len(points)]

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
        rays = _columns(self.kernels, origins.T, directions.T, length[None], jitter[None])
        return self.kernels.trace(lattice, rays.detach(), band, count)[:, : len(length)].T


def _columns(kernels: ModuleType, *parts: Tensor) -> Tensor:
    """Stack rows, padded with zeros to whole tiles so that no kernel has a ragged edge."""
    stacked = torch.cat(parts) if len(parts) > 1 else parts[0]
    padding = -stacked.shape[-1] % kernels.TILE
    return (torch.nn.functional.pad(stacked, (0, padding)) if padding else stacked).contiguous()


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, points: Tensor, table: Tensor, levels: Levels, sink: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        columns = _columns(kernels, points.T)
        ctx.save_for_backward(columns, table)
        ctx.settings = kernels, levels, sink
        features, jacobian = kernels.encode(columns, table, levels)
        return features[:, : len(points)].T, jacobian[..., : len(points)].permute(2, 0, 1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_features: Tensor, d_jacobian: Tensor) -> tuple[Tensor | None, ...]:
        (columns, table), (kernels, levels, sink) = ctx.saved_tensors, ctx.settings
        d_table = torch.zeros_like(table) if sink is None else sink
        upstream = _columns(kernels, d_features.T), _columns(kernels, d_jacobian.permute(1, 2, 0))
        kernels.encode_backward(columns, *upstream, levels, d_table)
        return None, None, d_table if sink is None else None, None, None


class _Sdf(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: ModuleType,
        points: Tensor,
        table: Tensor,
        hidden: Tensor,
        output: Tensor,
        levels: Levels,
        sink: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        columns = _columns(kernels, points.T)
        result, encoding = kernels.sdf(columns, table, hidden, output, levels)
        ctx.save_for_backward(columns, encoding, table, hidden, output)
        ctx.settings = kernels, levels, sink
        return result[0, : len(points)], result[1:, : len(points)].T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_distance: Tensor, d_gradient: Tensor) -> tuple[Tensor | None, ...]:
        (columns, encoding, table, hidden, output), (kernels, levels, sink) = ctx.saved_tensors, ctx.settings
        d_table = torch.zeros_like(table) if sink is None else sink
        upstream = _columns(kernels, d_distance[None], d_gradient.T)
        d_hidden, d_output = kernels.sdf_backward(columns, encoding, upstream, hidden, output, levels, d_table)
        return None, None, d_table if sink is None else None, d_hidden, d_output, None, None
