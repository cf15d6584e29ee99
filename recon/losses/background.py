"""Silhouettes without masks: a ray should hit where the object explains its pixel better than the background does."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from recon.data.capture import Capture
from recon.losses import Picture, Step, Term, weighted_mean
from recon.losses.mask import shortfall
from recon.losses.rgb import coded
from recon.options import Positive

# In pixel footprints.
MARGIN = 0.3
# A background that varies by the first of these is smooth, and by the second, patterned.
SMOOTH, PATTERNED = 0.05, 0.1


class Background(Term):
    cues = ("image",)
    components = ("appearance", "exposure", "background")
    needs = ("surface", "unit_normal", "opacity", "closest")

    def __init__(self, noise: Positive = 0.02) -> None:
        """
        Args:
            noise: In gamma-coded colour. Where the object differs less from the background, its outline pulls less.
        """
        super().__init__()
        self.noise = noise

    @classmethod
    def objection(cls, capture: Capture, options: Mapping[str, Any]) -> str | None:
        return "masks hide the background. Remove the term, or add data.masks=false" if capture.has_masks else None

    def forward(self, step: Step) -> Tensor:
        batch, evidence = step.batch, self._evidence(step)
        # Far from the outline that was first found, colours that say otherwise match by chance.
        plausible = evidence.sign() * batch.edge < step.pixels.margin
        error = shortfall(-evidence.sign() * step.rendering.closest / step.field.bounds.footprint, MARGIN)
        return weighted_mean(error * evidence.square() * plausible, batch.valid["image"]) * step.per_pixel

    def _evidence(self, step: Step) -> Float[Tensor, "rays"]:
        """From -1 on the background to 1 on the object. It is zero on a pixel that is half of each."""
        target, shaded = step.batch.cues["image"].T, step.output("appearance").total * step.output("exposure")
        front, back = (
            torch.sub(*coded(target.clamp(max=1), each.detach().clamp(max=1))).square().mean(0).sqrt()
            for each in (shaded, step.output("background")[:3])
        )
        # A pattern cannot be continued. There, background is whatever the object explains far worse than usual.
        pattern = ((step.output("background")[3] - SMOOTH) / (PATTERNED - SMOOTH)).clamp(0, 1)
        back = back.lerp(2.5 * weighted_mean(front, step.batch.edge < -step.pixels.margin / 2) + self.noise, pattern)
        return (back - front) / (back + front + self.noise)

    def picture(self, step: Step) -> Picture:
        """The photograph, and the background with the object's silhouette in white."""
        opacity = step.rendering.opacity
        target, back = coded(step.batch.cues["image"].T, step.output("background")[:3])
        error = (self._evidence(step) * (1 - 2 * opacity)).relu()
        return Picture(target.T, (back + (1 - back) * opacity).T, error)
