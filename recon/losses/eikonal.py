"""Keeps the field a distance: its gradient has length one."""

import torch
from torch import Tensor

from recon.losses import Step, Term
from recon.options import Natural


class Eikonal(Term):
    needs = ("gradient",)

    def __init__(self, free_points: Natural = 512) -> None:
        """
        Args:
            free_points: Extra points anywhere in the bounds, where a narrow band never samples.
        """
        super().__init__()
        self.free_points = free_points

    def forward(self, step: Step) -> Tensor:
        errors = [_error(step.rendering.gradient).flatten()]
        if self.free_points:
            points = step.clock.uniform("eikonal", self.free_points, 3) * 2 - 1
            errors.append(_error(step.field(points)[1]))
        return torch.cat(errors).mean()


def _error(gradient: Tensor) -> Tensor:
    x, y, z = gradient.unbind(-1)
    return ((x * x + y * y + z * z + 1e-12).sqrt() - 1).square()
