"""Rendered colour against photographs."""

import torch
from torch import Tensor

from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Positive

GAMMA, DARK = 2.2, 0.003
FACING = 0.0
POWER = 0.5


def code(x):
    return ((x + DARK).log() / GAMMA).exp()


class Rgb(Term):
    cues = ("image",)
    components = ("appearance", "exposure")
    needs = ("surface", "unit_normal", "opacity")

    def __init__(self, scale: Positive = 0.02, plain: float = 0.0) -> None:
        super().__init__()
        self.scale, self.plain = scale, plain

    def forward(self, step: Step) -> Tensor:
        target, predicted, weight = self._colours(step)
        error = (predicted - target).square().mean(0) / self.scale**2
        error = error.log1p() / 2 if POWER == 0 else ((1 + error) ** POWER - 1) / (2 * POWER)
        if self.plain:
            albedo = step.components["appearance"].last
            error = error + self.plain * ((albedo - albedo.mean(1, keepdim=True)).square().mean(0) / 0.03**2).log1p()
        return weighted_mean(self.scale * error, weight)

    def _colours(self, step):
        batch = step.batch
        target, predicted = batch.cues["image"].T, step.output("appearance").total * step.output("exposure")
        predicted = torch.where(target < 0.99, predicted, predicted.clamp(max=1))
        weight = step.unmixed * batch.valid["image"]
        if FACING:
            weight = weight * (step.rendering.normal.detach() * batch.directions).sum(1).abs() ** FACING
        return code(target), code(predicted), weight

    def picture(self, step: Step) -> Picture:
        target, predicted, weight = self._colours(step)
        return Picture(target.T, (predicted * weight).T, (target - predicted).abs().mean(0) * 10 * weight)
