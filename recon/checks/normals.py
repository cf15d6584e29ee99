"""Normal maps in other axes than they are read in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations, product

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.cones import REACH, Sight, locate
from recon.checks.findings import Finding, Kind, declare
from recon.checks.samples import POOR, Bulge, Rows, Sample, choose, may_look_into_a_dish, on_views
from recon.data.capture import View

# No estimator turns this share of normals away from the camera.
FACING_AWAY = 0.3
# Comparing views: how many, on how many rays and depths, how near they must be, and what ratio is a difference.
COMPARED, RAYS, DEPTHS, LEAST_COSINE, BETTER = 4, 96, 160, 0.25, 0.7

FLIP = np.diag([1.0, -1, -1])
CHANNELS = ("x (red)", "y (green)", "z (blue)")
WANTED = "A normal map has x right, y up and z toward the viewer"


@dataclass(frozen=True)
class Repair:
    kind: Kind
    mistake: str
    fix: str
    change: Callable[[ndarray], ndarray]
    """From a camera's rotation, the matrix that mends normals in its frame."""
    could_be_hollow: bool = False


def check_normals(samples: Sequence[Sample], sights: Sequence[Sight]) -> list[Finding]:
    normals = [sample.values @ sample.view.camera.rotation.T for sample in samples]
    bulges = [Bulge.of(*pair) for pair in zip(samples, normals, strict=True)]
    given = np.array([bulge.scores(np.eye(3)) for bulge in bulges])
    if given.min() > POOR:
        return []
    repairs = list(_repairs())
    changes = np.array([[repair.change(sample.view.camera.rotation) for repair in repairs] for sample in samples])
    scores = np.array([bulge.scores(each) for bulge, each in zip(bulges, changes, strict=True)]).T
    if choice := choose(given, scores):
        best, chosen = choice
        repair, views = repairs[best], [sample.view for sample in samples]
        # The inside of a thin dish leans inward as well, but then the views agree with each other.
        before, after = _disagreements(views, sights, chosen, changes[:, best])
        if before < BETTER * after:
            return []
        margin = f"they score {given[chosen].mean():.2f} against the outlines, and {scores[best, chosen].mean():.2f}"
        evidence = f"{repair.mistake} ({margin} once that is undone)"
        if repair.could_be_hollow and may_look_into_a_dish(samples, chosen) and not after < BETTER * before:
            return [Finding("doubt", f"unless the object is hollow, {evidence}", repair.fix, is_fault=False)]
        return [Finding(repair.kind, evidence, repair.fix, on_views(samples, chosen))]

    cosines = np.concatenate([(each * sample.rays).sum(1) for each, sample in zip(normals, samples, strict=True)])
    inner = np.concatenate([~sample.on_rim for sample in samples]) & np.isfinite(cosines)
    if inner.any() and (away := (cosines[inner] > 0.1).mean()) > FACING_AWAY:
        return [Finding("normals in the wrong frame", f"{away:.0%} of them face away from their camera", WANTED)]
    return []


def _repairs() -> Iterator[Repair]:
    """The likeliest first. The files' channels are in `FLIP`'s axes."""
    frame: Kind = "normals in the wrong frame"
    yield Repair(
        frame,
        "their y and z channels are flipped, as in OpenCV's camera axes",
        f"Negate them, or {declare('normal', 'frame', 'opencv')}",
        lambda _: FLIP,
    )
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        channels = np.eye(3)[list(order)] * np.array(signs)[:, None]
        moved = [CHANNELS[i] for i in range(3) if order[i] != i]
        flipped = [CHANNELS[order[i]] for i in range(3) if signs[i] < 0]
        mistakes = [f"{' and '.join(moved)} are {'swapped' if len(moved) == 2 else 'out of order'}"] * bool(moved)
        mistakes += [f"{' and '.join(flipped)} {'are' if flipped[1:] else 'is'} flipped"] * bool(flipped)
        if mistakes and not np.array_equal(channels, FLIP):
            layout = ", ".join("-" * (sign < 0) + "xyz"[source] for source, sign in zip(order, signs, strict=True))
            yield Repair(
                "flipped or swapped normal channels",
                ", and ".join(mistakes) + ", as when BGR is taken for RGB" * (order == (2, 1, 0)),
                f"{WANTED}: replace (x, y, z) by ({layout})"
                + f", or {declare('normal', 'frame', 'directx')}" * (layout == "x, -y, z"),
                partial(lambda change, _: change, FLIP @ channels @ FLIP),
                could_be_hollow=not moved and signs == (-1, -1, 1),
            )
    world, both = declare("normal", "frame", "world"), "they are in the world's frame, with y and z flipped"
    yield Repair(frame, "they are in the world's frame", f"To say so, {world}", lambda rotation: rotation @ FLIP)
    yield Repair(frame, both, f"Negate y and z, and {world}", lambda rotation: rotation)
    for name, axes in (("OpenGL", FLIP), ("OpenCV", np.eye(3))):
        yield Repair(
            frame,
            f"they are in {name}'s camera axes, but are read as in the world's",
            f"To say so, {declare('normal', 'frame', name.lower())}",
            partial(lambda axes, rotation: axes @ rotation.T, axes),
        )


def _disagreements(
    views: Sequence[View], sights: Sequence[Sight], chosen: ndarray, changes: Float[ndarray, "views 3 3"]
) -> tuple[float, float]:
    """How far normals are from their neighbours' at each ray's best depth, as given and with the `chosen` changed."""
    if len(views) < 2:
        return 0, 0
    centre, radius = locate(sights)
    rotations = np.array([view.camera.rotation for view in views])
    mends = np.where(chosen[:, None, None], rotations.transpose(0, 2, 1) @ changes @ rotations, np.eye(3))

    @cache
    def read(i: int) -> tuple[Rows, ndarray]:
        return Rows(views[i]), np.r_[views[i].cues["normal"](), np.full((1, 3), np.nan, np.float32)]

    errors = []
    for i in np.flatnonzero(chosen)[:: -(-chosen.sum() // COMPARED)]:
        cosines = rotations[:, 2] @ rotations[i, 2]
        others = [j for j in np.argsort(-cosines) if j != i and LEAST_COSINE < cosines[j] < 0.98][:2]
        if not others:
            continue
        (rows, normals), camera = read(i), views[i].camera
        picked = rows.spread(RAYS)
        depths = np.linalg.norm(centre - camera.centre) + radius * np.linspace(-REACH, REACH, DEPTHS) / 2
        points = camera.centre + depths[:, None, None] * camera.directions(*rows.pixels(picked))
        apart = np.zeros((2, DEPTHS, len(picked)))
        for j in others:
            projection = views[j].camera.projection
            image = points @ projection[:, :3].T + projection[:, 3]
            theirs = read(j)[1][read(j)[0].at(image[..., :2] / image[..., 2:].clip(min=1e-12))]
            apart[0] += np.linalg.norm(theirs - normals[picked], axis=2)
            apart[1] += np.linalg.norm(theirs @ mends[j].T - normals[picked] @ mends[i].T, axis=2)
        errors.append(np.median(np.nan_to_num(apart, nan=4).min(1), axis=1))
    before, after = np.mean(errors, axis=0) if errors else (0, 0)
    return before, after
