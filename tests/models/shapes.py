from functools import partial

import torch

from recon.data.bounds import Bounds
from recon.data.hull import visual_hull
from recon.data.pixels import Pixels
from recon.data.readers import read_capture
from recon.losses import Step
from recon.models.clock import Clock
from recon.models.fields import Field
from recon.models.renderer import Renderer
from recon.models.samplers.narrow_band import NarrowBand

CPU = torch.device("cpu")
BOUNDS = Bounds((0.0, 0.0, 0.0), 1.0, (1.0, 1.0, 1.0), 0.036)


class Ball(Field):
    """A rippled ball whose every property is a parameter."""

    def __init__(self, radius=0.8, centre=(0.0, 0.0, 0.0), slope=1.0, ripple=0.0):
        super().__init__(BOUNDS)
        self.radius, self.centre, self.slope, self.ripple = (
            torch.nn.Parameter(torch.tensor(each)) for each in (radius, centre, slope, ripple)
        )

    def forward(self, points):
        offset = points - self.centre
        length = offset.norm(dim=1).clamp(min=1e-9)
        distance = length - self.radius + self.ripple * (20 * points).sin().sum(1)
        gradient = offset / length[:, None] + 20 * self.ripple * (20 * points).cos()
        return self.slope * distance, self.slope * gradient


def observer(folder, cues=("normal",), patches=False, count=2048, sampler=NarrowBand, blur=0.01):
    """A function from a field to a `Step`, in a unit frame that is the capture's world."""
    views = read_capture(folder).views
    pixels = Pixels(views, visual_hull(views, BOUNDS), cues, 4, CPU)

    def observe(field, components=None):
        clock, placer, renderer = Clock(0, 1, CPU), sampler(BOUNDS), Renderer(BOUNDS, first_blur=blur)
        placer.refresh(field, clock)
        batch = pixels.draw(clock.uniform("rays", count), patches)
        render = partial(renderer, field, placer, clock=clock)
        return Step(batch, render(batch), field, components or {}, clock, pixels, render, {})

    observe.pixels = pixels
    return observe
