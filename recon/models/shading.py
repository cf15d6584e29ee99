"""What the `appearance` component must be: colour in room light, once for each ray."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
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
from recon.models.texture import Texture

EYES = 32
SPREAD, STEREO, NORMAL = 20.0, 2.5, 1.0


class Hits(NamedTuple):
    """Where rays end, in the unit frame."""

    points: Float[Tensor, "n 3"]
    normal: Float[Tensor, "3 n"]
    directions: Float[Tensor, "3 n"]
    rotation: Float[Tensor, "3 3 n"]
    """World to camera."""

    @classmethod
    def of(cls, rendering: Rendering) -> "Hits":
        directions, rotation = (each.movedim(0, -1) for each in (rendering.batch.directions, rendering.batch.rotation))
        with torch.no_grad():
            spread = rendering.composite((rendering.depths - rendering.depth[:, None]).square()[..., None])
            trust = 1 / (1 + spread / (SPREAD * rendering.blur) ** 2)
        points = rendering.surface.detach()
        normal = rendering.unit_normal
        return cls(points + trust * STEREO * (rendering.surface - points), normal.detach() + trust.T * NORMAL * (normal - normal.detach()), directions.contiguous(), rotation.contiguous())


class Radiance(NamedTuple):
    """Linear RGB, toward the camera."""

    total: Float[Tensor, "3 n"]
    polarized: Float[Tensor, "3 n"]
    """Along the normal's azimuth, and negative across it. Zero unless the shader provides `polarized`."""


class Shader(Component, ABC):
    paints = "radiance"
    eyes: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels | None, /) -> None:
        super().__init__(bounds, pixels)
        chosen = pixels.frames[torch.arange(EYES) * len(pixels.views) // EYES, 3:] if pixels else torch.zeros(EYES, 4, 3)
        # The rotations and centres of some cameras, for painting a mesh without the capture.
        self.register_buffer("eyes", chosen)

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
        shares = (4 * normal @ nn.functional.normalize(self.eyes[:, 3], dim=1).T).softmax(1)
        eye = torch.tensordot(self.eyes, shares, ([0], [1]))
        directions = nn.functional.normalize(points.T - eye[3], dim=0)
        return self.shade(field, Hits(points, normal.T, directions, eye[:3])).total.T


class Network(nn.ModuleList):
    """A ReLU network with points along the last axis, which keeps torch's loops contiguous."""

    def __init__(self, *widths: int, starts_at_zero: bool = False) -> None:
        super().__init__(nn.Linear(*pair) for pair in zip(widths, widths[1:], strict=False))
        for parameter in self[-1].parameters() if starts_at_zero else ():
            nn.init.zeros_(parameter)

    def forward(self, values: Float[Tensor, "inputs n"]) -> Float[Tensor, "outputs n"]:
        for i, layer in enumerate(self):
            values = torch.addmm(layer.bias[:, None], layer.weight, values.relu() if i else values)
        return values


def monomials(direction: Float[Tensor, "3 n"]) -> Float[Tensor, "12 n"]:
    """They span the spherical harmonics up to degree two."""
    return torch.cat([direction, (direction[:, None] * direction).flatten(0, 1)])
