"""Where to sample each ray, one module each. `sampler.type` names one, or gives the import path of a `Sampler`."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds, box_span
from recon.models.clock import Clock
from recon.models.fields import Field


class Sampler(nn.Module, ABC):
    extents: Tensor

    def __init__(self, bounds: Bounds, /) -> None:
        super().__init__()
        self.bounds = bounds
        self.register_buffer("extents", torch.tensor(bounds.extents), persistent=False)

    @torch.no_grad()
    def forward(
        self,
        field: Field,
        origins: Float[Tensor, "rays 3"],
        directions: Float[Tensor, "rays 3"],
        blur: Float[Tensor, ""],
        clock: Clock,
    ) -> Float[Tensor, "rays samples"]:
        """Ascending depths within the bounds. `blur` is the inverse of NeuS's sharpness."""
        near, far = box_span(origins, directions, self.extents)
        near = near.clamp(min=0)
        # A ray that misses the bounds is sampled once, where it passes closest to their centre.
        near = torch.where(near < far, near, -(origins * directions).sum(1))
        length = torch.where(far.isfinite(), far - near, 0).clamp(0, 4)
        return near[:, None] + self.place(field, origins + near[:, None] * directions, directions, length, blur, clock)

    @abstractmethod
    def place(
        self,
        field: Field,
        origins: Float[Tensor, "rays 3"],
        directions: Float[Tensor, "rays 3"],
        length: Float[Tensor, "rays"],
        blur: Float[Tensor, ""],
        clock: Clock,
    ) -> Float[Tensor, "rays samples"]:
        """Ascending depths in [0, length], for rays that start on the bounds."""

    def refresh(self, field: Field, clock: Clock) -> None:
        """Called before every step, outside any CUDA graph. Change buffers in place only."""
