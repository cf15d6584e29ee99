"""tiny-cuda-nn's hash grid as the encoder, on our own table. The network and the tracing stay in PyTorch."""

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


class TinyCudaBackend(Backend):
    name = "tinycudann"

    def _features(self, points: Tensor, table: Tensor, levels: Levels) -> Tensor:
        parameters = {"params": table[: levels.offsets[-1]].flatten()}
        return torch.func.functional_call(_encoding(levels), parameters, (points * 0.5 + 0.5,))

    def encode(
        self, points: Tensor, table: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """It has no Jacobian, only products with one. A copy of the points for each feature gets them all at once."""
        count, differentiable = FEATURES * levels.count, torch.is_grad_enabled()
        with torch.enable_grad():
            copies = clamp_to_cube(points).repeat_interleave(count, 0).requires_grad_()
            features = self._features(copies, table, levels).view(-1, count, count).diagonal(dim1=1, dim2=2)
            (jacobian,) = torch.autograd.grad(features.sum(), copies, create_graph=differentiable)
        return (features if differentiable else features.detach()), jacobian.view(-1, count, 3)

    def sdf(
        self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, sink: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        differentiable = torch.is_grad_enabled()
        with torch.enable_grad():
            points = clamp_to_cube(points).requires_grad_()
            distance = self._network(points, table, hidden, output, levels)
            (gradient,) = torch.autograd.grad(distance.sum(), points, create_graph=differentiable)
        return (distance if differentiable else distance.detach()), gradient

    @torch.no_grad()
    def distance(self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
        return self._network(clamp_to_cube(points), table, hidden, output, levels)

    def _network(self, points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
        return activate(network_inputs(points, self._features(points, table, levels)) @ hidden.T)[0] @ output
