"""How each view's brightness differs from the others'."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.components import Component
from recon.models.renderer import Rendering

RATE = 2.0


class Exposure(Component):
    centres: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels, /, learn: bool = False, uneven: bool = True) -> None:
        """
        Args:
            learn: A colour gain for each view.
            uneven: Let it vary smoothly with position and normal, as when the photographer casts a shadow.
        """
        super().__init__(bounds, pixels)
        self.log_gain = nn.Parameter(torch.zeros(len(pixels.views), 9 if uneven else 3)) if learn else None
        self.register_buffer("centres", pixels.frames[:, 6].clone(), persistent=False)

    def forward(self, rendering: Rendering, components: Mapping[str, Any]) -> Float[Tensor, "3 rays"] | float:
        """In evaluation mode the views are new ones, and take after the nearest cameras."""
        if self.log_gain is None:
            return 1.0
        gains = (self.log_gain - self.log_gain.mean(0)) * RATE
        if self.training:
            gains = gains.T.index_select(1, rendering.batch.view)
        else:
            gains = gains.T @ (-4 * (torch.cdist(self.centres, rendering.batch.origins) + 1e-6).log()).softmax(0)
        where = torch.cat([rendering.surface.T, rendering.unit_normal]).detach()
        return (gains[:3] + (gains[3:] * where[: len(gains) - 3]).sum(0)).exp()
