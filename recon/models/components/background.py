"""What each view would show without the object: its photograph, smoothed and continued behind the outline."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.components import Component
from recon.models.renderer import Rendering

# Cells across a frame: for the colour, and for how much it varies.
SIDE, COARSE_SIDE = 192, 24


class Background(Component):
    plates: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels, /) -> None:
        super().__init__(bounds, pixels)
        plates = []
        for view, shape in enumerate(pixels.shapes):
            part = slice(pixels.starts[view], pixels.starts[view + 1])
            colour = pixels.cues["image"][pixels.rows[part]].float()
            known = (pixels.edge[part] >= pixels.margin) & colour.isfinite().all(1)
            colour = colour.nan_to_num().clamp(0, 1).T
            weighted = (torch.cat([colour.sqrt(), colour, known[None]]) * known).view(1, 7, *shape)
            root, square = _filled(functional.adaptive_avg_pool2d(weighted, COARSE_SIDE)).chunk(2, 1)
            spread = functional.interpolate((square - root**2).mean(1, keepdim=True).relu().sqrt(), SIDE)
            plates.append(torch.cat([_filled(functional.adaptive_avg_pool2d(weighted[:, 3:], SIDE)), spread], 1))
        self.register_buffer("plates", torch.stack(plates, 2), persistent=False)
        self.pixels = pixels

    def forward(self, rendering: Rendering, components: Mapping[str, Any]) -> Float[Tensor, "4 rays"]:
        """Linear RGB, and how much its square root varies nearby."""
        pixels, (view, row, column) = self.pixels, self.pixels.locate(rendering.batch.pixel)
        places = (column, pixels.widths[view]), (row, pixels.heights[view]), (view, len(pixels.shapes))
        where = torch.stack([(2 * place + 1) / side - 1 for place, side in places], 1)[None, None, None]
        return functional.grid_sample(self.plates, where, padding_mode="border", align_corners=False)[0, :, 0, 0]


def _filled(image: Float[Tensor, "1 n+1 side side"]) -> Float[Tensor, "1 n side side"]:
    """From colours times their weights, and the weights. Gaps take the colour of ever wider surroundings."""
    colour, weight = image[:, :-1], image[:, -1:]
    if image.shape[-1] == 1:
        return colour / weight.clamp(min=1e-9)
    wider = _filled(functional.avg_pool2d(image, 2, ceil_mode=True))
    prior = 0.05 * (1 - weight) + 1e-9
    return (colour + prior * functional.interpolate(wider, image.shape[2:], mode="bilinear")) / (weight + prior)
