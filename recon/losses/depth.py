"""Rendered depth against depth maps: the capture's own, or else its normal maps integrated."""

from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Positive

# Regions come numbered by size, and those past this count are too small to fit a scale to.
REGIONS = 16
PICTURE_PIXELS = 4


class Depth(Term):
    cues = ("depth",)
    needs = ("depth", "opacity")

    def __init__(self, scale: Literal["region", "view", "none"] = "region", reach: Positive | None = None) -> None:
        """
        Args:
            scale: What gets a least-squares scale of its own: each continuous region, each view as in EvalMVX, or
                nothing, for metric maps.
            reach: In pixel footprints. Past it the pull fades, as befits a map that has missed a discontinuity.
        """
        super().__init__()
        self.scale, self.reach = scale, reach

    def forward(self, step: Step) -> Tensor:
        rendered, target, weight = self._depths(step)
        error = (rendered - target).abs() / step.field.bounds.footprint
        return weighted_mean(self.reach * (error / self.reach).log1p() if self.reach else error, weight)

    def _depths(self, step: Step) -> tuple[Float[Tensor, "rays"], Float[Tensor, "rays"], Float[Tensor, "rays"]]:
        """Rendered and target camera z, and weights."""
        batch, (target, region) = step.batch, step.batch.cues["depth"].unbind(1)
        rendered = step.rendering.depth * (batch.directions * batch.rotation[:, 2]).sum(1)
        weight = step.rendering.opacity.detach() * batch.valid["depth"]
        if self.scale == "none":
            return rendered, target, weight
        group = batch.view * REGIONS
        if self.scale == "region":
            group, weight = group + region.clamp(max=REGIONS - 1).long(), weight * (region < REGIONS)

        def total(values: Tensor) -> Tensor:
            return _totals(values.double(), group, len(step.pixels.views) * REGIONS)

        fit = weight
        for _ in range(4 if self.reach else 1):
            factor = total(fit * target * rendered.detach()) / total(fit * target * target).clamp(min=1e-30)
            scaled = (target * factor).float()
            fit = weight / ((rendered.detach() - scaled).abs() + step.field.bounds.footprint * (self.reach or 1))
        return rendered, scaled, weight

    def picture(self, step: Step) -> Picture:
        """Near is bright."""
        rendered, target, weight = self._depths(step)
        centre = -(step.batch.origins * step.batch.rotation[:, 2]).sum(1)
        shades = [(((centre - each) / 2 + 0.5) * weight)[:, None].expand(-1, 3) for each in (target, rendered)]
        error = (rendered - target).abs() * weight / (PICTURE_PIXELS * step.field.bounds.footprint)
        return Picture(shades[0], shades[1], error)


def _totals(values: Float[Tensor, "n"], group: Int[Tensor, "n"], count: int) -> Float[Tensor, "n"]:
    """The sum over each item's group."""
    return torch.zeros(count, dtype=values.dtype, device=values.device).index_add_(0, group, values)[group]
