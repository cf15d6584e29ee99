"""RNb-NeuS's loss: normals and albedo as three Lambertian images, under lights around each pixel's own normal."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from recon.losses import Step, Term, weighted_mean
from recon.models.transport import tangents

# At this tilt, about 54.74 degrees, three evenly spaced lights are orthonormal.
COSINE, SINE = math.sqrt(1 / 3), math.sqrt(2 / 3)
TURNS = (0, 2 * math.pi / 3, 4 * math.pi / 3)


class Relit(Term):
    cues = ("normal", "albedo")
    components = ("material", "gains")
    needs = ("normal", "surface")

    def forward(self, step: Step) -> Tensor:
        batch, rendering = step.batch, step.rendering
        normal = batch.cues["normal"]
        target = _four_channels(step.components["gains"](batch.view, batch.cues["albedo"].relu())) * COSINE
        albedo = _four_channels(step.components["material"](rendering.surface).albedo)
        first, second = tangents(normal)
        lights = torch.stack([COSINE * normal.T + SINE * (math.cos(a) * first + math.sin(a) * second) for a in TURNS])
        shading = (lights * rendering.normal.T).sum(1)
        error = (shading[..., None] * albedo - target).abs().sum(2).mean(0)
        return weighted_mean(error, batch.valid["normal"] & batch.valid["albedo"])


def _four_channels(albedo: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    """The fourth keeps the sum constant, so that dark pixels constrain normals as much as bright ones."""
    return torch.cat([albedo, 3 - albedo.sum(1, keepdim=True)], 1) / 3
