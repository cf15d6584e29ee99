"""tiny-cuda-nn's hash grid as the encoder, on our own table. The network and the tracing stay in PyTorch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tinycudann
import torch
from torch import Tensor

from recon.errors import ReconError
from recon.kernels.levels import FEATURES, Levels
from recon.kernels.reference import Backend, activate, clamp_to_cube, network_inputs


@cache
def _encoding(levels: Levels) -> Any:
    settings = {
        "otype": "HashGrid",
        "n_levels": levels.count,
        "n_features_per_level": FEATURES,
        "log2_hashmap_size": levels.log2_rows,
        "base_resolution": levels.base,
        "per_level_scale": levels.growth,
    }
    encoding = tinycudann.Encoding(3, settings, dtype=torch.float32)
    if encoding.params.numel() != FEATURES * levels.offsets[-1]:
        raise ReconError("tinycudann rounds a level's resolution differently. Change field.finest_cell a little")
    return encoding


def _features(points: Tensor, table: Tensor, levels: Levels) -> Tensor:
    parameters = {"params": table[: levels.offsets[-1]].flatten()}
    return torch.func.functional_call(_encoding(levels), parameters, (points * 0.5 + 0.5,))


def _distance(points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
    return activate(network_inputs(points, _features(points, table, levels)) @ hidden.T)[0] @ output


def _with_gradient(function: Callable[[Tensor], Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        values = function(points := clamp_to_cube(points).requires_grad_())
        (gradient,) = torch.autograd.grad(values.sum(), points, create_graph=differentiable)
    if not differentiable:
        return values.detach(), gradient
    # Its second backward pass takes what it is given as row-major.
    gradient.register_hook(Tensor.contiguous)
    return values, gradient


class TinyCudaBackend(Backend):
    # It allocates GPU memory of its own, which torch does not reserve for a graph.
    name, capturable = "tinycudann", False

    def encode(self, points: Tensor, table: Tensor, levels: Levels, sink: Tensor | None = None) -> tuple:
        """It has no Jacobian, only products with one. A copy of the points for each feature gets them all at once."""
        count = FEATURES * levels.count
        features, jacobian = _with_gradient(
            lambda copies: _features(copies, table, levels).view(-1, count, count).diagonal(dim1=1, dim2=2),
            points.repeat_interleave(count, 0),
        )
        return features, jacobian.view(-1, count, 3)

    def sdf(
        self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return _with_gradient(lambda at: _distance(at, table, hidden, output, levels), points)

    @torch.no_grad()
    def distance(self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
        chunks = clamp_to_cube(points).split(1 << 18)
        return torch.cat([_distance(chunk, table, hidden, output, levels) for chunk in chunks])
