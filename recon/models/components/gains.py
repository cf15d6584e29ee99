"""A colour gain for each view: photometric stereo finds each view's albedo only up to one."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.components import Component

RATE, MEAN_ALBEDO = 2.0, 0.3


class Gains(Component):
    start: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels, /) -> None:
        super().__init__(bounds, pixels)
        sizes = [int(view.mask.sum()) for view in pixels.views]
        means = torch.stack([each[::7].float().nanmean() for each in pixels.cues["albedo"][1:].split(sizes)])
        self.register_buffer("start", MEAN_ALBEDO / means.nan_to_num(1).clamp(min=1e-4)[:, None], persistent=False)
        self.log_gain = nn.Parameter(torch.zeros(len(sizes), 3))

    def forward(self, view: Int[Tensor, "n"], albedo: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """The views' albedos on one scale."""
        return albedo * (self.start * ((self.log_gain - self.log_gain.mean(0)) * RATE).exp()).index_select(0, view)
