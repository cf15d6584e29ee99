"""Diffuse and specular radiance, rendered to Stokes vectors. Their balance decides the 90 degree ambiguity."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.losses import Picture, Step, Term, weighted_mean
from recon.models.polarimetry import Noise, grey_stokes, projected, surprise
from recon.options import NonNegative

GAIN_RATE, DARK = 10.0, 0.01
PICTURE_DEGREE = 0.1


class Stokes(Term):
    # Captures have an image exactly when their intensities are known.
    cues = ("polar", "image")
    components = ("appearance", "exposure")
    needs = ("unit_normal", "opacity", "polarized")

    def __init__(self, intensity: NonNegative = 10.0) -> None:
        """
        Args:
            intensity: The weight of the relative error in s0. It may be zero beside the `rgb` term.
        """
        super().__init__()
        self.intensity, self.noise = intensity, Noise()
        # The polarization camera need not be exposed like the colour one.
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(self, step: Step) -> Tensor:
        s0, linear, usable = grey_stokes(step.batch.cues["polar"])
        predicted = self._normalised(step) * s0
        signal = (predicted * predicted).sum(0).detach()
        error = surprise((predicted - linear).square().sum(0), self.noise(s0, signal), 2)
        if self.intensity:
            radiance = (step.output("appearance").total * step.output("exposure")).mean(0)
            ratio = (radiance * (self.log_gain * GAIN_RATE).exp() + DARK) / (s0.relu() + DARK)
            error = error + self.intensity * ratio.log().abs()
        weight = step.unmixed * usable * step.batch.valid["polar"].all(1)
        # An angle map that came without degrees has the same one everywhere, and no model should fit that.
        degree = (linear * linear).sum(0).sqrt() / s0.clamp(min=1e-6)
        mean = weighted_mean(degree, weight)
        return weighted_mean(error, weight * (weighted_mean((degree - mean).abs(), weight) > 0.01 * mean))

    def _normalised(self, step: Step) -> Float[Tensor, "2 rays"]:
        """(s1, s2) / s0."""
        batch, radiance = step.batch, step.output("appearance")
        azimuth, tilt = projected(step.rendering.unit_normal, batch.directions.T, -batch.rotation[:, 1].T)
        return azimuth * (radiance.polarized.sum(0) / ((radiance.total.sum(0) + 1e-4) * (tilt + 0.01)))

    def picture(self, step: Step) -> Picture:
        """s1 / s0 in red and s2 / s0 in green."""
        s0, linear, usable = grey_stokes(step.batch.cues["polar"])
        shown = (each * usable / PICTURE_DEGREE for each in (linear / s0.clamp(min=1e-6), self._normalised(step)))
        target, predicted = (nn.functional.pad(each.T, (0, 1)) / 2 + 0.5 for each in shown)
        return Picture(target, predicted, 2 * (target - predicted).norm(dim=1))
