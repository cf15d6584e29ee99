"""Smooths the surface: normals a short step apart should agree."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from recon.losses import Step, Term, weighted_mean
from recon.options import Count, Positive


class Curvature(Term):
    needs = ("surface", "normal", "opacity")

    def __init__(
        self, radius: Positive = 1.0, points: Count = 1024, first_radius: Positive | None = None, scale: Positive = 0.01
    ) -> None:
        """
        Args:
            radius: The step along the surface, in pixel footprints.
            points: How many of the rays' surface points to use.
            first_radius: The step at the start, from which it shrinks to `radius`.
            scale: In radians. The penalty is squared up to this, which rounds the hull's ridges, and linear beyond.
        """
        super().__init__()
        self.radius, self.points, self.scale = radius, points, scale
        self.widening = (first_radius or radius) / radius

    def forward(self, step: Step) -> Tensor:
        rendering = step.rendering
        every = max(len(rendering.depths) // self.points, 1)
        surface, normal, opacity = (
            each.detach()[::every] for each in (rendering.surface, rendering.normal, rendering.opacity)
        )
        random = step.clock.uniform("curvature", len(surface), 3) - 0.5
        half = self.radius * step.field.bounds.footprint / 2
        wider = step.clock.scheduled(f"curvature {self.widening}", lambda progress: self.widening ** (1 - progress))
        offset = normalize(torch.linalg.cross(normal, random), dim=1) * (half * wider)
        first, second = normalize(step.field(torch.cat([surface - offset, surface + offset]))[1], dim=1).chunk(2)
        return weighted_mean(((first - second).square().sum(1) + self.scale**2).sqrt(), opacity)
