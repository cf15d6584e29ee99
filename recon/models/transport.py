"""Shadows, visibility and interreflection from the current surface. None has a gradient."""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from recon.data.pixels import Pixels
from recon.models.cached_field import CachedField
from recon.models.lighting import Arriving

# Secondary rays start this many cells above the surface, clear of the cache's error.
LIFT = 0.6
GOLDEN = (math.sqrt(5) - 1) / 2


@torch.no_grad()
def shadowed(
    surface: CachedField,
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "n 3"],
    arriving: Arriving,
    pairs: Int[Tensor, "m"],
) -> Bool[Tensor, "n lights"]:
    """Whether the surface blocks each light. Only `pairs`, which index the flattened result, are tested."""
    origins = (points + LIFT * surface.spacing * normals).T.index_select(1, pairs // arriving.distance.shape[1])
    directions = arriving.direction.flatten(1).index_select(1, pairs)
    blocked = surface.first_hit(origins.T, directions.T, arriving.distance.flatten()[pairs])[0]
    return blocked.new_zeros(arriving.distance.numel()).scatter_(0, pairs, blocked).view_as(arriving.distance)


@torch.no_grad()
def sight(
    surface: CachedField,
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "3 n"],
    cameras: Float[Tensor, "3 views 1"],
    wanted: Bool[Tensor, "views n"],
) -> tuple[Float[Tensor, "3 views n"], Bool[Tensor, "views n"]]:
    """Unit rays from cameras to points, and which of those that are `wanted` arrive."""
    offsets = points.T[:, None] - cameras
    way = (offsets * offsets).sum(0).sqrt()
    directions = offsets / way
    facing = wanted & ((directions * normals[:, None]).sum(0) < 0)
    origins = (points.T + LIFT * surface.spacing * normals)[:, None].expand_as(directions)
    hidden = surface.first_hit(origins.flatten(1).T, -directions.flatten(1).T, (way * facing).flatten())[0]
    return directions, facing & ~hidden.view_as(facing)


@torch.no_grad()
def reflected(
    surface: CachedField, points: Float[Tensor, "n 3"], normals: Float[Tensor, "3 n"], mirror: Float[Tensor, "3 n"]
) -> tuple[Bool[Tensor, "n"], Float[Tensor, "n 3"]]:
    """Whether each mirror direction meets the surface again, and where."""
    origins = points.T + LIFT * surface.spacing * normals
    hit, depth = surface.first_hit(origins.T, mirror.T, torch.full_like(mirror[0], torch.inf))
    return hit, torch.addcmul(origins, mirror, depth).T


@torch.no_grad()
def bounced(
    surface: CachedField,
    pixels: Pixels,
    view: Int[Tensor, "n"],
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "n 3"],
    albedo: Float[Tensor, "n 3"],
    jitter: Float[Tensor, "n 2"],
    count: int,
) -> Float[Tensor, "n lights 3"]:
    """The cosine-weighted mean radiance that reaches each point from the rest of the surface.

    The photographs already hold that radiance, with its texture, shadows and further bounces, so it is read from them
    where the view sees its source. Hidden parts are taken to be lit indirectly, like the point itself.
    """
    seen, hidden = _photographed(surface, pixels, view, points, normals, _hemisphere(normals, jitter, count))
    return seen / (count * (1 - hidden * albedo.clamp(max=0.9)))[:, None]


@torch.no_grad()
def mirrored(
    surface: CachedField,
    pixels: Pixels,
    view: Int[Tensor, "n"],
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "n 3"],
    rays: Float[Tensor, "n 3"],
) -> Float[Tensor, "n lights 3"]:
    """The radiance that a mirror at each point would show of the rest of the surface."""
    mirror = rays - 2 * (rays * normals).sum(1, keepdim=True) * normals
    return _photographed(surface, pixels, view, points, normals, mirror.T[..., None])[0]


def _photographed(
    surface: CachedField,
    pixels: Pixels,
    view: Int[Tensor, "n"],
    points: Float[Tensor, "n 3"],
    normals: Float[Tensor, "n 3"],
    directions: Float[Tensor, "3 n count"],
) -> tuple[Float[Tensor, "n lights 3"], Float[Tensor, "n 1"]]:
    """The summed radiance of the surface in those directions, and the share of them that end hidden from the view."""
    origins = (points + LIFT * surface.spacing * normals).T[..., None].expand_as(directions).flatten(1)
    count, directions = directions.shape[2], directions.flatten(1)
    hit, depth = surface.first_hit(origins.T, directions.T, torch.full_like(origins[0], torch.inf))
    sources = torch.addcmul(origins, directions, depth)

    to_camera = (pixels.frames[view, 6].T[..., None] - sources.view(3, -1, count)).flatten(1)
    way = (to_camera * to_camera).sum(0).sqrt()
    hidden = surface.first_hit((sources - directions * surface.spacing).T, (to_camera / way).T, way * hit)[0]
    rows = pixels.rows_at(view, sources.view(3, -1, count).permute(1, 2, 0)) * (hit & ~hidden).view(-1, count)
    seen = pixels.cues["olat"].index_select(0, rows.flatten()).nan_to_num_().unflatten(0, rows.shape).sum(1).float()
    return seen, hidden.view(-1, count).float().mean(1, keepdim=True)


def _hemisphere(normals: Float[Tensor, "n 3"], jitter: Float[Tensor, "n 2"], count: int) -> Float[Tensor, "3 n count"]:
    """Cosine-weighted directions on a randomly shifted Fibonacci spiral."""
    steps = torch.arange(count, device=normals.device)
    share, angle = (steps + jitter[:, :1]) / count, 2 * math.pi * (steps * GOLDEN + jitter[:, 1:])
    first, second = (each[..., None] for each in tangents(normals))
    across = share.sqrt()
    return first * (across * angle.cos()) + second * (across * angle.sin()) + normals.T[..., None] * (1 - share).sqrt()


def tangents(normals: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "3 n"], Float[Tensor, "3 n"]]:
    """An orthonormal pair for each unit normal, with no branch (Duff et al. 2017)."""
    x, y, z = normals.T
    sign = torch.copysign(torch.ones_like(z), z)
    a = -1 / (sign + z)
    return torch.stack([1 + sign * x * x * a, sign * x * y * a, -sign * x]), torch.stack(
        [x * y * a, sign + y * y * a, -y]
    )
