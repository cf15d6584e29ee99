"""Depth maps from normal maps, for captures that bring none."""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.capture import Capture, View


def with_depth(capture: Capture) -> Capture:
    """Nothing is integrated until the cue is read."""
    if "depth" in capture.cues or "depth" in capture.incomplete or "normal" not in capture.cues:
        return capture
    views = (replace(view, cues={**view.cues, "depth": partial(_integrated, view)}) for view in capture.views)
    return replace(capture, views=tuple(views))


def _integrated(view: View) -> Float[ndarray, "pixels 2"]:
    from recon.prepare.integration import integrate

    depth, region = integrate(view.cues["normal"]() @ view.camera.rotation.T, view.mask, view.camera.intrinsics)
    return np.c_[depth, region].astype(np.float32)
