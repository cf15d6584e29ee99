"""The angle of polarization against the rendered normal's azimuth."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.losses import Picture, Step, Term, weighted_mean
from recon.models.polarimetry import Noise, Reflection, grey_stokes, misalignment, projected, surprise
from recon.options import Fraction

# A normal has no azimuth when it faces the camera. At this tilt, about 18 degrees, it counts half.
FRONTAL = 0.1
PICTURE_DEGREES = 30


class Azimuth(Term):
    cues = ("polar",)
    needs = ("unit_normal", "opacity")

    def __init__(
        self,
        perspective: bool = True,
        reflection: Reflection = "either",
        specular_above: Fraction | None = None,
        weigh: bool = True,
    ) -> None:
        """
        Args:
            perspective: Measure angles about each pixel's ray. Otherwise about the camera's axis, which is right for
                maps that hold the azimuths of normal maps.
            reflection: `either` accepts angles along the azimuth and across it.
            specular_above: The degree of polarization past which reflection must be specular.
            weigh: By each pixel's polarized intensity against the noise, which is learned. Otherwise all count alike.
        """
        super().__init__()
        self.perspective, self.reflection, self.specular_above = perspective, reflection, specular_above
        self.noise = Noise() if weigh else None

    def forward(self, step: Step) -> Tensor:
        s0, linear, usable = grey_stokes(step.batch.cues["polar"])
        signal = (linear * linear).sum(0)
        angle, (azimuth, tilt) = linear * signal.clamp(min=1e-20).rsqrt(), self._azimuth(step)
        error = misalignment(azimuth, 1, angle, self.reflection)
        if self.specular_above is not None:
            specular = signal > (self.specular_above * s0).square()
            error = torch.where(specular, misalignment(azimuth, 1, angle, "specular"), error)
        weight = step.unmixed * usable * tilt / (tilt + FRONTAL)
        if self.noise:
            variance = self.noise(s0, signal)
            with torch.no_grad():
                # Noise has angles too, as strong across the azimuth as along it. Only the excess may pull.
                excess = signal * (1 - 2 * misalignment(azimuth, 1, angle, "either"))
                trend = (s0 * tilt).square()
                truth = trend * ((excess * weight).sum() / (trend * weight).sum().clamp(min=1e-12)).relu()
            error = surprise(error * signal, variance, 1)
            error = torch.lerp(error.detach(), error, truth / (truth + variance.detach()))
        return weighted_mean(error, weight)

    def _azimuth(self, step: Step) -> tuple[Float[Tensor, "2 rays"], Float[Tensor, "rays"]]:
        _, down, forward = step.batch.rotation.permute(1, 2, 0)
        directions = step.batch.directions.T if self.perspective else forward
        azimuth, tilt = projected(step.rendering.unit_normal, directions, -down)
        return azimuth / (tilt + 1e-4), tilt.detach()

    def picture(self, step: Step) -> Picture:
        """Angles as hues that repeat every 90 degrees."""
        angle, azimuth = (
            nn.functional.normalize(grey_stokes(step.batch.cues["polar"])[1], dim=0),
            self._azimuth(step)[0],
        )
        turns = torch.arange(3, device=angle.device) * (2 * torch.pi / 3)
        target, predicted = (
            ((2 * each[1].atan2(each[0]))[:, None] - turns).cos().add(1) / 2 * step.unmixed[:, None]
            for each in (angle, azimuth)
        )
        degrees = misalignment(azimuth, 1, angle, "either").sqrt().clamp(max=1).asin().rad2deg() / 2
        return Picture(target, predicted, degrees / PICTURE_DEGREES)
