"""Learned parts that terms share by name. `components.NAME.type` gives the import path of a `Component`."""

from collections.abc import Sequence

from torch import nn

from recon.data.bounds import Bounds
from recon.data.capture import View


class Component(nn.Module):
    """It is built once if any active term names it, and is trained and checkpointed with the field."""

    def __init__(self, bounds: Bounds, views: Sequence[View], /) -> None:
        super().__init__()
