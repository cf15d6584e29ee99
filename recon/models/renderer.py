"""Volume rendering of a field along a batch of rays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any

import nerfacc
import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Batch
from recon.models.clock import Clock
from recon.models.differences import patch_gradient, plane_depths, tap_differences
from recon.models.fields import Field, absolute
from recon.models.opacity import signed_weights, unsigned_weights
from recon.models.samplers import Sampler
from recon.options import Positive

# As in NeuS, the learned parameter is a tenth of the logarithm, which speeds it up.
LOG_RATE = 10


def _lazy[Value](compute: Callable[[Any], Value]) -> cached_property[Value]:
    """It keeps its gradient even if the first to ask is under `no_grad`, since others share it."""

    @wraps(compute)
    def as_rendered(rendering: Rendering) -> Value:
        with torch.set_grad_enabled(rendering.distance.requires_grad):
            return compute(rendering)

    return cached_property(as_rendered)


@dataclass
class Rendering:
    """One step's rays and samples, in the unit frame. A property is computed when a term first asks for it."""

    batch: Batch
    field: Field
    depths: Float[Tensor, "rays samples"]
    points: Float[Tensor, "rays samples 3"]
    distance: Float[Tensor, "rays samples"]
    gradient: Float[Tensor, "rays samples 3"]
    blur: Float[Tensor, ""]

    @_lazy
    def weights(self) -> Float[Tensor, "rays samples"]:
        return signed_weights(self.distance, self.blur)

    @_lazy
    def opacity(self) -> Float[Tensor, "rays"]:
        return self.weights.sum(1)

    def composite(self, values: Float[Tensor, "rays samples channels"]) -> Float[Tensor, "rays channels"]:
        return nerfacc.accumulate_along_rays(self.weights, values)

    @_lazy
    def normal(self) -> Float[Tensor, "rays 3"]:
        """The composited gradient, in the world's axes. It is shorter than one where the ray is not opaque."""
        return torch.stack([self.composite(part[..., None])[:, 0] for part in self.gradient.unbind(-1)], 1)

    @_lazy
    def unit_normal(self) -> Float[Tensor, "3 rays"]:
        """Coordinates first. It fades to zero on rays that miss."""
        normal = self.normal.T.contiguous()
        return normal * (normal * normal).sum(0).clamp(min=1e-4).rsqrt()

    @_lazy
    def differences(self) -> tuple[Float[Tensor, "rays samples 3"], Float[Tensor, "rays samples"]]:
        """The gradient and the Laplacian, from taps around each sample."""
        return tap_differences(self.field, self.points, self.distance)

    @property
    def laplacian(self) -> Float[Tensor, "rays samples"]:
        return self.differences[1]

    @_lazy
    def depth(self) -> Float[Tensor, "rays"]:
        """From the camera to the surface, along the ray."""
        first = self.depths[:, :1]
        return first[:, 0] + self.composite((self.depths - first)[..., None])[:, 0] / self.opacity.clamp(min=1e-4)

    @_lazy
    def surface(self) -> Float[Tensor, "rays 3"]:
        return self.batch.origins + self.depth[:, None] * self.batch.directions

    @_lazy
    def closest(self) -> Float[Tensor, "rays"]:
        """The smallest distance along the ray: negative if it hits."""
        return self.distance.min(1).values

    @_lazy
    def features(self) -> Float[Tensor, "rays features"]:
        """The field's features at the surface."""
        return self.field.features(self.surface.detach())


class UnsignedRendering(Rendering):
    """Distances are never negative. A sheet has two sides, so normals are turned toward the camera."""

    def __init__(self, output: Rendering) -> None:
        distance, gradient = absolute(output.distance, output.gradient)
        super().__init__(output.batch, output.field, output.depths, output.points, distance, gradient, output.blur)
        self.output = output

    @property
    def laplacian(self) -> Float[Tensor, "rays samples"]:
        """Of the field's output, which has no crease at the surface."""
        return self.output.laplacian

    @_lazy
    def closest(self) -> Float[Tensor, "rays"]:
        return self.output.closest

    @_lazy
    def slope(self) -> Float[Tensor, "rays samples"]:
        return (self.gradient * self.batch.directions[:, None]).sum(2)

    @_lazy
    def weights(self) -> Float[Tensor, "rays samples"]:
        return unsigned_weights(self.distance, self.slope, self.depths, self.blur)

    @_lazy
    def normal(self) -> Float[Tensor, "rays 3"]:
        return self.composite(self.gradient * -self.slope.sign()[..., None])


class Renderer(nn.Module):
    def __init__(
        self,
        bounds: Bounds,
        /,
        first_blur: Positive = 0.006,
        last_blur: Positive = 0.3,
        learn_blur: bool = False,
        numerical_gradient: bool = False,
    ) -> None:
        """Blur is the inverse of NeuS's sharpness.

        Args:
            first_blur: At the start, as a fraction of the object's half-size.
            last_blur: At the end, in pixel footprints. In between, it shrinks geometrically.
            learn_blur: Learn it from `first_blur` on, in place of that schedule.
            numerical_gradient: Take gradients by differences across the field's finest active cell.
        """
        super().__init__()
        self.footprint, self.numerical_gradient = bounds.footprint, numerical_gradient
        self.first_blur, self.last_blur = first_blur, min(last_blur * bounds.footprint, first_blur)
        self.log_blur = nn.Parameter(torch.tensor(math.log(first_blur) / LOG_RATE)) if learn_blur else None

    def blur(self, clock: Clock) -> Float[Tensor, ""]:
        if self.log_blur is not None:
            return (self.log_blur * LOG_RATE).exp().clamp(min=0.01 * self.footprint)
        ratio = self.last_blur / self.first_blur
        return clock.scheduled("blur", lambda progress: self.first_blur * ratio**progress)

    def forward(self, field: Field, sampler: Sampler, batch: Batch, clock: Clock) -> Rendering:
        blur = self.blur(clock)
        if batch.patches:
            centre = sampler(field, batch.origins[4::9], batch.directions[4::9], blur, clock)
            depths = plane_depths(batch, centre, self.footprint)
        else:
            depths = sampler(field, batch.origins, batch.directions, blur, clock).contiguous()
        # Coordinates first in memory: that is what the kernels take, and it keeps torch's loops contiguous.
        origins, directions = (each.T.contiguous()[..., None] for each in (batch.origins, batch.directions))
        points = torch.addcmul(origins, directions, depths)
        distance, gradient = field(points.flatten(1).T)
        distance = distance.view_as(depths)
        gradient = patch_gradient(batch, depths, distance) if batch.patches else gradient.unflatten(0, depths.shape)
        rendering = Rendering(batch, field, depths, points.movedim(0, -1), distance, gradient, blur)
        if self.numerical_gradient:
            rendering.gradient = rendering.differences[0]
        return UnsignedRendering(rendering) if field.unsigned else rendering
