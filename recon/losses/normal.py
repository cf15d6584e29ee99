"""Rendered normals against normal maps."""

from typing import Literal

import torch
from torch import Tensor

from recon.losses import Picture, Step, Term, weighted_mean
from recon.options import Positive

PICTURE_DEGREES = 30


class Normal(Term):
    cues = ("normal",)
    needs = ("normal", "opacity")

    def __init__(
        self, penalty: Literal["squared", "robust"] = "robust", scale: Positive = 0.05, normalise: bool = True, power: float = 0.5, cosine: float = 0.0, cells: int = 0, prior: float = 0.1, gain: float = 10.0, linear: float = 0.0
    ) -> None:
        """
        Args:
            penalty: `robust` is squared up to `scale` and linear beyond, so that wrong normals pull less.
            scale: In radians.
            normalise: Divide by the ray's opacity, so that only the mask term moves silhouettes.
        """
        super().__init__()
        self.penalty, self.scale, self.normalise, self.power, self.cosine = penalty, scale, normalise, power, cosine
        self.cells, self.prior, self.gain, self.linear = cells, prior, gain, linear
        self.grid = torch.nn.Parameter(torch.zeros(20 * (cells + 2) ** 2, 3))
        self.mix = torch.nn.Parameter(torch.zeros(20, 3, 3))

    def forward(self, step: Step) -> Tensor:
        normal, weight = step.rendering.normal, step.batch.valid["normal"].float()
        if self.normalise:
            opacity = step.rendering.opacity
            normal, weight = normal / opacity.clamp(min=0.01)[:, None], weight * opacity.detach()
            normal = torch.nn.functional.normalize(normal, dim=1) if UNIT else normal
        if self.cosine:
            weight = weight * (step.batch.cues["normal"] * step.batch.directions).sum(1).abs() ** self.cosine
        b = step.batch
        target, extra = b.cues["normal"], 0
        if self.cells:
            q = b.origins - (b.origins * b.directions).sum(1, keepdim=True) * b.directions
            q = ((b.rotation[:, :2] * q[:, None]).sum(2) / 2.4 + 0.5).clamp(0, 1) * self.cells
            c = q.floor(); f = q - c; c = c.long(); n = self.cells + 2
            i = ((b.view * n + c[:, 0]) * n + c[:, 1])[:, None] + torch.tensor([0, 1, n, n + 1])
            fx, fy = f.unbind(1)
            w = torch.stack([(1 - fx) * (1 - fy), (1 - fx) * fy, fx * (1 - fy), fx * fy], 1)
            shift = (self.grid.index_select(0, i.flatten()).view(-1, 4, 3) * w[..., None]).sum(1) * self.gain
            if self.linear:
                shift = shift + (self.mix.index_select(0, b.view) * target[:, None]).sum(2) * self.gain * self.linear
            target = torch.nn.functional.normalize(target + shift, dim=1)
            extra = self.prior * shift.square().sum(1)
        error = (normal - target).square().sum(1)
        if self.penalty == "robust":
            error = self.scale**2 / self.power * ((error / self.scale**2 + 1) ** self.power - 1)
        return weighted_mean(error + extra, weight)

    def picture(self, step: Step) -> Picture:
        """Normal maps as they are stored, and the angle between them."""
        batch = step.batch
        target, rendered = batch.cues["normal"], torch.nn.functional.normalize(step.rendering.normal, dim=1)
        degrees = (target * rendered).sum(1).clamp(-1, 1).acos().rad2deg() * batch.valid["normal"]
        to_map = batch.rotation * batch.rotation.new_tensor([[1.0], [-1.0], [-1.0]])
        coded = [(to_map * each[:, None]).sum(2) / 2 + 0.5 for each in (target, rendered)]
        return Picture(coded[0], torch.lerp(torch.full_like(target, 0.5), coded[1], step.rendering.opacity[:, None]), degrees / PICTURE_DEGREES)


UNIT = False
