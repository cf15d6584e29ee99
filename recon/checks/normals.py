"""Normal maps in other axes than they are read in."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import permutations, product

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.cones import REACH, Sight, locate
from recon.checks.findings import Finding, Repair, declare
from recon.checks.outlines import project
from recon.checks.samples import POOR, Probe, Sample, blame, bulge, choose, probe_of, spread
from recon.data.capture import View

# No estimator turns this share of normals away from the camera.
FACING_AWAY = 0.3
# Comparing views: how many, on how many rays and depths, how near they must be, and what ratio is a difference.
COMPARED, RAYS, DEPTHS, LEAST_COSINE, BETTER = 4, 96, 160, 0.25, 0.7

# From the camera's axes to the files' channels, and back.
FLIP = np.diag([1.0, -1, -1])
CHANNELS = ("x (red)", "y (green)", "z (blue)")
WANTED = "A normal map has x right, y up and z toward the viewer"
WRONG_FRAME = "normals in the wrong frame"


def check_normals(samples: Sequence[Sample], sights: Sequence[Sight]) -> list[Finding]:
    normals = [sample.values @ sample.view.camera.rotation.T for sample in samples]
    given = np.array([bulge(*pair, np.eye(3)) for pair in zip(samples, normals, strict=True)])
    if given.min() > POOR:
        return []
    repairs = list(_repairs())
    changes = np.array([[repair.undo(sample.view.camera.rotation) for repair in repairs] for sample in samples])
    scores = np.array([bulge(*each) for each in zip(samples, normals, changes, strict=True)]).T
    if choice := choose(given, scores):
        best, chosen = choice
        # The inside of a thin dish leans inward as well, but then the views agree with each other.
        before, after = _disagreements([sample.view for sample in samples], sights, chosen, changes[:, best])
        if before < BETTER * after:
            return []
        margin = f"they score {given[chosen].mean():.2f} against the outlines, and {scores[best, chosen].mean():.2f}"
        return [blame(repairs[best], margin, samples, chosen, is_solid=after < BETTER * before)]

    cosines = np.concatenate([(each * sample.rays).sum(1) for each, sample in zip(normals, samples, strict=True)])
    inner = np.concatenate([~sample.on_rim for sample in samples]) & np.isfinite(cosines)
    if inner.any() and (away := (cosines[inner] > 0.1).mean()) > FACING_AWAY:
        return [Finding(WRONG_FRAME, f"{away:.0%} of them face away from their camera", WANTED)]
    return []


def _repairs() -> Iterator[Repair]:
    """The likeliest first. `undo` takes a camera's rotation, and gives the matrix that mends normals in its frame."""

    def frame(mistake: str, fix: str, name: str, undo: Callable[[ndarray], ndarray]) -> Repair:
        return Repair(WRONG_FRAME, mistake, f"{fix} {declare('normal', 'frame', name)}", undo)

    opencv = "their y and z channels are flipped, as in OpenCV's camera axes"
    yield frame(opencv, "Negate them, or", "opencv", lambda _: FLIP)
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
    world, camera = "they are in the world's frame", "they are in {}'s camera axes, but are read as in the world's"
    yield frame(world, "To say so,", "world", lambda rotation: rotation @ FLIP)
    yield frame(f"{world}, with y and z flipped", "Negate y and z, and", "world", lambda rotation: rotation)
    yield frame(camera.format("OpenGL"), "To say so,", "opengl", lambda rotation: FLIP @ rotation.T)
    yield frame(camera.format("OpenCV"), "To say so,", "opencv", lambda rotation: rotation.T)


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
    def probe(i: int) -> Probe:
        return probe_of(views[i], views[i].cues["normal"]())

    errors = []
    for i in np.flatnonzero(chosen)[:: -(-chosen.sum() // COMPARED)]:
        cosines = rotations[:, 2] @ rotations[i, 2]
        others = [j for j in np.argsort(-cosines) if j != i and LEAST_COSINE < cosines[j] < 0.98][:2]
        if not others:
            continue
        camera, pixels = views[i].camera, spread(views[i], RAYS)
        depths = np.linalg.norm(centre - camera.centre) + radius * np.linspace(-REACH, REACH, DEPTHS) / 2
        points = camera.centre + depths[:, None, None] * camera.directions(*pixels.T)
        ours, apart = probe(i)(pixels), np.zeros((2, DEPTHS, len(pixels)))
        for j in others:
            theirs = probe(j)(project(views[j], points))
            apart += np.linalg.norm([theirs - ours, theirs @ mends[j].T - ours @ mends[i].T], axis=3)
        errors.append(np.median(np.nan_to_num(apart, nan=4).min(1), axis=1))
    before, after = np.mean(errors, axis=0) if errors else (0, 0)
    return before, after
