"""The `report` verb."""

import logging
from os import PathLike
from pathlib import Path

from recon.errors import ReconError
from recon.files import write_bytes
from recon.options import Range
from recon.reports import formats
from recon.reports.page import Look, page
from recon.reports.results import read_results
from recon.reports.tables import tabulate

log = logging.getLogger(__name__)


def report(
    folder: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    data: str | PathLike[str] | None = None,
    cut: float = 1.0,
    angle_cut: float = 20.0,
    view: int | None = None,
) -> Path:
    """Write the tables and the page of a run or a sweep into `out`, by default `folder/report`. Returns the page.

    Args:
        data: The run's capture, or the folder of the sweep's, if it has moved or was not recorded.
        cut: The top of the error maps' colour bar, in millimetres.
        angle_cut: That of the normal-error maps, in degrees.
        view: The index of the view to picture. By default the first.
    """
    folder, limit = Path(folder), Range(0, open_below=True)
    out = folder / "report" if out is None else Path(out)
    if not (limit.holds(cut) and limit.holds(angle_cut)):
        raise ReconError(f"--cut and --angle-cut must be {limit}")
    if data is not None and not Path(data).is_dir():
        raise ReconError(f"--data: {data} is not a folder. Check the path")
    title, results = read_results(folder, None if data is None else Path(data))
    tables = tabulate(results)

    def write(name: str, text: str) -> None:
        # Spreadsheets need the mark to read UTF-8.
        write_bytes(out / name, text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8", "replace"))

    write("runs.csv", formats.runs_csv(results))
    write("tables.csv", formats.tables_csv(tables))
    write("tables.md", formats.markdown(tables))
    write("tables.tex", formats.latex(tables))
    write("report.html", page(title, results, tables, Look(cut, angle_cut, view), out / ".previews"))
    log.info("%s\nWrote %s, and the tables beside it", formats.markdown(tables[:1]), out / "report.html")
    return out / "report.html"
