"""Diffuse colour plus a reflection of one learned room. Every point shares that room, so highlights fix normals."""

from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.kernels.levels import FEATURES, Levels
from recon.models import transport
from recon.models.fields import Field
from recon.models.polarimetry import reflectances
from recon.models.renderer import Rendering
from recon.models.shading import Hits, Network, Radiance, Shader, monomials
from recon.models.texture import Texture, texture_levels
from recon.options import Positive

LEVELS, GLOSS_LEVELS, WIDTH = 8, 3, 32
GRID_RATE, OVERALL_RATE, SKY_RATE, LIGHT_RATE = 3.0, 8.0, 4.0, 2.0
SKY = (5, 6, 1.8)
FIRST, ALL_AT = 3, 0.5
SKY_FIRST, SKY_AT = 3, 0.3
RESIDUAL = 0.3
GLOSS_RATE = 1.0
TURN = 0.0
START = 0.2, 0.1
FEAT = 1
DREST = 1


class Appearance(Shader):
    components = ("occluder",)
    provides = frozenset({"polarized"})
    start: Tensor
    frequency: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels | None, /, finest_cell: Positive = 1.5) -> None:
        super().__init__(bounds, pixels)
        self.texture = Texture(texture_levels(bounds, LEVELS, finest_cell), GRID_RATE, FIRST, ALL_AT)
        self.room = Texture(Levels(*SKY, 16), SKY_RATE, SKY_FIRST, SKY_AT)
        if TURN:
            self.rig = Texture(Levels(*SKY, 16), SKY_RATE * TURN, SKY_FIRST, SKY_AT)
        self.albedo = Network(self.texture.size, WIDTH, 3)
        self.gloss = nn.Parameter(torch.randn(4, FEATURES * GLOSS_LEVELS) * 0.2)
        self.room_colour = nn.Parameter(torch.tensor([[1.0, 0.3], [1.0, 0.0], [1.0, -0.3]]).repeat(1, SKY[0]))
        self.irradiance = nn.Parameter(torch.zeros(3, 12))
        self.overall = nn.Parameter(torch.zeros(12, 1))
        self.rest = Network(self.texture.size + self.room.size + 9, WIDTH, 6, starts_at_zero=True)
        self.register_buffer("start", torch.tensor([START[0]] * 3 + [START[1]] * 3 + [1.0] + [0.5] + [1.0] * 4).log()[:, None])
        self.register_buffer("frequency", (torch.tensor(self.room.levels.scales) / 32).repeat_interleave(2)[:, None])

    def forward(self, rendering: Rendering, components: Mapping[str, Any]) -> Radiance:
        hits, field = Hits.of(rendering), rendering.field
        with torch.no_grad():
            mirror = hits.directions - 2 * (hits.directions * hits.normal).sum(0) * hits.normal
            blocked, sources = transport.reflected(components["occluder"].cache, hits.points, hits.normal, mirror)
            facing = nn.functional.normalize(field(sources)[1], dim=1).T
            seen = self.shade(field, Hits(sources, facing, mirror, hits.rotation)).total
        return self.shade(field, hits, (blocked.float(), seen))

    def shade(self, field: Field, hits: Hits, mirrored=None) -> Radiance:
        points, normal, directions, rotation = hits
        cosine = -(directions * normal).sum(0)
        mirror = directions + 2 * cosine * normal
        cosine = cosine.clamp(0.02, 1)
        blocked = mirrored[0] if mirrored else torch.zeros_like(cosine)
        overall = self.start + self.overall * OVERALL_RATE
        features = self.texture(field.backend, points)
        gloss = self.gloss @ features[: FEATURES * GLOSS_LEVELS] * GLOSS_RATE + overall[3:7]
        sky = self.room(field.backend, mirror.T * 0.98)
        if TURN:
            sky = sky + self.rig(field.backend, (rotation * mirror).sum(1).T * 0.98)
        sky = sky / (1 + self.frequency * gloss[3].clamp(max=5).exp())
        albedo = self.albedo(features)
        light = (self.irradiance * LIGHT_RATE) @ monomials(normal)
        diffuse, incident = albedo + light + overall[:3], self.room_colour @ sky + overall[7]
        away = 1 - cosine
        if RESIDUAL:
            inputs = torch.cat([features.detach() * FEAT, sky, normal, mirror, torch.stack([away, away * away, blocked])])
            rest = self.rest(inputs) * RESIDUAL
            diffuse, incident = diffuse + rest[:3] * DREST, incident + rest[3:]
        diffuse, incident = diffuse.clamp(-12, 3).exp(), incident.clamp(-12, 5).exp()
        if mirrored:
            incident = torch.lerp(incident, mirrored[1], blocked * (overall[11] + 1).sigmoid())
        mean, half = reflectances(cosine)
        gains = overall[8:11].exp()
        white = (mean - 0.04) * (overall[8]).sigmoid()
        tint = gloss[:3].clamp(max=1).exp()
        self.last = albedo
        return Radiance(
            diffuse * (1 - white) + incident * (tint + (1 - tint) * white),
            half * (diffuse * gains[1] - incident * gains[2]),
        )
