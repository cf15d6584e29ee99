"""Parts that terms share by name, one module each. `components.NAME.type` may give a `Component`'s import path."""

from torch import nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.clock import Clock
from recon.models.fields import Field


class Component(nn.Module):
    """It is built once if any active term names it, and is trained and checkpointed with the field."""

    def __init__(self, bounds: Bounds, pixels: Pixels, /) -> None:
        super().__init__()

    def refresh(self, field: Field, clock: Clock) -> None:
        """Called before every step, outside any CUDA graph. Change buffers in place only."""
