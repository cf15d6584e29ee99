"""Reflectance over the surface, on a hash grid of its own so that texture never shapes the field."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.kernels import Backend
from recon.kernels.levels import FEATURES
from recon.models.clock import Clock
from recon.models.components import Component
from recon.models.fields import Field
from recon.models.texture import look_up, new_table, texture_levels
from recon.options import Positive

LEVELS, GLOSS_LEVELS, WIDTH = 7, 3, 32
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
    paints = "albedo"
    start: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels | None, /, finest_cell: Positive = 2.0) -> None:
        """
        Args:
            finest_cell: Of the albedo, in pixel footprints. Gloss varies more slowly.
        """
        super().__init__(bounds, pixels)
        self.levels = texture_levels(bounds, LEVELS, finest_cell)
        self.backend = Backend()
        self.table = new_table(self.levels)
        self.colour = nn.Sequential(nn.Linear(FEATURES * LEVELS, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 3))
        self.gloss = nn.Linear(FEATURES * GLOSS_LEVELS, 4, bias=False)
        # Shared by the whole surface, and quick to learn: most objects are one kind of material.
        self.overall, self.coating = nn.Parameter(torch.zeros(7)), nn.Parameter(torch.tensor([0.0, 0.0, -1.0]))
        start = torch.tensor([START["albedo"]] * 3 + [START["specular"]] * 3 + [START["roughness"]]).log()
        self.register_buffer("start", start, persistent=False)

    def refresh(self, field: Field, clock: Clock) -> None:
        self.backend = field.backend

    def forward(self, points: Float[Tensor, "n 3"]) -> Reflectance:
        features = look_up(self.backend, points, self.table, self.levels).T * GRID_RATE
        local = torch.cat([self.colour(features), self.gloss(features[:, : FEATURES * GLOSS_LEVELS])], 1)
        albedo, specular, roughness = (local + self.start + self.overall * OVERALL_RATE).clamp(-9, 3).exp().split(3, 1)
        return Reflectance(albedo, specular, (roughness + 0.02) / (1 + roughness.square()).sqrt(), self.coating)

    def colours(self, field: Field, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """The base colour: a metal's is specular, so what that has beyond a dielectric's is added."""
        albedo, metal, _ = self._layers(field, points)
        return albedo + metal

    def finish(self, field: Field, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """Metalness is the specular share of the base colour."""
        albedo, metal, alpha = self._layers(field, points)
        return torch.cat([alpha, (metal.sum(1) / (albedo + metal).sum(1))[:, None]], 1)

    def _layers(self, field: Field, points: Float[Tensor, "n 3"]) -> tuple[Tensor, Tensor, Tensor]:
        self.backend = field.backend
        reflectance = self(points)
        return reflectance.albedo, (reflectance.specular - START["specular"]).relu(), reflectance.roughness
