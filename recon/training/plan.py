"""Choosing a run's config, and checking it against the capture before any work is done."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import reduce
from pathlib import Path

import numpy as np

from recon import plugins, presets
from recon.config import Config, Data, Rays, Tree, is_resolved, resolve, section
from recon.data.capture import Capture
from recon.data.flash import with_flash_pairs
from recon.data.readers import check_stored_format, read_capture
from recon.errors import ReconError
from recon.losses import Term
from recon.models.renderer import Rendering
from recon.options import reject_unknown
from recon.prepare.depth import with_depth
from recon.presets import merge

log = logging.getLogger(__name__)

# A preset's rays suit an object this many pixels across. More steps would not do for larger ones: concavities drift.
USUAL_SIDE, MOST_GROWTH = 300, 6


def plan(
    folder: Path,
    method: str | None,
    layers: Sequence[Tree],
    *,
    trusted: bool = True,
    read: Callable[[Path, str | None, str, bool], Capture] = read_capture,
) -> tuple[Config, Capture]:
    """The config from a preset and the user's layers, and the views to train on.

    Unless `trusted`, the first layer is a checkpoint's.
    """
    user: Tree = reduce(merge, layers, Tree())
    if not trusted:
        format = resolve(user, trusted=False).data.format
        if format != reduce(merge, layers[1:], Tree()).get("data", {}).get("format"):
            check_stored_format(format)
    name = None if is_resolved(user) else method or user.get("method")
    data = section(Data, merge(presets.preset(name) if name else {}, user), "data")
    capture = with_derived(read(folder, data.format, data.normals, data.masks).select(data.views, data.held_out))

    if "image" not in capture.cues:
        capture.require_masks("a capture with no photographs")
    if is_resolved(user):
        if method not in (None, user.get("method")):
            raise ReconError(f"the config is a whole run of {user.get('method')}, not of {method}. Drop one of the two")
        # Without a preset under it, it means the same in every release.
        return configure(None, layers, capture), capture
    if name:
        return configure(name, layers, capture), capture
    failures = []
    for name in (name for name in presets.methods() if presets.suits(name, capture.cues)):
        try:
            config = configure(name, layers, capture)
        except MissingCueError as error:
            failures.append(f"{name}: {error}")
            continue
        # Naming a folder of normals is asking for it to be used.
        if data.normals == Data.normals or any("normal" in part.cls.cues for part in config.active_losses.values()):
            cues = ", ".join(sorted(capture.cues - {"depth", "flash_pair"}))
            log.info("Method: %s, the best for this capture's cues (%s)", name, cues)
            return config, capture
    raise ReconError("\n  ".join(["no preset fits this capture", *failures[:2]]))


def with_derived(capture: Capture) -> Capture:
    """And the cues that follow from its own. Without masks, only those that show the background too are left."""
    capture = with_flash_pairs(with_depth(capture))
    if capture.has_masks:
        return capture
    unusable = (capture.cues | capture.incomplete) - {"image", "polar"}
    views = (replace(v, cues={cue: v.cues[cue] for cue in v.cues.keys() - unusable}) for v in capture.views)
    absent = {**capture.absent, **dict.fromkeys(unusable, f"that needs masks, and {capture.absent['mask']}")}
    return replace(capture, views=tuple(views), absent=absent, incomplete=capture.incomplete - unusable)


def configure(name: str | None, layers: Sequence[Tree], capture: Capture) -> Config:
    """A preset, if any, under the user's layers. Raises if it cannot run on `capture`."""
    tree = presets.preset(name) if name else {}
    if name and not capture.has_masks:
        tree = merge(tree, presets.without_masks(name))
    if name and presets.grows(name):
        tree = merge(tree, {"rays": {"count": section(Rays, tree, "rays").count * _growth(capture)}})
    for layer in layers:
        _reject_unknown_nulls(tree, layer)
        tree = merge(tree, layer)
    return _fit_to_capture(resolve(tree | {"method": name} if name else tree), capture)


def _growth(capture: Capture) -> int:
    """Grids follow the pixels' size, and finer ones need more rays to fill. With no mask, a third is the object."""
    area = np.median([np.count_nonzero(view.mask) / (1 if view.has_mask else 3) for view in capture.views])
    return min(max(round(np.sqrt(area) / USUAL_SIDE), 1), MOST_GROWTH)


class MissingCueError(ReconError):
    pass


def _reject_unknown_nulls(below: Tree, layer: Tree) -> None:
    """A misspelt `losses.NAME=null` would leave the term on, and the ablation wrong."""
    earlier, given = below.get("losses", {}), layer.get("losses")
    if isinstance(earlier, dict) and isinstance(given, dict) and not is_resolved(layer):
        nulls = {name: value for name, value in given.items() if value is None}
        reject_unknown(nulls, [*earlier, *plugins.built_in(Term)], "losses.")


def _fit_to_capture(config: Config, capture: Capture) -> Config:
    """Drop optional terms whose cues are absent, and refuse whatever else cannot work."""
    masked = any("mask" in part.cls.cues and not part.weighting.optional for part in config.active_losses.values())
    if masked and not capture.has_masks:
        raise MissingCueError(f"this method needs masks, but {capture.absent['mask']}")
    if config.data.bounds and capture.has_masks:
        raise ReconError("data.bounds: this capture's masks give its bounds. Remove the key, or add data.masks=false")
    some = capture.any_cues
    for name, part in config.active_losses.items():
        needed = [*part.cls.cues, *capture.incomplete.intersection(part.cls.optional_cues)]
        if lacking := [cue for cue in needed if cue not in capture.offers]:
            reason = capture.absent.get(lacking[0], "this layout cannot hold it. Use another capture")
            if (damaged := lacking[0] in capture.incomplete) or not part.weighting.optional or lacking[0] in some:
                raise (ReconError if damaged else MissingCueError)(
                    f"losses.{name} needs the '{lacking[0]}' cue, but {reason}, or set losses.{name}=null"
                )
            log.info("Dropping the optional term %s: there is no '%s' cue", name, lacking[0])
            config = replace(config, losses=config.losses | {name: None})
    if not config.active_losses:
        raise ReconError("losses: every term is off. Give one a weight above zero")

    of_field = {"features", "point_derivatives"}
    rendered = {*dir(Rendering), *(each.name for each in fields(Rendering))} - of_field
    for name, part in config.active_losses.items():
        if objection := part.cls.objection(capture, part.options):
            raise ReconError(f"losses.{name}: {objection}")
        if lacking := [each for each in config.components_of(part) if not config.components.get(each)]:
            raise ReconError(f"losses.{name} uses the component '{lacking[0]}'. Set components.{lacking[0]}.type")
        sources = [config.field, *(config.active_components[each] for each in part.cls.components)]
        if lacking := sorted(set(part.cls.needs).difference(rendered, *(each.cls.provides for each in sources))):
            types = " nor ".join(repr(each.type) for each in sources)
            raise ReconError(
                f"losses.{name} needs '{lacking[0]}', which neither the renderer nor {types} provides. "
                f"Choose another field or component, or set losses.{name}=null"
            )
    return config
