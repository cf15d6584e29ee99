"""NeuS's colour: one network on surface features, position, normal and viewing direction, with no model of light."""

import torch

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.fields import Field
from recon.models.shading import Hits, Network, Radiance, Shader, monomials
from recon.options import Count, Positive

GREY = 0.3


class RadianceNetwork(Shader):
    def __init__(
        self, bounds: Bounds, pixels: Pixels | None, /, finest_cell: Positive = 1.5, width: Count = 64
    ) -> None:
        """
        Args:
            finest_cell: In pixel footprints.
        """
        super().__init__(bounds, pixels, finest_cell)
        self.network = Network(self.texture.size + 18, width, width, 3)

    def shade(self, field: Field, hits: Hits) -> Radiance:
        inputs = [self.texture(field.backend, hits.points), hits.points.T, hits.normal, monomials(hits.directions)]
        colour = GREY * self.network(torch.cat(inputs)).clamp(-12, 5).exp()
        return Radiance(colour, torch.zeros_like(colour))
