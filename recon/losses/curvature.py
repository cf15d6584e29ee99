"""Smooths the surface: normals a short step apart should agree."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from recon.losses import Step, Term, weighted_mean
from recon.options import Count, Positive


class Curvature(Term):
    needs = ("surface", "normal", "opacity")

    def __init__(self, radius: Positive = 1.0, points: Count = 1024, scale: float = 0.01, first: float = 1.0) -> None:
        """
        Args:
            radius: The step along the surface, in pixel footprints.
            points: How many of the rays' surface points to use.
        """
        super().__init__()
        self.radius, self.points = radius, points
        self.scale, self.first = scale, first

    def forward(self, step: Step) -> Tensor:
        rendering = step.rendering
        every = max(len(rendering.depths) // self.points, 1)
        surface, normal, opacity = (
            each.detach()[::every] for each in (rendering.surface, rendering.normal, rendering.opacity)
        )
        random = step.clock.uniform("curvature", len(surface), 3) - 0.5
        offset = normalize(torch.linalg.cross(normal, random), dim=1) * (step.clock.scheduled('cr', lambda p: self.first ** (1 - p)) * self.radius * step.field.bounds.footprint / 2)
        first, second = normalize(step.field(torch.cat([surface - offset, surface + offset]))[1], dim=1).chunk(2)
        return weighted_mean(((first - second).square().sum(1) + self.scale**2).sqrt(), opacity)
