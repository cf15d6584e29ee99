"""Scoring a trained system's colours on views that it never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from recon.data.capture import View
from recon.data.hull import Hull
from recon.data.layout.maps import GAMMA
from recon.data.pixels import Pixels
from recon.data.silhouettes import edge_distance
from recon.system import System

RAYS_AT_ONCE, MOST_RAYS = 1 << 13, 1 << 17


@torch.no_grad()
def psnr(system: System, hull: Hull, views: Sequence[View]) -> float:
    """The mean over the views, in dB, of gamma-coded RGB inside the masks. Nothing is fitted to them."""
    system.eval()
    scores = []
    for view in views:
        alone = replace(hull, edges=[edge_distance(view.mask)], distrusted=[np.zeros_like(view.mask)])
        pixels = Pixels([view], alone, ["image"], 1, system.clock.device)
        inside, errors = pixels.rows.nonzero()[:, 0], []
        for chunk in inside[:: -(-len(inside) // MOST_RAYS)].split(RAYS_AT_ONCE):
            step = system.observe(pixels.batch(chunk))
            colours = (step.output("appearance").total * step.output("exposure")).T, step.batch.cues["image"]
            predicted, target = (each.clamp(0, 1) ** (1 / GAMMA) for each in colours)
            errors.append((predicted - target)[step.batch.valid["image"]])
        scores.append(-10 * float(torch.cat(errors).square().mean().clamp(min=1e-10).log10()))
    system.train()
    return float(np.mean(scores))
