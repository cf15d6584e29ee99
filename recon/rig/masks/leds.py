"""The object in one view's LED images: whatever does not answer the lights as the flat surfaces around it do.

A plane, such as a turntable or a backdrop, answers each light with a smooth function of the pixel, times an albedo
that all the lights share. A cast shadow can only lower that.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from recon.data.silhouettes import main_parts

Frames = Float[ndarray, "lights height width"]
Map = Float[ndarray, "height width"]
Mask = Bool[ndarray, "height width"]

# Regions are found at no more pixels than this, and outlines at full size.
WORKING_PIXELS = 400_000
MOST_SURFACES, TRIALS, STRIDE = 6, 24, 4
# How far a surface may stray from its fit, as a share of the spread between its lights.
SLACK = 0.15
# A shadow lies this many tolerances below a fit. An unlit surface varies by this many deviations of the noise.
SHADOW, UNLIT = 1.5, 1.5
# A surface is dark if it answers the lights with this share of what the object's bright parts do.
DARK = 0.3
# A plane's answer varies from pixel to pixel by less than this share of how it varies from light to light.
FLAT = 0.4
# Past this misfit a pixel is surely the object's.
CERTAIN = 30
# The share of a hole's outline that may lack an edge.
FADING = 0.15
# The contrast of a half-covered pixel, as a share of the highest nearby, in sharp and in blurred images.
COVERED = 0.25, 0.5


def segment(frames: Frames) -> tuple[Mask, float]:
    """The mask, and the share of it that nearly fits a surface. Frames are linear and grey, and may hold room light."""
    zoom = min(np.sqrt(WORKING_PIXELS / frames[0].size), 1)
    size = [round(side * zoom) for side in frames.shape[:0:-1]]
    small = (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames)
    smooth = np.array([cv2.GaussianBlur(frame, (3, 3), 0) for frame in small])
    smooth = smooth / max(float(smooth.max()), 1e-20)
    level = smooth.mean(0)
    noise = _noise(smooth, level)
    misfit, clear = _background(smooth, noise)
    region = _diffuse(misfit, clear, smooth, 0.5 * noise + 0.02 * np.abs(level))
    # Where two surfaces meet, pixels fit neither. Unlike a thin part, such a seam is no ridge.
    ridge = ndimage.white_tophat(level, 7) > noise + 0.2 * np.abs(level)
    region &= ndimage.binary_dilation(_opened(region, 5) | ridge)
    region = main_parts(region, smooth.std(0))
    doubt = float((region & (misfit < 2)).sum() / max(region.sum(), 1))
    return _outline(frames, cv2.resize(region.astype(np.float32), frames.shape[:0:-1]) > 0.5, round(2 / zoom)), doubt


def _noise(frames: Frames, level: Map) -> Map:
    """Each pixel's deviation, with white at 1: the roughness usual at its brightness, less what all lights share."""
    rough = np.diff(frames[:, ::3, ::3], 2).std(0, ddof=1).ravel() / np.sqrt(6)
    levels = level[::3, ::3][:, 1:-1].ravel()
    usual = np.array([np.median([levels[i], rough[i]], axis=1) for i in np.array_split(np.argsort(levels), 16)])
    # Relief is rough too, and can be far rougher than the shot noise of a poor sensor.
    most = np.sqrt(4 * usual[:, 1].min() ** 2 + 1e-4 * np.abs(level))
    return (np.minimum(np.interp(level, *usual.T), most) + 1e-4).astype(np.float32)


def _background(frames: Frames, noise: Map) -> tuple[Map, Mask]:
    """Each pixel's misfit to the surfaces, which is under 1 on one, and where they surely are."""
    found = list(_surfaces(frames, noise))
    misfit, clear = np.full(noise.shape, np.inf), np.zeros(noise.shape, bool)
    for each, sure, _ in found:
        misfit, clear = np.minimum(misfit, each), clear | sure
    for each, sure, extent in found:
        # A turntable hides the backdrop, so black before it is the object's.
        if (extent & clear & ~sure).sum() < 0.02 * sure.sum():
            misfit[extent] = each[extent]
    return misfit, clear


def _surfaces(frames: Frames, noise: Map) -> Iterator[tuple[Map, Mask, Mask]]:
    """Peeled from the frame's border inward: each one's misfit, its sure pixels and their convex hull."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in noise.shape), indexing="ij")
    terms, sparsely = np.array([x**0, x, y, x * x, x * y, y * y]), np.s_[..., ::STRIDE, ::STRIDE]
    few_frames, few_terms = frames[sparsely].copy(), terms[sparsely].copy()
    response, random = few_frames.std(0), np.random.default_rng(0)
    left, tried, has_floor = np.ones(response.shape, bool), np.zeros(response.shape, bool), False
    for _ in range(MOST_SURFACES):
        inner = ndimage.binary_erosion(left, border_value=1)
        rim = inner & ~ndimage.binary_erosion(inner, iterations=3) & ~tried
        rim[3:-3, 3:-3] &= response[3:-3, 3:-3] < DARK * np.quantile(response[left], 0.9)
        if rim.sum() < TRIALS:
            return
        region, model, limits = _grow(few_frames, noise[sparsely], few_terms, left, rim, random)
        before, tried = tried, tried | region
        if region.sum() < TRIALS:
            continue
        # Lesser pieces are likelier parts of the object that face the same way.
        outer = ndimage.binary_propagation(region & False, mask=region, border_value=1)
        region = outer if outer.sum() >= TRIALS else main_parts(region, least=0.3)
        rest = main_parts(ndimage.binary_opening(left & ~region), response)
        corners = cv2.convexHull(np.argwhere(region)[:, ::-1].astype(np.int32))
        extent = cv2.fillConvexPoly(np.zeros(left.shape, np.uint8), corners, 1) > 0
        lit = (lit := model @ _at(few_terms, region)) / (lit.mean(0) + 1e-20)
        may_support = not has_floor and lit.std(1).mean() < FLAT * lit.std(0).mean()
        if not _is_background(region, extent, rest, response, may_support):
            continue
        has_floor |= np.nonzero(region)[0].mean() > 0.55 * len(region) and _width(region) > _width(rest)
        left, tried = rest, before
        # It may go on unseen behind the object, but only an unlit backdrop goes far.
        extent |= np.median((response / noise[sparsely])[region]) < UNLIT
        beyond = cv2.resize(ndimage.distance_transform_edt(~extent) / len(extent) * 12, noise.shape[::-1])
        misfit, sure = np.full(noise.shape, np.inf, np.float32), np.zeros(noise.shape, bool)
        # A few rows at a time stay in the cache.
        for rows in (np.s_[top : top + 12] for top in range(0, len(noise), 12)):
            values, lit = _at(frames[:, rows], reach := beyond[rows] < 1), model @ _at(terms[:, rows], reach)
            misfit[rows][reach] = _compare(values, lit, noise[rows][reach], *limits)[0]
        sure[sparsely] = region
        yield misfit + beyond, seeded(_opened(misfit < 1, 3), sure), beyond == 0
        if not left.any():
            return


def _is_background(region: Mask, extent: Mask, rest: Mask, response: Map, may_support: bool) -> bool:
    """The object may have flat faces too, and metal is evenly dim away from its highlights."""
    at_border = region.sum() > region[1:-1, 1:-1].sum()
    if not rest.any():
        return bool(at_border)
    dark = np.median(response[region]) < (dim := DARK * np.quantile(response[rest], 0.9))
    behind = (extent & rest).sum() > 0.05 * region.sum() and region.sum() > 0.1 * rest.sum()
    if at_border:
        return bool(dark or behind)
    # Within the frame, it must be a turntable: well in view, and wider than what stands on it, or else flat and lowest.
    short, long = 2 * np.sqrt(np.linalg.eigvalsh(np.cov(np.nonzero(extent))).clip(1e-9))
    is_round = extent.sum() > 0.945 * np.pi * short * long
    span, below = _width(region) / _width(rest), (rest & (response > dim))[np.nonzero(region)[0].max() :]
    supports = may_support and span > 0.5 and _width(region) > _width(region.T) and below.sum() < 0.01 * rest.sum()
    if (rest & ~extent).sum() > 0.1 * rest.sum():
        shaped = span > 1.4 or (is_round and (span > 1.1 or supports))
    else:
        shaped = span > 1.3 and short < 0.9 * long  # Not a steel ball around its highlights.
    return bool(dark and behind and shaped and region.sum() > 0.42 * extent.sum())


def _grow(
    frames: Frames, noise: Map, terms: ndarray, left: Mask, rim: Mask, random: np.random.Generator
) -> tuple[Mask, ndarray, list[float]]:
    """The surface that holds most of `rim`: its pixels, a polynomial for each light, and its albedo's limits."""
    values, deviation = _at(frames, rim), noise[rim]
    seeds = random.choice(values, TRIALS, axis=1).T[..., None]
    fits = [_compare(values, seed, deviation, 0.5, 2) for seed in seeds]
    # What the LEDs do not reach may have any brightness in room light.
    fits.append(_compare(values, np.ones_like(seeds[0]), deviation, 0, np.inf))
    # A pattern needs wider limits, and must earn them. Pixels too dim to tell the lights apart prove nothing.
    fits += [_compare(values, seed, deviation, 5 * deviation.min() / (seed.std() + 1e-20), 20) for seed in seeds]
    support = [(fit[0] < 1).sum() for fit in fits] / np.where(np.arange(len(fits)) > TRIALS, 1.4, 1)
    misfit, albedo, bare = fits[support.argmax()]
    region, searched, model, limits = rim.copy(), rim, np.zeros(0), [0.0, 0.0]
    region[rim] = misfit < 1
    for round_ in range(6):
        if (region & rim).sum() < TRIALS / 2:
            break
        albedo, bare, values = albedo[region[searched]], bare[:, region[searched]], _at(frames, region)
        # What the LEDs do not reach may be a whole room. Elsewhere, a smooth fall in brightness is theirs.
        if not (unlit := np.median(values.std(0) / noise[region]) < UNLIT):
            trend = np.linalg.lstsq(terms[:3, region].T, albedo)[0] @ terms[:3, region]
            albedo = albedo / trend.clip(0.2 * albedo.mean())
        design = (_at(terms, region) * albedo).astype(float)
        weighted = design * (bare / (noise[region] + 0.02 * values.std(0)) ** 2)[:, None]
        normal = weighted @ design.T
        normal += np.diag([0, 1, 1, 1, 1, 1]) * 1e-3 * normal[:, :1, :1] + 1e-30 * np.eye(6)
        model = np.linalg.solve(normal, weighted @ values[..., None])[..., 0].astype(np.float32)
        unshaded = rim[region] & (bare.sum(0) >= np.median(bare.sum(0)[rim[region]]))
        limits, searched = (np.quantile(albedo[unshaded], [0.08, 0.95]) * [0.85, 1.2]).tolist(), left
        if unlit:
            limits = (np.quantile(albedo, [0.01, 0.98]) * [0.6, 1.3]).tolist()
        misfit, albedo, bare = _compare(_at(frames, left), model @ _at(terms, left), noise[left], *limits)
        region[left] = misfit < 1
        # Once the fit has settled, a line is too thin to join two pieces.
        region = seeded(_opened(region, 3) if round_ > 1 else region, rim)
    return region, model, limits


def _compare(values: ndarray, lit: ndarray, noise: ndarray, low: float, high: float) -> tuple[ndarray, ...]:
    """Fit [lights, n] `values` as `lit` times an albedo within limits: the misfit, the albedo, and what is unshaded."""
    bare, spread = np.ones(values.shape, bool), SLACK * lit.std(0)
    for _ in range(3):
        weight = lit * bare
        albedo = ((weight * values).sum(0) / ((weight * lit).sum(0) + 1e-30)).clip(low, high)
        residual = (values - albedo * lit) / (tolerance := 1.5 * noise + albedo * spread)
        bare = residual > -SHADOW
    # Shadows are all alike, and no brighter than the dimmest light leaves the surface.
    floor = np.minimum(values.min(0), albedo * lit.min(0) + tolerance)
    shaded = np.minimum(0.85 + np.square((values - floor) / tolerance) / 3, 6)
    # Some light reaches all that the camera sees, so what is darker under every one is in no shadow.
    darker = np.minimum(residual.max(0), 0)
    return np.sqrt(np.where(bare, residual**2, np.minimum(residual**2, shaded)).mean(0) + 4 * darker**2), albedo, bare


def _diffuse(misfit: Map, clear: Mask, frames: Frames, faintest_edge: Map) -> Mask:
    """Let the misfits vote within the edges that most lights share. A shadow's edge is under one light only."""
    region, unknown = ~clear, ~clear & (misfit < CERTAIN)
    index, here = np.cumsum(unknown).reshape(unknown.shape) - 1, np.nonzero(unknown)
    target = (misfit[here] / 8) ** 4 + 1e-6
    diagonal, links, values = target + 3e-3 * (misfit[here] < 1), [], _at(frames, unknown)
    smooth = unknown.copy()
    for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        there = (here[0] + down).clip(0, len(clear) - 1), (here[1] + right).clip(0, clear.shape[1] - 1)
        steps = values - frames[:, there[0], there[1]]
        step = np.maximum(np.median(np.abs(steps), axis=0), 1.8 * np.abs(np.median(steps, axis=0)))
        weight = np.exp(-((step / np.minimum(faintest_edge[here], faintest_edge[there])) ** 2))
        diagonal, target = diagonal + weight, target + weight * (region & ~unknown)[there]
        smooth[here] &= weight > 0.05
        links.append((weight * unknown[there], index[here], index[there].clip(0)))
    weight, *ends = np.concatenate(links, axis=1)
    laplacian = sparse.diags_array(diagonal) - sparse.csc_array((weight, np.array(ends, int)), (len(target),) * 2)
    region[here] = spsolve(laplacian.tocsc(), target, permc_spec="MMD_AT_PLUS_A") > 0.5
    # A true hole ends at edges. One that fades into the object is a part that happens to look like background.
    labels, count = ndimage.label(~region)
    shore = ndimage.binary_dilation(region) & ~region
    false = np.bincount(labels[shore], smooth[shore] - FADING, count + 1) > 0
    false[labels[clear]] = False
    return region | false[labels]


def _outline(frames: Frames, region: Mask, reach: int) -> Mask:
    """Put the outline where a pixel is half covered, by its contrast to the nearest background."""
    grown = ndimage.binary_dilation(region)
    depth, nearest = ndimage.distance_transform_edt(grown, return_indices=True)
    band, contrast = grown & (depth <= 3 * reach + 1), np.zeros(region.shape, np.float32)
    contrast[band] = np.quantile(np.abs(frames[:, band] - frames[:, *nearest[:, band]]), 0.75, axis=0)
    if band.any():
        contrast = (contrast - np.quantile(contrast[band], 0.03)).clip(0)  # That of noise alone.
    highest, nearby = (cv2.dilate(contrast, np.ones((side, side))) for side in (2 * reach + 1, 2 * reach - 1))
    # Surfaces darken toward their outline, while blur spills contrast beyond it.
    solid = (region & (contrast > 0.2 * highest)) | (depth > 2 * reach + 1)
    fringe = band & ~solid & ndimage.binary_dilation(solid)
    spill = np.median(contrast[fringe] / (nearby[fringe] + 1e-20)) if fringe.any() else 0
    faint = contrast <= np.where(region, np.clip(2.1 * spill, *COVERED) * nearby, 0.6 * highest)
    return main_parts(~seeded(~grown | faint & (depth <= 2 * reach + 1), ~grown), least=0.002)


def _at(stack: Float[ndarray, "layers height width"], mask: Mask) -> Float[ndarray, "layers n"]:
    """Indexing would put the layers side by side in memory, where sums over them take twice as long."""
    return stack.reshape(len(stack), -1).compress(mask.ravel(), 1)


def _width(mask: Mask) -> int:
    return int(cv2.boundingRect(mask.astype(np.uint8))[2])


def _opened(mask: Mask, side: int) -> Mask:
    """Without what is thinner than `side`."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8), borderValue=0) > 0


def seeded(mask: Mask, seeds: Mask) -> Mask:
    """The pieces of `mask` that hold seeds."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return (np.bincount(labels[seeds & mask], minlength=count) > 0)[np.asarray(labels, np.int32)]
