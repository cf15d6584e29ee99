"""Tables as CSV, Markdown and LaTeX. Names stay text in each."""

import csv
import io
import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from recon.reports.results import Result
from recon.reports.tables import Cell, Table

LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After a row's end, these would be its arguments.
    "[": "{[}",
    "*": "{*}",
}


def figures(table: Table) -> Callable[[Cell], tuple[str, str]]:
    """Writes a cell's value and what follows it, to three digits of the table's typical value."""
    sizes = [abs(cell.value) for row in table.objects.values() for cell in row.values() if cell.value]
    digits = 1 if table.kind == "change" else 2
    decimals = max(digits - math.floor(math.log10(statistics.median_low(sizes))), 0) if sizes else 0
    sign = "+" if table.kind == "change" else ""

    def write(cell: Cell) -> tuple[str, str]:
        if cell.value is None:
            return cell.text, ""
        spread = "" if cell.spread is None else f" ± {cell.spread:.{decimals}f}"
        return f"{cell.value:{sign}.{decimals}f}", f"{spread} {cell.text}".rstrip()

    return write


def _grid(table: Table, escape: Callable[[str], str], bold: str, underlined: str) -> Iterator[list[str]]:
    """The heading, and then each row. `bold` and `underlined` hold a %s."""
    write, styles = figures(table), {"": "%s", "second": underlined}
    yield [escape(text) for text in ("Object", *table.methods, *["Best"] * bool(table.winners))]
    for rows, winners in ((table.objects, table.winners), (table.summaries, {})):
        for name, row in rows.items():
            texts = ((styles.get(cell.mark, bold), *write(cell)) for cell in row.values())
            cells = [style % escape(value) + escape(rest) for style, value, rest in texts]
            yield [escape(name), *cells, *[escape(winners.get(name, ""))] * bool(table.winners)]


def markdown(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=/)", r"\\\g<0>", text)

    lines = []
    for table in tables:
        heading, *rows = (f"| {' | '.join(row)} |" for row in _grid(table, escape, "**%s**", "<ins>%s</ins>"))
        rule = "|---" + "|--:" * len(table.methods) + "|---" * bool(table.winners) + "|"
        lines += [f"## {escape(table.title)}", "", heading, rule, *rows, "", escape(table.note), ""]
    return "\n".join(lines)


def latex(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([-`'!?])(?=[-`'])", r"\1{}", text.translate(str.maketrans(LATEX)))

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        heading, *rows = (" & ".join(row) + r" \\" for row in _grid(table, escape, r"\textbf{%s}", r"\underline{%s}"))
        if table.summaries:
            rows.insert(len(table.objects), r"\midrule")
        lines += ["", r"\begin{table*}", r"\centering", rf"\caption{{{escape(f'{table.title}. {table.note}')}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * len(table.methods)}{'l' * bool(table.winners)}}}", r"\toprule", heading]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def tables_csv(tables: Sequence[Table]) -> str:
    """A line for each cell. Summaries stand in a column of their own, since an object may be called Mean."""
    lines: list[Sequence[object]] = [
        ["table", "metric", "views", "object", "summary", "method", "value", "spread", "mark", "state"]
    ]
    for table in tables:
        labelled = [((name, ""), row) for name, row in table.objects.items()]
        for labels, row in labelled + [(("", name), row) for name, row in table.summaries.items()]:
            for method, cell in row.items():
                state = cell.text if cell.value is None else "done"
                lines.append(
                    [table.kind, table.metric, table.views, *labels, method, cell.value, cell.spread, cell.mark, state]
                )
    return _csv(lines)


def runs_csv(results: Sequence[Result]) -> str:
    metrics = list(dict.fromkeys(name for result in results for name in result.values))
    lines: list[Sequence[object]] = [["object", "method", "views", "seed", "state", *metrics, "error"]]
    for result in results:
        run, values = result.run, map(result.values.get, metrics)
        lines.append([run.object, run.method, run.views, run.seed, result.state, *values, result.error])
    return _csv(lines)


def _csv(lines: Iterable[Sequence[object]]) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{each}" if isinstance(each, str) and re.match(r"\s*[-=+@]", each) else each for each in line]
        for line in lines
    )
    return text.getvalue()
