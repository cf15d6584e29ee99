"""Silhouettes against masks."""

from typing import Literal

import torch
from torch import Tensor

from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Positive


class Mask(Term):
    needs = ("closest", "opacity")

    def __init__(self, measure: Literal["distance", "opacity"] = "distance", margin: Positive = 0.5, cap: float = 1.0, bias: float = 0.0, prior: float = 0.01, fixed: float = 0.0) -> None:
        """
        Args:
            measure: `distance` wants each ray's closest approach on the right side of the surface by `margin`.
                It treats both sides alike and is zero beyond the margin, so it shifts no outline and fills no
                concavity. `opacity` is the cross-entropy of NeuS and SuperNormal.
            margin: In pixel footprints.
        """
        super().__init__()
        self.measure, self.margin, self.cap = measure, margin, cap
        self.bias, self.prior, self.fixed = bias, prior, fixed
        self.offset = torch.nn.Parameter(torch.zeros(20))

    def forward(self, step: Step) -> Tensor:
        batch, rendering = step.batch, step.rendering
        if self.measure == "opacity":
            opacity = rendering.opacity.clamp(1e-5, 1 - 1e-5)
            error = -torch.where(batch.mask, opacity, 1 - opacity).log()
        else:
            pixels = rendering.closest / step.field.bounds.footprint + self.fixed
            off = (self.offset - self.offset.mean()) * self.bias
            pixels = pixels + off[batch.view]
            shortfall = (self.margin - batch.edge.sign() * pixels).relu()
            error = torch.nn.functional.smooth_l1_loss(shortfall, torch.zeros_like(shortfall), reduction="none", beta=2 * self.margin * self.cap)
        return weighted_mean(error, batch.trusted)

    def picture(self, step: Step) -> Picture:
        """Distrusted background is grey."""
        batch, hit = step.batch, step.rendering.closest < 0
        target = torch.where(batch.trusted, batch.mask.float(), 0.5)
        error = ((hit != batch.mask) & batch.trusted).float()
        return Picture(target[:, None].expand(-1, 3), hit.float()[:, None].expand(-1, 3), error)
