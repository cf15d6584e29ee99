"""Rendered depth against depth maps: the capture's own, or else its normal maps integrated."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from jaxtyping import Float
from torch import Tensor

from recon.data.capture import Capture
from recon.losses import Picture, Step, Term, weighted_mean
from recon.models.agreement import agreement
from recon.options import NonNegative, Positive

# Regions come numbered by size, and those past this count are too small to fit a scale to.
REGIONS = 16
PICTURE_PIXELS = 4


class Depth(Term):
    cues = ("depth",)
    optional_cues = ("normal",)
    needs = ("depth", "opacity", "surface")

    def __init__(
        self,
        scale: Literal["region", "view", "none"] = "region",
        tolerance: NonNegative = 0.0,
        agreement: Positive | None = None,
    ) -> None:
        """
        Args:
            scale: What gets a least-squares scale of its own: each continuous region, each view as in EvalMVX, or
                nothing, for metric maps.
            tolerance: Errors up to this many pixel footprints are free, as befits maps that are no better.
            agreement: In radians, for integrated maps: the term fades if nearby views' normals differ by this much.
        """
        super().__init__()
        self.scale, self.tolerance, self.agreement = scale, tolerance, agreement

    @classmethod
    def objection(cls, capture: Capture, options: Mapping[str, Any]) -> str | None:
        if options["scale"] == "none" and "depth" in capture.absent:
            return f"scale=none needs metric depth maps, but {capture.absent['depth']}"
        return None

    def forward(self, step: Step) -> Tensor:
        rendered, target, weight = self._depths(step)
        error = (rendered - target).abs() / step.field.bounds.footprint
        loss = weighted_mean((error - self.tolerance).relu(), weight) * step.per_pixel
        if self.agreement and "normal" in step.batch.cues:
            # Integration spreads a wrong normal over its whole map, so the pixels share one verdict.
            loss = loss * weighted_mean(agreement(step.rendering, step.pixels, self.agreement), weight) ** 4
        return loss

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
            sums = values.new_zeros(len(step.pixels.views) * REGIONS, dtype=torch.float64)
            return sums.index_add_(0, group, values.double())[group]

        factor = total(weight * target * rendered.detach()) / total(weight * target * target).clamp(min=1e-30)
        return rendered, (target * factor).float(), weight

    def picture(self, step: Step) -> Picture:
        """Near is bright."""
        rendered, target, weight = self._depths(step)
        centre = -(step.batch.origins * step.batch.rotation[:, 2]).sum(1)
        shades = [(((centre - each) / 2 + 0.5) * weight)[:, None].expand(-1, 3) for each in (target, rendered)]
        error = (rendered - target).abs() * weight / (PICTURE_PIXELS * step.field.bounds.footprint)
        return Picture(shades[0], shades[1], error)
