"""Reflectance over the surface, on a hash grid of its own so that texture never shapes the field."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.kernels import Backend
from recon.kernels.levels import FEATURES, Levels
from recon.models.clock import Clock
from recon.models.components import Component
from recon.models.fields import Field
from recon.options import Positive

LEVELS, COARSEST, GLOSS_LEVELS, WIDTH = 7, 8, 3, 32
GRID_RATE, OVERALL_RATE = 4.0, 8.0
START = {"albedo": 0.3, "specular": 0.1, "roughness": 0.25}


class Reflectance(NamedTuple):
    albedo: Float[Tensor, "n 3"]
    """Diffuse. Near zero on metal."""
    specular: Float[Tensor, "n 3"]
    """At normal incidence."""
    roughness: Float[Tensor, "n 1"]
    """GGX's alpha."""
    coating: Float[Tensor, "3"]
    """How diffuse light fades toward grazing angles."""


class Material(Component):
    start: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels, /, finest_cell: Positive = 2.0) -> None:
        """
        Args:
            finest_cell: Of the albedo, in pixel footprints. Gloss varies more slowly.
        """
        super().__init__(bounds, pixels)
        finest = min(max(2 / (bounds.footprint * finest_cell), 2 * COARSEST), 4096)
        log2_rows = min(max(round(2 * math.log2(finest)), 12), 21)
        self.levels = Levels(LEVELS, COARSEST, (finest / COARSEST) ** (1 / (LEVELS - 1)), log2_rows)
        self.backend = Backend()
        self.table = nn.Parameter(torch.empty(self.levels.offsets[-1], FEATURES).uniform_(-1e-4, 1e-4))
        self.colour = nn.Sequential(nn.Linear(FEATURES * LEVELS, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 3))
        self.gloss = nn.Linear(FEATURES * GLOSS_LEVELS, 4, bias=False)
        # Shared by the whole surface, and quick to learn: most objects are one kind of material.
        self.overall, self.coating = nn.Parameter(torch.zeros(7)), nn.Parameter(torch.tensor([0.0, 0.0, -1.0]))
        start = torch.tensor([START["albedo"]] * 3 + [START["specular"]] * 3 + [START["roughness"]]).log()
        self.register_buffer("start", start, persistent=False)

    def refresh(self, field: Field, clock: Clock) -> None:
        self.backend = field.backend

    def forward(self, points: Float[Tensor, "n 3"]) -> Reflectance:
        """Differentiable in the points too, which makes texture a stereo cue."""
        features, jacobian = self.backend.encode(points.detach(), self.table, self.levels)
        motion = (points - points.detach()).T
        features = (features.T + (jacobian.detach().permute(1, 2, 0) * motion).sum(1)).T * GRID_RATE
        local = torch.cat([self.colour(features), self.gloss(features[:, : FEATURES * GLOSS_LEVELS])], 1)
        albedo, specular, roughness = (local + self.start + self.overall * OVERALL_RATE).clamp(-9, 3).exp().split(3, 1)
        return Reflectance(albedo, specular, (roughness + 0.02) / (1 + roughness.square()).sqrt(), self.coating)
