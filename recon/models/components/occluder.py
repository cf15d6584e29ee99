"""The current surface, for casting shadows and bouncing light."""

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.cached_field import CachedField
from recon.models.clock import Clock
from recon.models.components import Component
from recon.models.fields import Field
from recon.options import Count, Positive


class Occluder(Component):
    def __init__(self, bounds: Bounds, pixels: Pixels, /, cell: Positive = 2.0, refresh_every: Count = 64) -> None:
        """
        Args:
            cell: In pixel footprints.
        """
        super().__init__(bounds, pixels)
        self.cache = CachedField(bounds, cell, refresh_every)

    def refresh(self, field: Field, clock: Clock) -> None:
        self.cache.refresh(field, clock)
