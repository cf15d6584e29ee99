"""MVAS's tangent-space consistency: a point's normal must fit the angle in every view that sees it."""

import torch
from torch import Tensor

from recon.losses import Step, Term, weighted_mean
from recon.models import transport
from recon.models.polarimetry import Reflection, grey_stokes, misalignment, projected
from recon.options import Count


class Tangent(Term):
    cues = ("polar",)
    components = ("occluder",)
    needs = ("surface", "unit_normal", "opacity")

    def __init__(
        self, perspective: bool = True, reflection: Reflection = "either", points: Count = 1024, views: Count = 32
    ) -> None:
        """
        Args:
            perspective: As in `azimuth`.
            reflection: As in `azimuth`.
            points: How many of the rays' surface points to use.
            views: With more views than this, each step takes so many of them, evenly spaced.
        """
        super().__init__()
        self.perspective, self.reflection, self.points, self.views = perspective, reflection, points, views

    def forward(self, step: Step) -> Tensor:
        pixels, rendering, total = step.pixels, step.rendering, len(step.pixels.views)
        every, count = max(len(rendering.depths) // self.points, 1), min(total, self.views)
        points, normal = rendering.surface.detach()[::every], rendering.unit_normal[:, ::every]
        first = (step.clock.uniform("tangent") * total).long()
        views = (first + torch.arange(count, device=points.device) * total // count) % total

        _, down, forward, centre = pixels.frames.index_select(0, views)[:, 3:].permute(1, 2, 0)[..., None]
        rows = pixels.rows_at(views, points.expand(count, -1, -1))
        _, linear, usable = grey_stokes(pixels.cues["polar"][rows].float().nan_to_num())
        directions, seen = transport.sight(step.components["occluder"].cache, points, normal.detach(), centre, usable)
        azimuth, tilt = projected(normal[:, None], directions if self.perspective else forward, -down)
        angle = linear * (linear * linear).sum(0).clamp(min=1e-20).rsqrt()
        # A quarter of it is the paper's (n . t)², or the product of two such where either reflection may hold.
        error = (misalignment(azimuth, tilt, angle, self.reflection) * seen).sum(0) / (4 * seen.sum(0).clamp(min=1))
        return weighted_mean(error, step.unmixed[::every] * seen.any(0))
