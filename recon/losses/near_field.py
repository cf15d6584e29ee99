"""Renders every light at each ray's surface point, against the LED images."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.losses import Picture, Step, Term, weighted_mean
from recon.models import brdf, transport
from recon.options import Fraction, Natural, NonNegative, Positive

# The cue's mean is 1. Below about this, residuals are taken as absolute, since noise rules there.
DARK = 0.1
# Weights fall as error^(-2 POWER): between least distances and Cauchy's loss.
POWER = 0.75
# The mean share of light from all round that passes a coating.
DIFFUSE_ENTRY = 0.95


class Shading(NamedTuple):
    """Linear in the colours, so that the sums over channels and over lights are both cheap."""

    diffuse: Float[Tensor, "rays lights"]
    specular: Float[Tensor, "rays lights"]
    white: Float[Tensor, "rays lights"]
    bounced: Float[Tensor, "rays lights 3"]
    albedo: Float[Tensor, "rays 3"]
    tint: Float[Tensor, "rays 3"]

    def grey(self) -> Float[Tensor, "rays lights"]:
        direct = self.diffuse * self.albedo.mean(1, keepdim=True) + self.specular * self.tint.mean(1, keepdim=True)
        return direct + self.white + (self.bounced @ (self.albedo[..., None] / 3))[..., 0]

    def colour(self, weights: Float[Tensor, "rays lights"]) -> Float[Tensor, "rays 3"]:
        diffuse, specular, white = ((each * weights).sum(1, keepdim=True) for each in self[:3])
        return (diffuse + (weights[:, None] @ self.bounced)[:, 0]) * self.albedo + specular * self.tint + white

    def excess_gloss(self) -> Float[Tensor, "rays"]:
        """How far the specular colour is past a dielectric's, in logarithms, as far as there is a diffuse base."""
        tint, albedo = self.tint.mean(1), self.albedo.detach().mean(1)
        return (tint / brdf.DIELECTRIC).clamp(min=1).log() * albedo / (albedo + tint.detach() + 1e-6)


class NearField(Term):
    cues = ("olat",)
    components = ("lights", "material", "occluder")
    needs = ("surface", "normal", "opacity")

    def __init__(
        self,
        specular: bool = True,
        shadows: Fraction = 0.25,
        bounces: Natural = 8,
        scale: Positive = 0.03,
        brightness: NonNegative = 0.3,
        mirror: bool = False,
        gloss_prior: NonNegative = 0.0,
    ) -> None:
        """
        Args:
            specular: Without it, the surface is Lambertian.
            shadows: The share of observations tested for a cast shadow: those that are darkest against the prediction.
            bounces: Rays that gather interreflection at each point.
            scale: The relative error past which an observation counts less and less.
            brightness: The weight of a pixel's overall colour, against that of how it varies from light to light. It
                is small because fine texture, which shape must not explain, changes only the former.
            mirror: With `specular` and `bounces`, one more ray finds what a dielectric mirrors of the rest.
            gloss_prior: How strongly a surface must be either a metal or a dielectric. Where no view shows a
                highlight, a strong and broad lobe would otherwise explain away errors of shape.
        """
        super().__init__()
        self.specular, self.shadows, self.bounces, self.mirror = specular, shadows, bounces, mirror and specular
        self.scale, self.brightness, self.gloss_prior = scale, brightness, gloss_prior

    def forward(self, step: Step) -> Tensor:
        observed, shading, dark = self._render(step)
        valid, grey, predicted = step.batch.valid["olat"], observed @ observed.new_full((3,), 1 / 3), shading.grey()
        with torch.no_grad():
            count = valid.sum(1, keepdim=True).clamp(min=1)
            spread = (grey.sum(1, keepdim=True) / count + grey.abs()) / 2 + DARK * dark
            precision = weights = valid / spread.square()
            # Reweighted least squares, for each pixel's own gain.
            for _ in range(3):
                weighted = weights * predicted
                gain = ((weighted * grey).sum(1) / (weighted * predicted).sum(1).clamp(min=1e-6)).clamp(0.2, 5)[:, None]
                weights = (
                    precision
                    / (1 + (gain * predicted - grey).square() * precision / self.scale**2).log().mul(POWER).exp()
                )
            trust = weights * spread / (weights * spread).sum(1, keepdim=True).clamp(min=1e-12)
            target = (trust[:, None] @ observed)[:, 0].relu()
        variation = (weights * (gain * predicted - grey).square()).sum(1) / count[:, 0]
        ratio = ((shading.colour(trust) + DARK * dark) / (target + DARK * dark)).log()
        overall = (ratio.square().mean(1) + self.scale**2).sqrt() * self.scale
        counted = step.rendering.opacity.detach() * valid.any(1)
        prior = self.gloss_prior * self.scale**2 * shading.excess_gloss()
        return weighted_mean(variation + self.brightness * overall + prior, counted)

    def _render(self, step: Step) -> tuple[Float[Tensor, "rays lights 3"], Shading, Float[Tensor, "rays 1"]]:
        """Observations, predictions and the images' mean level, all for lights that give 1 at the point."""
        batch, surface = step.batch, step.components["occluder"].cache
        points, normal = step.rendering.surface, nn.functional.normalize(step.rendering.normal, dim=1, eps=0.01)
        arriving, intensity = step.components["lights"](batch.view, points)
        albedo, tint, roughness, coating = step.components["material"](points)
        unit = (arriving.strength.detach()[..., None] * intensity).flatten(1).mean(1, keepdim=True).clamp(min=1e-20)
        mean_intensity = intensity @ intensity.new_full((3,), 1 / 3)
        to_white = (mean_intensity / unit)[..., None] / intensity
        observed, lit = batch.cues["olat"] * to_white, arriving.strength * (mean_intensity / unit)

        coating = coating * self.specular
        diffuse, specular, fresnel = brdf.lobes(normal, -batch.directions, arriving.direction, roughness, coating)
        if self.shadows:
            with torch.no_grad():
                expected = (diffuse * albedo[:, 1:2] + specular * tint[:, 1:2] * self.specular) * lit
                deficit = (expected - observed[..., 1]) / (expected + DARK / unit) * batch.valid["olat"]
                pairs = deficit.flatten().topk(int(self.shadows * deficit.numel()) + 1, sorted=False).indices
            lit = lit * ~transport.shadowed(surface, points, normal, arriving, pairs)
        specular = specular * lit * self.specular
        bounced, white = torch.zeros_like(observed), specular * fresnel
        if self.bounces:
            jitter, place = step.clock.uniform("bounces", len(points), 2), (batch.view, points, normal)
            cosine = (normal * batch.directions).detach().sum(1, keepdim=True).abs()
            gathered = transport.bounced(surface, step.pixels, *place, albedo, jitter, self.bounces)
            bounced = gathered * to_white * (brdf.transmitted(cosine, coating.detach()) * DIFFUSE_ENTRY)[..., None]
            if self.mirror:
                mirrored = transport.mirrored(surface, step.pixels, *place, batch.directions) * to_white
                white = white + mirrored @ white.new_full((3,), 1 / 3) * brdf.sheen(cosine, roughness.detach())
        shading = Shading(diffuse * lit, specular * (1 - fresnel), white, bounced, albedo, tint)
        return observed, shading, 1 / unit

    def picture(self, step: Step) -> Picture:
        """Under the first light. Saturated pixels are shown as predicted."""
        observed, shading, dark = self._render(step)
        first = torch.zeros_like(shading.diffuse)
        first[:, 0] = step.rendering.opacity
        target, predicted = ((each / dark / 3).relu() ** (1 / 2.2) for each in (observed[:, 0], shading.colour(first)))
        target = target.where(step.batch.valid["olat"][:, :1] | ~step.batch.mask[:, None], predicted)
        return Picture(target, predicted, (target - predicted).abs().mean(1) * 10)
