"""Albedo maps as a stereo cue: all views must find the same colour at a point."""

from torch import Tensor

from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Positive

# Darker than this, errors are absolute.
DARK = 0.05


class Albedo(Term):
    cues = ("albedo",)
    components = ("material", "gains")
    needs = ("surface", "opacity")

    def __init__(self, scale: Positive = 0.05) -> None:
        """
        Args:
            scale: The relative error up to which the penalty is squared. Beyond, it is logarithmic.
        """
        super().__init__()
        self.scale = scale

    def forward(self, step: Step) -> Tensor:
        target, predicted, weight = self._colours(step)
        error = ((predicted + DARK) / (target + DARK)).log().square().mean(1)
        return weighted_mean(self.scale**2 * (error / self.scale**2).log1p(), weight)

    def _colours(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        batch, rendering = step.batch, step.rendering
        target = step.components["gains"](batch.view, batch.cues["albedo"].relu())
        predicted = step.components["material"](rendering.surface).albedo
        return target, predicted, rendering.opacity.detach() * batch.valid["albedo"]

    def picture(self, step: Step) -> Picture:
        target, predicted, weight = self._colours(step)
        target, predicted = target ** (1 / 2.2), (predicted * weight[:, None]) ** (1 / 2.2)
        return Picture(target, predicted, (target - predicted).abs().mean(1) * 10)
