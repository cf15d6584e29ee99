"""Objects by methods, for each score and view count. No mean ever leaves out a run without saying so."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from recon.reports.results import Result

FIRST = ("chamfer", "chamfer_median", "scan_error", "normal_error", "f_score", "holdout.psnr")
COSTS = ("seconds", "memory_gb", "gpu_memory_gb")
HIGHER_IS_BETTER = ("f_score", "precision", "recall", "mask_hit", "psnr")
OF_THE_TRUTH = ("shape_complexity",)
DISTANCES = ("chamfer", "accuracy", "completeness", "scan_error")
ABSENT = "n/a"


@dataclass(frozen=True)
class Cell:
    value: float | None = None
    spread: float | None = None
    """The standard deviation between seeds."""
    text: str = ""
    """Why there is no value, or a remark on it."""
    mark: str = ""
    """best or second; for a change, better or worse."""
    seeds: tuple[float, ...] = ()


Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    kind: str
    """score, change, or truth for what describes the objects."""
    metric: str
    views: int | None
    title: str
    note: str
    objects: dict[str, Row]
    summaries: dict[str, Row]

    @cached_property
    def winners(self) -> dict[str, str]:
        """By object. Empty if no row has a best."""
        best = {name: ", ".join(key for key in row if row[key].mark == "best") for name, row in self.objects.items()}
        return best if any(best.values()) else {}

    @property
    def methods(self) -> list[str]:
        return list(next(iter(self.objects.values())))


def tabulate(results: Sequence[Result]) -> list[Table]:
    names = dict.fromkeys(name for result in results for name in result.values) or {"seconds": None}
    metrics = sorted(names, key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST) + (name in COSTS))
    tables: list[Table] = []
    for views in dict.fromkeys(result.run.views for result in results):
        chosen = [result for result in results if result.run.views == views]
        for metric in metrics:
            tables += (_of_the_truth if metric in OF_THE_TRUTH else _tables)(chosen, metric, views)
    return tables


def _of_the_truth(results: Sequence[Result], metric: str, views: int | None) -> Iterator[Table]:
    """One column, since every run of an object finds the same value."""
    values = {result.run.object: result.values[metric] for result in results if metric in result.values}
    cells = {name: Cell(value) for name, value in values.items()}
    rows = {result.run.object: {"Truth": cells.get(result.run.object, Cell(text=ABSENT))} for result in results}
    yield Table("truth", metric, views, metric, "This describes the objects, and scores no method.", rows, {})


def _tables(results: Sequence[Result], metric: str, views: int | None) -> Iterator[Table]:
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result.run.object][result.run.method].append(result)
    # That a score does not apply to an object, as without truth, is shown only by a method that has it elsewhere.
    scored = [result.run for result in results if metric in result.values]
    able = {run.method for run in scored}
    tried = {result.run.object for result in results if result.state == "done" and result.run.method in able}
    unscored = sorted(tried - {run.object for run in scored})
    rows = {
        name: {method: _cell(runs, metric) for method, runs in row.items()}
        for name, row in groups.items()
        if name not in unscored
    }
    sign = -1 if metric.removeprefix("holdout.").startswith(HIGHER_IS_BETTER) else 1
    title = f"{metric}{_unit(metric, results)}{f', {views} views' if views else ''}"
    notes = [f"{'Lower' if sign > 0 else 'Higher'} is better. Bold is best, and underlined second best."]
    if any(cell.spread is not None for row in rows.values() for cell in row.values()):
        notes.append("± is the standard deviation between seeds.")
    if unscored:
        notes.append(f"Objects without this score: {', '.join(unscored)}.")
    if informed := dict.fromkeys(result.run.method for result in results if result.trained_on_truth):
        notes.append(f"Trained on the true normals: {', '.join(informed)}.")
    summaries = _summaries(rows)

    def table(kind: str, title: str, note: str, make: Callable[[Row], Row]) -> Table:
        objects, totals = ({name: make(row) for name, row in each.items()} for each in (rows, summaries))
        return Table(kind, metric, views, title, note, objects, totals)

    def changes(row: Row) -> Row:
        return {key: _change(row[key], row[base], sign) for key, base in baselines.items()}

    yield table("score", title, " ".join(notes), lambda row: _ranked(row, sign))
    if baselines := {result.run.method: result.run.baseline for result in results if result.run.baseline}:
        bases = set(baselines.values())
        against = bases.pop() if len(bases) == 1 else "; ".join(f"{base} for {key}" for key, base in baselines.items())
        note = (
            f"Against {against}. ± is the noise between seeds: the pooled standard deviation of a variant and its "
            "baseline. Bold changes are over twice that. With one seed, the noise is unknown."
        )
        yield table("change", f"Change in {title}", note, changes)


def _unit(metric: str, results: Sequence[Result]) -> str:
    if metric.removeprefix("holdout.").startswith(DISTANCES):
        units = sorted({result.units for result in results if result.units and result.run.protocol != "default"})
        return f" ({' or '.join(units) or 'capture units'})"
    return " (degrees)" if "normal_error" in metric else " (dB)" if "psnr" in metric else ""


def _gap(states: Sequence[str]) -> Cell | None:
    """What stands in for a value if any of its parts is missing."""
    for state in ("failed", "pending", ABSENT):
        if count := sum(each.startswith(state) for each in states):
            return Cell(text=state if count == len(states) else f"{state} ({count} of {len(states)})")
    return None


def _cell(runs: Sequence[Result], metric: str) -> Cell:
    if gap := _gap([run.state for run in runs]):
        return gap
    if any(metric not in run.values for run in runs):
        return Cell(text=ABSENT)
    seeds = tuple(run.values[metric] for run in runs)
    if not all(map(math.isfinite, seeds)):
        return Cell(text="failed (not finite)")
    return Cell(statistics.fmean(seeds), _spread(seeds), seeds=seeds)


def _spread(seeds: Sequence[float]) -> float | None:
    return statistics.stdev(seeds) if len(seeds) > 1 else None


def _summaries(rows: dict[str, Row]) -> dict[str, Row]:
    def over(chosen: Sequence[Row], average: Callable[[Sequence[float]], float]) -> Row:
        return {method: _average([row[method] for row in chosen], average) for method in chosen[0]}

    every = list(rows.values())
    summaries = {"Mean": over(every, statistics.fmean), "Median": over(every, statistics.median)}
    contenders = [method for method in every[0] if any(row[method].seeds for row in every)]
    shared = [row for row in every if all(row[method].seeds for method in contenders)]
    if 0 < len(shared) < len(every):
        summaries[f"Mean of the {len(shared)} complete"] = over(shared, statistics.fmean)
    return summaries if len(every) > 1 else {}


def _average(cells: Sequence[Cell], average: Callable[[Sequence[float]], float]) -> Cell:
    if gap := _gap([cell.text for cell in cells]):
        return gap
    by_seed = [average(values) for values in zip(*(cell.seeds for cell in cells), strict=True)]
    return Cell(average([statistics.fmean(cell.seeds) for cell in cells]), _spread(by_seed))


def _ranked(row: Row, sign: int) -> Row:
    values = [sign * cell.value for cell in row.values() if cell.value is not None]
    if len(set(values)) < 2:
        return row
    marks = dict(zip(sorted(set(values)), ("best", "second"), strict=False))
    return {
        method: cell if cell.value is None else replace(cell, mark=marks.get(sign * cell.value, ""))
        for method, cell in row.items()
    }


def _change(variant: Cell, baseline: Cell, sign: int) -> Cell:
    if variant.value is None or baseline.value is None:
        return Cell(text=variant.text or f"{baseline.text}: baseline")
    change = variant.value - baseline.value
    spreads = [cell.spread**2 for cell in (variant, baseline) if cell.spread is not None]
    noise = math.sqrt(statistics.fmean(spreads)) if spreads else None
    mark = "" if noise is None or abs(change) <= 2 * noise else "worse" if sign * change > 0 else "better"
    return Cell(change, noise, f"({change / abs(baseline.value):+.0%})" if baseline.value else "", mark)
