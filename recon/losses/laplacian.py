"""Neuralangelo's curvature loss: the field's Laplacian, by differences across its finest active cell."""

from torch import Tensor

from recon.losses import Step, Term


class Laplacian(Term):
    needs = ("laplacian",)

    def forward(self, step: Step) -> Tensor:
        """Times the cell, which is the paper's decay of the weight as levels switch on."""
        return step.rendering.laplacian.abs().mean() * step.field.cell
