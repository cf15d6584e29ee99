"""PISR's smoothing in the image: the normals on a cross of pixels should follow the one at its centre."""

import torch
from torch import Tensor

from recon.losses import Step, Term, weighted_mean
from recon.options import Count


class Smoothing(Term):
    needs = ("unit_normal", "opacity")

    def __init__(self, reach: Count = 10, crosses: Count = 128) -> None:
        """
        Args:
            reach: The longest arm, in pixels. Each cross has a random share of it.
            crosses: How many of the rays to put one around.
        """
        super().__init__()
        self.reach, self.crosses = reach, crosses

    def forward(self, step: Step) -> Tensor:
        batch, pixels = step.batch, step.pixels
        every = max(len(batch.view) // self.crosses, 1)
        view, row, column = pixels.locate(batch.pixel[::every].contiguous())
        centre = step.rendering.unit_normal.detach()[:, ::every]
        start, width, height = pixels.starts[view], pixels.widths[view], pixels.heights[view]
        arm = (step.clock.uniform("smoothing", len(view)) * self.reach).long() + 1
        rows = torch.stack([row - arm, row + arm, row, row]).clamp(min=0).minimum(height - 1)
        columns = torch.stack([column, column, column - arm, column + arm]).clamp(min=0).minimum(width - 1)
        arms = step.render(pixels.batch((start + rows * width + columns).flatten()))
        cosine = (arms.unit_normal.unflatten(1, (4, -1)) * centre[:, None]).sum(0)
        weight = arms.opacity.view(4, -1) * step.rendering.opacity[::every]
        return weighted_mean((1 - cosine).flatten(), weight.detach().flatten())
