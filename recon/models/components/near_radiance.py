"""VMINer's near light, as a `flashlight`: a network with a code for each lamp takes the place of the BRDF."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.kernels.levels import FEATURES
from recon.models.components.flashlight import Flashlight
from recon.models.components.lights import GREY
from recon.models.renderer import Rendering
from recon.models.shading import TEXTURE_LEVELS, Hits, Network
from recon.options import Count


class NearRadiance(Flashlight):
    """It shares the surface features of `appearance`."""

    components = ("appearance", "occluder")
    lamp: Tensor

    def __init__(self, bounds: Bounds, pixels: Pixels, /, width: Count = 64, code: Count = 16) -> None:
        super().__init__(bounds, pixels)
        self.register_buffer("lamp", torch.from_numpy(self.lamps), persistent=False)
        self.codes = nn.Parameter(torch.zeros(code, int(self.lamps.max()) + 1))
        self.network = Network(FEATURES * TEXTURE_LEVELS + code + 5, width, width, 3)

    def reflect(self, rendering: Rendering, components: Mapping[str, Any], hits: Hits, to_light: Tensor) -> Tensor:
        half = nn.functional.normalize(to_light - hits.directions, dim=0)
        n_l, n_v, n_h = ((hits.normal * each).sum(0).clamp(0, 1) for each in (to_light, -hits.directions, half))
        features = components["appearance"].texture(rendering.field.backend, hits.points)
        # Powers of the last cosine, so that a small network can draw highlights.
        angles = torch.stack([n_l, n_v, n_h, n_h**10, n_h**100])
        inputs = torch.cat([features, self.codes.index_select(1, self.lamp[rendering.batch.view]), angles])
        return GREY / math.pi * self.network(inputs).clamp(-12, 5).exp() * n_l
