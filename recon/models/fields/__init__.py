"""Signed distance fields, one module each. `field.type` names one, or gives the import path of a `Field`."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.kernels import Backend


class Field(nn.Module, ABC):
    """Maps points in the unit frame to a distance in that frame, negative inside."""

    provides: ClassVar[frozenset[str]] = frozenset()
    """What terms may need beyond distance and gradient: `features`, and `point_derivatives` of all outputs."""

    def __init__(self, bounds: Bounds, /) -> None:
        super().__init__()
        self.bounds = bounds
        self.backend = Backend()

    @abstractmethod
    def forward(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
        """Distance and its spatial gradient, both differentiable in the parameters."""

    @torch.no_grad()
    def distance(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """Distance with no derivatives, for samplers and meshing."""
        return torch.cat([self(chunk)[0] for chunk in points.split(1 << 16)])

    def features(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n features"]:
        raise NotImplementedError(f"{type(self).__name__} has no features")

    @property
    def cell(self) -> float:
        """The size of the finest detail that it can hold at this point of training."""
        return self.bounds.footprint

    def advance(self, progress: float) -> Hashable:
        """Follow the training schedule. The result changes whenever the computation's shape does."""
        return None

    def trainable(self) -> tuple[list[Tensor], list[Tensor]]:
        """The tensors to optimise, on their final device: grid entries, and network weights."""
        return [], list(self.parameters())
