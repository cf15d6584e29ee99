"""A few samples around the surface, found by marching through a cached copy of the field."""

from typing import Annotated

from torch import Tensor

from recon.data.bounds import Bounds
from recon.models.cached_field import CachedField
from recon.models.clock import Clock
from recon.models.fields import Field
from recon.models.samplers import Sampler
from recon.options import Count, Positive, Range


class NarrowBand(Sampler):
    def __init__(
        self,
        bounds: Bounds,
        /,
        samples: Annotated[int, Range(3, 256)] = 8,
        band: Positive = 5.0,
        least_band: Positive = 1.0,
        cell: Positive = 2.0,
        refresh_every: Count = 32,
    ) -> None:
        """
        Args:
            band: Half the band's thickness, in units of the renderer's blur.
            least_band: Its lower limit, in pixel footprints. Patches need more, for their outer rays.
            cell: The cache's cell, in pixel footprints.
            refresh_every: Steps between refreshes of the cache. Early on, while the surface moves, it is fewer.
        """
        super().__init__(bounds)
        self.samples, self.band = samples, band
        self.cache = CachedField(bounds, cell, refresh_every)
        # The band must also outreach the cache's own error.
        self.least_band = max(least_band * bounds.footprint, self.cache.spacing / 2)

    def place(
        self, field: Field, origins: Tensor, directions: Tensor, length: Tensor, blur: Tensor, clock: Clock
    ) -> Tensor:
        jitter, band = clock.uniform("sampler", len(length)), (self.band * blur).clamp(min=self.least_band)
        return field.backend.trace(self.cache.lattice, origins, directions, length, band, jitter, self.samples)

    def refresh(self, field: Field, clock: Clock) -> None:
        self.cache.refresh(field, clock)
