"""Masks as distance fields: how far a point lies outside each view's cone."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from torch import Tensor

from recon.data.camera import Camera


def main_parts(mask: Bool[ndarray, "h w"], weight: ndarray | float = 1, least: float = 0.1) -> Bool[ndarray, "h w"]:
    """Without pieces that weigh less than a share of the heaviest."""
    labels = np.asarray(cv2.connectedComponents(mask.view(np.uint8))[1], np.int32)
    weights = np.bincount(labels.ravel(), (mask * weight).ravel())
    return (weights > least * weights.max())[labels]


def edge_distance(mask: Bool[ndarray, "height width"]) -> Float[ndarray, "height width"]:
    """Pixels to the mask's outline, negative inside. The frame's edge is no outline."""
    inside, outside = (
        np.minimum(cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5), sum(mask.shape))
        for side in (mask, ~mask)
    )
    return outside - inside + (mask - np.float32(0.5))


def project(camera: Camera, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "2 n"], Float[Tensor, "n"]]:
    """Pixel columns and rows, and depths."""
    projection = torch.from_numpy(camera.projection).float()
    image = torch.addmm(projection[:, 3:], projection[:, :3], points.T)
    return image[:2] / image[2].clamp(min=1e-6), image[2]


def cone_distances(
    cameras: Sequence[Camera], edges: Sequence[ndarray], points: Float[Tensor, "n 3"]
) -> Iterator[Float[Tensor, "n"]]:
    """For each view, in the cameras' units. Where the object leaves the frame, so does its cone."""
    for camera, edge in zip(cameras, edges, strict=True):
        pixels, depth = project(camera, points)
        last = torch.tensor([[edge.shape[1] - 1.0], [edge.shape[0] - 1.0]])
        framed = torch.minimum(pixels.clamp(min=0), last)
        where = (framed * (2 / last) - 1).T[None, None]
        distance = torch.nn.functional.grid_sample(torch.from_numpy(edge)[None, None], where, align_corners=True)[
            0, 0, 0
        ]
        beyond = pixels.sub_(framed).abs_().sum(0).mul_(distance > 0)
        yield distance.add_(beyond).mul_(depth.abs() / camera.focal).sub_(depth.clamp(max=0) * 1e3)


def largest(distances: Iterator[Float[Tensor, "n"]], count: int) -> list[Float[Tensor, "n"]]:
    """Each point's `count` largest values, descending. Item k is the visual hull if k views may be wrong."""
    top: list[Tensor] = []
    for value in distances:
        for rank, held in enumerate(top):
            top[rank], value = torch.maximum(held, value), torch.minimum(held, value)
        top = [*top, value][:count]
    return top
