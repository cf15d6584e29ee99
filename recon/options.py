"""Typed options. A class's constructor is its whole schema, and these aliases add ranges to it."""

import difflib
import inspect
import math
from annotationlib import Format
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from recon.errors import ReconError


@dataclass(frozen=True)
class Range:
    low: float
    high: float = math.inf
    open_below: bool = False

    def holds(self, value: float) -> bool:
        return (value > self.low if self.open_below else value >= self.low) and value <= self.high and value < math.inf

    def __str__(self) -> str:
        start = f"above {self.low:g}" if self.open_below else f"at least {self.low:g}"
        return f"finite and {start}" if self.high == math.inf else f"{start} and at most {self.high:.10g}"


Count = Annotated[int, Range(1, 10**8)]
Natural = Annotated[int, Range(0, 2**32 - 1)]
Positive = Annotated[float, Range(0, 1e30, open_below=True)]
NonNegative = Annotated[float, Range(0, 1e30)]
Fraction = Annotated[float, Range(0, 1)]
Views = Count | list[int] | Literal["pair"] | None


def reject_unknown(given: Mapping[Any, Any], known: list[str], prefix: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {prefix}{close[0]}?" if close else f"Keys here: {', '.join(known) or 'none'}"
            raise ReconError(f"unknown key {prefix}{name}. {hint}")


def validate(cls: type, given: Mapping[str, Any], prefix: str, beside: Sequence[str] = ()) -> dict[str, Any]:
    """`given` checked against the constructor of `cls`, with defaults filled in.

    Positional-only parameters are not options: the framework supplies them. `beside` lists other keys that the
    caller has handled, for hints.
    """
    # A user's class may import the types of what the framework supplies for type checkers only.
    read_hints = partial(get_type_hints, cls.__init__, format=Format.FORWARDREF)  # type: ignore[misc]
    hints, types = read_hints(include_extras=True), read_hints()
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    reject_unknown(given, [*beside, *defaults], prefix)
    resolved = {}
    for name, value in (defaults | dict(given)).items():
        if value is inspect.Parameter.empty:
            raise ReconError(f"{prefix}{name} has no default: give it a value")
        if value is not defaults.get(name) and types.get(name, Any) is not Any:
            value = _typed(value, types[name], prefix + name)
        for limit in _ranges(hints.get(name)):
            if isinstance(value, int | float) and not limit.holds(value):
                raise ReconError(f"{prefix}{name} must be {limit}, not {value!r}")
        resolved[name] = value
    return resolved


def _typed(value: Any, kind: Any, key: str) -> Any:
    from jsonargparse import ArgumentError, ArgumentParser

    parser, parts = ArgumentParser(exit_on_error=False), get_args(kind)
    parser.add_argument("--value", type=kind)
    # jsonargparse lets null pass as any type, and 32.0 as the literal 32.
    if value is not None or type(None) in parts:
        with suppress(ArgumentError):
            parsed = parser.parse_object({"value": value}).value
            return parts[parts.index(parsed)] if get_origin(kind) is Literal else parsed
    raise ReconError(f"{key} must be of type {inspect.formatannotation(kind)}, not {value!r}")


def _ranges(hint: Any) -> list[Range]:
    return [hint] if isinstance(hint, Range) else [limit for part in get_args(hint) for limit in _ranges(part)]
