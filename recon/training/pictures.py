"""Target, prediction and error pictures of a trained system."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch

from recon.data.images import write_image
from recon.system import System

VIEWS, LONGEST_SIDE, BORDER, RAYS_AT_ONCE = 3, 400, 8, 1 << 14


@torch.no_grad()
def write_pictures(system: System, folder: Path) -> None:
    """One file for each term that has a picture: a row for each of a few views, with its three panels side by side."""
    system.settle()
    pixels, rows = system.pixels, defaultdict(list)
    count = min(VIEWS, len(pixels.shapes))
    for view in (i * len(pixels.shapes) // count for i in range(count)):
        crop = _crop(system, view)
        panels = defaultdict(list)
        for chunk in crop.flatten().split(RAYS_AT_ONCE):
            step = system.observe(pixels.batch(chunk))
            for name, term in zip(system.names, system.terms, strict=True):
                if picture := term.picture(step):
                    panels[name].append(torch.cat([picture.target, picture.prediction, picture.error[:, None]], 1))
        for name, parts in panels.items():
            values = (torch.cat(parts).nan_to_num().clamp(0, 1) * 255).byte().view(*crop.shape, 7).cpu().numpy()
            heat = cv2.applyColorMap(values[..., 6], cv2.COLORMAP_INFERNO)[..., ::-1]
            rows[name].append([values[..., :3], values[..., 3:6], heat])
    for name, views in rows.items():
        width = max(row[0].shape[1] for row in views)
        padded = [[np.pad(each, ((0, 0), (0, width - each.shape[1]), (0, 0)), "edge") for each in row] for row in views]
        write_image(folder / f"{name}.term.png", np.vstack([np.hstack(row) for row in padded]))


def _crop(system: System, view: int) -> torch.Tensor:
    """Pixel numbers around a view's mask, thinned to the picture's size."""
    pixels = system.pixels
    numbers = torch.arange(int(pixels.starts[view]), int(pixels.starts[view + 1]), device=pixels.starts.device)
    numbers = numbers.view(pixels.shapes[view])
    near = pixels.edge[numbers] < BORDER
    rows, columns = near.any(1).nonzero()[:, 0], near.any(0).nonzero()[:, 0]
    crop = numbers[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    stride = -(-max(crop.shape) // LONGEST_SIDE)
    return crop[::stride, ::stride]
