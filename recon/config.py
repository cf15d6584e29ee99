"""Layered config: a preset, then files, then KEY=VALUE. Layers merge first, and the result is validated once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np

from recon import plugins
from recon.checks.findings import CheckName
from recon.errors import ReconError
from recon.kernels import BackendName
from recon.losses import Term
from recon.models.components import Component
from recon.models.fields import Field
from recon.models.renderer import Renderer
from recon.models.samplers import Sampler
from recon.options import Count, Fraction, Natural, NonNegative, Positive, Range, Views, reject_unknown, validate
from recon.presets import parse_yaml

FORMAT = 1
Tree = dict[str, Any]


@dataclass(frozen=True)
class General:
    format: int = FORMAT
    method: str | None = None
    seed: Natural = 0
    start: Literal["hull", "stereo", "shell", "sphere"] = "hull"
    init: str | None = None
    backend: BackendName = "auto"
    skip_checks: tuple[CheckName, ...] = ()
    unsigned: bool = False


@dataclass(frozen=True)
class Data:
    format: str | None = None
    normals: str = "normal"
    views: Views = None
    holdout: int | list[int] | None = None
    masks: bool = True
    bounds: list[float] | None = None
    gpu_gb: NonNegative = 4.0

    def __post_init__(self) -> None:
        box = self.bounds
        if box is not None and not (len(box) == 6 and all(-np.inf < box[i] < box[i + 3] < np.inf for i in range(3))):
            raise ReconError(f"data.bounds must be [xmin, ymin, zmin, xmax, ymax, zmax], not {box}")

    @property
    def held_out(self) -> list[int]:
        return [self.holdout] if isinstance(self.holdout, int) else self.holdout or []


@dataclass(frozen=True)
class Rays:
    count: Annotated[int, Range(1, 1 << 22)] = 3072
    patches: bool = False
    margin: Count = 4


@dataclass(frozen=True)
class Optimizer:
    grid_rate: Positive = 5e-3
    network_rate: Positive = 2e-3
    warm_up: Fraction = 0.02
    last_share: Fraction = 0.01

    def share(self, progress: float) -> float:
        """Of the full rates: a linear warm-up, and a cosine decay."""
        ramp = min(0.1 + 0.9 * progress / self.warm_up, 1) if self.warm_up else 1
        return ramp * (self.last_share + (1 - self.last_share) * (1 + np.cos(np.pi * progress)) / 2)


@dataclass(frozen=True)
class Trainer:
    max_steps: Count = 1100
    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    cuda_graph: bool = True
    logger: Literal["csv", "tensorboard", "wandb"] = "csv"
    log_every: Count = 25
    checkpoint_every: Count | None = None


@dataclass(frozen=True)
class Mesh:
    cell: Positive = 1.0
    resolution: Annotated[int, Range(8, 4096)] | None = None
    seen_only: bool = False


@dataclass(frozen=True)
class Weighting:
    """The keys that every loss term has, beside its own options."""

    weight: NonNegative = 1.0
    schedule: list[list[float]] | None = None
    optional: bool = False

    def at(self, progress: float) -> float:
        return self.weight * (float(np.interp(progress, *np.transpose(self.schedule))) if self.schedule else 1)


@dataclass(frozen=True)
class Part:
    """A class named in config, with validated options."""

    type: str
    cls: Any
    options: Tree

    def build(self, *supplied: Any) -> Any:
        return self.cls(*supplied, **self.options)

    def to_tree(self) -> Tree:
        return {"type": self.type} | self.options


@dataclass(frozen=True)
class Loss(Part):
    weighting: Weighting

    def to_tree(self) -> Tree:
        return {"type": self.type} | asdict(self.weighting) | self.options


@dataclass(frozen=True)
class Config:
    general: General
    data: Data
    rays: Rays
    field: Part
    sampler: Part
    renderer: Tree
    losses: dict[str, Loss | None]
    components: dict[str, Part | None]
    optimizer: Optimizer
    trainer: Trainer
    mesh: Mesh

    @property
    def active_losses(self) -> dict[str, Loss]:
        """By name, so that the order of a file's lines changes neither sums nor checkpoints."""
        return {name: part for name, part in sorted(self.losses.items()) if part and part.weighting.weight}

    def components_of(self, term: Loss) -> list[str]:
        """Those that it names, and those that they use."""
        parts = [part for name in term.cls.components if (part := self.components.get(name))]
        return [name for part in (term, *parts) for name in part.cls.components]

    @property
    def active_components(self) -> dict[str, Part]:
        named = {name for part in self.active_losses.values() for name in self.components_of(part)}
        # Every term depends on the poses, though none names them.
        if (poses := self.components.get("poses")) and poses.options.get("learn", True):
            named.add("poses")
        return {name: part for name, part in sorted(self.components.items()) if part and name in named}

    @property
    def painter(self) -> str | None:
        """The component that colours the mesh. Albedo is preferred, since it can be lit anew."""
        kinds = {name: part.cls.paints for name, part in self.active_components.items() if part.cls.paints}
        return min(kinds, key=lambda name: kinds[name] != "albedo", default=None)

    def to_tree(self) -> Tree:
        """Plain data with every default filled in: `resolve` gives this config back."""

        def plain(value: Any) -> Any:
            if isinstance(value, Part):
                return plain(value.to_tree())
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return [plain(each) for each in value]
            return plain(asdict(value)) if hasattr(value, "__dataclass_fields__") else value

        tree = {section.name: plain(getattr(self, section.name)) for section in fields(self)}
        return tree.pop("general") | tree


def is_resolved(tree: Mapping[str, Any]) -> bool:
    """Whether `tree` is a whole config, as a run writes it."""
    return all(key in tree for key in ("format", *(each.name for each in fields(Config)[1:])))


def override_layers(overrides: Sequence[str] | Mapping[str, Any]) -> list[Tree]:
    """One layer for each `dotted.key=value`. Types go first, so that the order of the overrides does not matter."""
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        if malformed := [text for text in overrides if "=" not in text]:
            raise ReconError(f"'{malformed[0]}' is not a setting. Write KEY=VALUE, as in trainer.max_steps=500")
        pairs = [(key, parse_yaml(value, key)) for key, value in (text.split("=", 1) for text in overrides)]
    layers = []
    for key, value in sorted(pairs, key=lambda pair: not pair[0].endswith(".type")):
        for name in reversed(key.split(".")):
            value = {name: value}
        layers.append(value)
    return layers


def resolve(tree: Mapping[str, Any], *, trusted: bool = True) -> Config:
    """Validate merged layers. Unless they are `trusted`, they may not import anything."""
    general = [each.name for each in fields(General)]
    reject_unknown(tree, general + [each.name for each in fields(Config)[1:]], "")
    if tree.get("format", FORMAT) != FORMAT:
        raise ReconError(f"format: this config has format {tree['format']}, and recon reads {FORMAT}. Upgrade recon")

    def part(base: type, key: str, given: Any, default: str) -> Part:
        options = _mapping(given, key)
        name = options.pop("type", default)
        cls = plugins.find(base, name, key, trusted=trusted)
        if base is not Term:
            return Part(name, cls, validate(cls, options, f"{key}.", ["type"]))
        weighting = _weighting(options, key)
        return Loss(name, cls, validate(cls, options, f"{key}.", ["type", *asdict(weighting)]), weighting)

    def named_parts(base: type, key: str, users: Iterable[Part | None] = ()) -> dict[str, Any]:
        """With the built-in ones that `users` name."""
        implied = [name for user in users if user for name in user.cls.components if name in plugins.built_in(base)]
        parts = {}
        for name, given in ({name: Tree() for name in implied} | _mapping(tree.get(key, {}), key)).items():
            if not str(name).replace("-", "_").isidentifier():
                raise ReconError(f"{key}.{name}: use letters, digits, - and _ in a name")
            parts[name] = None if given is None else part(base, f"{key}.{name}", given, name)
        return parts

    losses = named_parts(Term, "losses")
    users = [*losses.values(), *named_parts(Component, "components", losses.values()).values()]
    return Config(
        general=General(**validate(General, {key: tree[key] for key in general if key in tree}, "")),
        data=section(Data, tree, "data"),
        rays=section(Rays, tree, "rays"),
        field=part(Field, "field", tree.get("field", {}), "hash_grid"),
        sampler=part(Sampler, "sampler", tree.get("sampler", {}), "narrow_band"),
        renderer=validate(Renderer, _mapping(tree.get("renderer", {}), "renderer"), "renderer."),
        losses=losses,
        components=named_parts(Component, "components", users),
        optimizer=section(Optimizer, tree, "optimizer"),
        trainer=section(Trainer, tree, "trainer"),
        mesh=section(Mesh, tree, "mesh"),
    )


def section(cls: type, tree: Mapping[str, Any], key: str) -> Any:
    return cls(**validate(cls, _mapping(tree.get(key, {}), key), f"{key}."))


def _mapping(value: Any, key: str) -> Tree:
    if not isinstance(value, dict):
        raise ReconError(f"{key} holds keys, not {value!r}. Set one of them, as in {key}.KEY=VALUE")
    return dict(value)


def _weighting(options: Tree, key: str) -> Weighting:
    given = {each.name: options.pop(each.name) for each in fields(Weighting) if each.name in options}
    weighting = Weighting(**validate(Weighting, given, f"{key}."))
    knots = weighting.schedule or []
    in_range = all(len(knot) == 2 and 0 <= knot[0] <= 1 and 0 <= knot[1] < np.inf for knot in knots)
    if not in_range or any(before[0] > after[0] for before, after in pairwise(knots)):
        raise ReconError(f"{key}.schedule must list [fraction of training, factor] in order, as in [[0, 1], [1, 0.1]]")
    return weighting
