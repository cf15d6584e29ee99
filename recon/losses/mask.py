"""Silhouettes against masks."""

from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.pixels import Batch
from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Fraction, Positive

# Outlines that fit this closely on average, in pixels, count as exact. Past that, the offset's limit grows.
EXACT_FIT, LIMIT_GROWTH = 0.13, 4.0
OFFSET_RATE, TRUSTED_FIT = 5.0, 0.3
# The share of the outlines' mean error that is taken up at each step, and the most in all, in pixels.
BALANCE_RATE, MOST_BALANCE = 0.02, 0.3


def shortfall(clearance: Float[Tensor, "rays"], margin: float) -> Float[Tensor, "rays"]:
    """The penalty for being on the right side of the surface by less than `margin`."""
    lacking = (margin - clearance).relu()
    return nn.functional.smooth_l1_loss(lacking, torch.zeros_like(lacking), reduction="none", beta=2 * margin)


class Mask(Term):
    cues = ("mask",)
    needs = ("closest", "opacity")

    def __init__(
        self,
        measure: Literal["distance", "opacity"] = "distance",
        margin: Positive = 0.3,
        learn_offset: bool = False,
        least_trust: Fraction = 1.0,
        balance: bool = False,
    ) -> None:
        """
        Args:
            measure: `distance` wants each ray's closest approach on the right side of the surface by `margin`.
                It treats both sides alike and is zero beyond the margin, so it shifts no outline and fills no
                concavity. `opacity` is the cross-entropy of NeuS and SuperNormal.
            margin: In pixel footprints.
            learn_offset: With `distance`, let the other terms find how much too tight or loose all masks are.
            least_trust: With `learn_offset`, the weight falls to this share as the outlines disagree. Rough masks
                would otherwise push the surface out to their hull, past what photographs can hold.
            balance: With `learn_offset`, if the masks are exact, turn the offset against the other terms until the
                outlines err as often inward as outward. Shading alone tends to inflate a shape.
        """
        super().__init__()
        self.measure, self.margin, self.least_trust = measure, margin, least_trust
        self.offset = OutlineOffset(balance) if learn_offset else None

    def forward(self, step: Step) -> Tensor:
        batch, rendering = step.batch, step.rendering
        if self.measure == "opacity":
            opacity = rendering.opacity.clamp(1e-5, 1 - 1e-5)
            return weighted_mean(-torch.where(batch.mask, opacity, 1 - opacity).log(), batch.trusted)
        closest = rendering.closest / step.field.bounds.footprint
        # Fewer rays meet a finer outline, so its pull is also noisier.
        weight: Tensor | float = step.per_pixel**1.5
        if self.offset:
            closest = closest + self.offset(batch, closest, step.per_pixel)
            weight = weight * ((TRUSTED_FIT / step.per_pixel / self.offset.misfit) ** 4).clamp(self.least_trust, 1)
        return weighted_mean(shortfall(batch.edge.sign() * closest, self.margin), batch.trusted) * weight

    def picture(self, step: Step) -> Picture:
        """Distrusted background is grey."""
        batch, hit = step.batch, step.rendering.closest < 0
        target = torch.where(batch.trusted, batch.mask.float(), 0.5)
        error = ((hit != batch.mask) & batch.trusted).float()
        return Picture(target[:, None].expand(-1, 3), hit.float()[:, None].expand(-1, 3), error)


class OutlineOffset(nn.Module):
    """Pixels by which the true outline lies outside every mask's.

    Masks are trusted as far as they agree: how badly the outlines fit limits the offset, so exact ones get none.
    With `balance` they get one that opposes their mean error, and that follows no gradient.
    """

    misfit: Tensor

    def __init__(self, balance: bool) -> None:
        super().__init__()
        self.balance, self.value = balance, nn.Parameter(torch.zeros(()))
        self.register_buffer("misfit", torch.zeros(()))

    def forward(self, batch: Batch, closest: Float[Tensor, "rays"], per_pixel: float) -> Float[Tensor, ""]:
        with torch.no_grad():
            strip = batch.trusted & (batch.edge.abs() < 2)

            def excess(offset: Tensor | float) -> Float[Tensor, "rays"]:
                """Its mean in a strip four pixels wide counts the wrong pixels for each pixel of outline."""
                return 4 * ((closest + offset < 0).float() - batch.mask.float())

            roughness = self.misfit - EXACT_FIT / (per_pixel if self.balance else 1)
            balancing = (roughness < 0) & self.balance
            offset = self.value * OFFSET_RATE * ~balancing
            self.misfit.lerp_(weighted_mean(excess(offset).abs(), strip), 0.02)
            self.value.sub_(weighted_mean(excess(0), strip) * balancing * (BALANCE_RATE / OFFSET_RATE))
            limit = torch.where(balancing, MOST_BALANCE / per_pixel, roughness.relu() * LIMIT_GROWTH) / OFFSET_RATE
            self.value.clamp_(-limit, limit)
        return torch.where(balancing, self.value.detach(), self.value) * OFFSET_RATE
