"""What the `appearance` component must be: colour in room light, once for each ray."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.clock import Clock
from recon.models.components import Component
from recon.models.fields import Field
from recon.models.renderer import Rendering
from recon.models.texture import Texture, texture_levels

EYES, TEXTURE_LEVELS = 32, 8
# The spread of a ray's depths, in blurs, at which it counts half.
STRADDLING = 20.0
# How much more the gradient counts through position than through the normal. Much more, and metal sinks inward,
# to where its reflections seem to lie.
STEREO_GAIN = 2.5


class Hits(NamedTuple):
    """Where rays end, in the unit frame."""

    points: Float[Tensor, "n 3"]
    normal: Float[Tensor, "3 n"]
    directions: Float[Tensor, "3 n"]

    @classmethod
    def of(cls, rendering: Rendering) -> Hits:
        """A ray that straddles two surfaces has its depth in between, where colour means nothing: it pulls less."""
        with torch.no_grad():
            spread = rendering.composite((rendering.depths - rendering.depth[:, None]).square()[..., None])[:, 0]
            trust = 1 / (1 + spread / (STRADDLING * rendering.blur) ** 2)
        surface, normal = rendering.surface.T, rendering.unit_normal
        # Colour is attached to the surface, so only sliding along it counts. Otherwise the surface would emboss
        # itself with the texture, to reach other colours above and below.
        motion = (surface - surface.detach()).contiguous() * (trust * STEREO_GAIN)
        points = surface.detach() + motion - (motion * normal.detach()).sum(0) * normal.detach()
        return cls(points.T, torch.lerp(normal.detach(), normal, trust), rendering.batch.directions.T.contiguous())

    def reflect(self) -> tuple[Float[Tensor, "n"], Float[Tensor, "3 n"]]:
        """The cosine of incidence, and the mirror direction."""
        cosine = -(self.directions * self.normal).sum(0)
        return cosine.clamp(0.02, 1), self.directions + 2 * cosine * self.normal


class Radiance(NamedTuple):
    """Linear RGB, toward the camera."""

    total: Float[Tensor, "3 n"]
    polarized: Float[Tensor, "3 n"]
    """Along the normal's azimuth, and negative across it. Zero unless the shader provides `polarized`."""


class Shader(Component, ABC):
    paints = "radiance"
    eyes: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels | None, /, finest_cell: float) -> None:
        super().__init__(bounds, pixels)
        levels = texture_levels(bounds, TEXTURE_LEVELS, finest_cell)
        self.texture = Texture(levels, rate=3.0, first_levels=2.5, all_levels_at=0.5)
        # Some cameras' centres, for painting a mesh without the capture.
        eyes = pixels.frames[torch.arange(EYES) * len(pixels.views) // EYES, 6] if pixels else torch.zeros(EYES, 3)
        self.register_buffer("eyes", eyes)

    @abstractmethod
    def shade(self, field: Field, hits: Hits) -> Radiance: ...

    def forward(self, rendering: Rendering, components: Mapping[str, Any]) -> Radiance:
        return self.shade(rendering.field, Hits.of(rendering))

    def refresh(self, field: Field, clock: Clock) -> None:
        for texture in self.children():
            if isinstance(texture, Texture):
                texture.advance((clock.step + 1) / clock.steps)

    def colours(self, field: Field, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """As seen from among the cameras that face each point, since other directions were never learned."""
        normal = nn.functional.normalize(field(points)[1], dim=1)
        eye = (4 * normal @ nn.functional.normalize(self.eyes, dim=1).T).softmax(1) @ self.eyes
        return self.shade(field, Hits(points, normal.T, nn.functional.normalize(points - eye, dim=1).T)).total.T


class Network(nn.ModuleList):
    """A ReLU network with points along the last axis, which keeps torch's loops contiguous."""

    def __init__(self, *widths: int, starts_at_zero: bool = False) -> None:
        super().__init__(nn.Linear(*pair) for pair in pairwise(widths))
        for parameter in self[-1].parameters() if starts_at_zero else ():
            nn.init.zeros_(parameter)

    def forward(self, values: Float[Tensor, "inputs n"]) -> Float[Tensor, "outputs n"]:
        for i, (weight, bias) in enumerate(tuple(layer.parameters()) for layer in self):
            values = torch.addmm(bias[:, None], weight, values.relu() if i else values)
        return values


def monomials(direction: Float[Tensor, "3 n"]) -> Float[Tensor, "12 n"]:
    """They span the spherical harmonics up to degree two."""
    return torch.cat([direction, (direction[:, None] * direction).flatten(0, 1)])
