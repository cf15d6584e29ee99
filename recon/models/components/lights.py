"""The capture's lights in the unit frame, with learned corrections to their calibration."""

import logging
import math

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.components import Component
from recon.models.lighting import Arriving, illuminate, pack
from recon.options import Positive

log = logging.getLogger(__name__)

# The mean cosine of incidence over a rounded object's image.
MEAN_COSINE = 2 / 3
PLAUSIBLE_ALBEDO, GREY = (0.04, 1.2), 0.5
SHIFT_RATE = 2.0


class LightRig(Component):
    packed: Tensor
    intensity: Tensor
    lamp: Tensor
    frames: Tensor

    def __init__(
        self,
        bounds: Bounds,
        pixels: Pixels,
        /,
        learn_intensity: bool = True,
        learn_position: bool = False,
        mean_albedo: Positive | None = None,
    ) -> None:
        """
        Args:
            learn_intensity: Each lamp's, relative to the others.
            learn_position: Each lamp's, relative to the others.
            mean_albedo: The object's. Only interreflection needs it, and only if intensities are relative.
        """
        super().__init__(bounds, pixels)
        views = [view.lights().in_unit_frame(bounds) for view in pixels.views if view.lights]
        # Views with fewer lights repeat theirs, and have no observations there.
        slots = [np.arange(pixels.cues["olat"].shape[1]) % len(each.mu) for each in views]
        pairs = list(zip(views, slots, strict=True))
        lamps, lamp = np.unique([each.identity[slot] for each, slot in pairs], return_inverse=True)
        packed = torch.stack([pack(each)[:, slot] for each, slot in pairs], 1)
        intensity = torch.from_numpy(np.array([each.intensity[slot] for each, slot in pairs]) / pixels.exposure)
        frames = [camera.rotation if views[0].on_camera else np.eye(3) for camera in pixels.cameras]

        # The cue's mean is about 1 in the first view.
        lit = illuminate(packed[:, :1], torch.zeros(1, 3)).strength[0] * intensity[0].mean(1)
        apparent = math.pi / MEAN_COSINE / float(lit.mean())
        if mean_albedo is None and not PLAUSIBLE_ALBEDO[0] < apparent < PLAUSIBLE_ALBEDO[1]:
            log.info("Light intensities are relative, so the object's mean albedo is taken as %g", mean_albedo := GREY)
        intensity *= apparent / (mean_albedo or apparent)

        self.register_buffer("packed", packed, persistent=False)
        self.register_buffer("intensity", intensity.float(), persistent=False)
        self.register_buffer("lamp", torch.from_numpy(lamp), persistent=False)
        self.register_buffer("frames", torch.tensor(np.array(frames)).float(), persistent=False)
        self.log_gain = nn.Parameter(torch.zeros(len(lamps)), requires_grad=learn_intensity)
        self.shift = nn.Parameter(torch.zeros(len(lamps), 3), requires_grad=learn_position)

    def forward(
        self, view: Int[Tensor, "n"], points: Float[Tensor, "n 3"]
    ) -> tuple[Arriving, Float[Tensor, "n lights 3"]]:
        """What arrives from each light, gain included, and the lights' calibrated intensities."""
        lamps = self.lamp.flatten()
        gains = (self.log_gain - self.log_gain.mean()).exp().index_select(0, lamps).view_as(self.lamp)
        shift = ((self.shift - self.shift.mean(0)) * SHIFT_RATE).index_select(0, lamps).view(*self.lamp.shape, 3)
        shift = (shift @ self.frames).permute(2, 0, 1) * self.packed[3]
        arriving = illuminate(torch.cat([self.packed[:3] + shift, self.packed[3:]]).index_select(1, view), points)
        strength = arriving.strength * gains.index_select(0, view)
        return arriving._replace(strength=strength), self.intensity.index_select(0, view)
