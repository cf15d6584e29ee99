"""Plant each fault in captures, in memory, and print what the checks make of it. Harmless flaws must pass."""

import re
import sys
import time
from argparse import ArgumentParser
from dataclasses import replace
from functools import cache
from pathlib import Path

from recon.checks.inspection import Inspection
from recon.data.readers import read_capture

# The faults are those of the tests, which are not installed.
sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.checks.planting import CASES


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, nargs="+")
    parser.add_argument("--normals", default="normal", help="the folder of normal maps")
    parser.add_argument("--views", type=int, help="use this many, evenly spaced")
    parser.add_argument("--cases", default="", help="a pattern for their names")
    parser.add_argument("--quiet", action="store_true", help="print only what is wrong")
    arguments, wrong = parser.parse_args(), 0
    for folder in arguments.captures:
        capture = read_capture(folder, normals=arguments.normals)
        capture = capture.select(arguments.views, []) if arguments.views else capture
        views = [replace(view, cues={cue: cache(read) for cue, read in view.cues.items()}) for view in capture.views]
        for name, case in CASES.items():
            if not (re.search(arguments.cases, name) and case.applies(views)):
                continue
            started, inspection = time.process_time(), Inspection(case.plant(views))
            found = inspection.cues([case.cue]) if case.cue else inspection.geometry()
            findings = [each for findings in found.values() for each in findings]
            wrong += not (is_right := case.is_met_by(findings))
            if not (is_right and arguments.quiet):
                said = "; ".join(str(each).removesuffix(f". {each.fix}.") for each in findings) or "passes"
                seconds = time.process_time() - started
                print(f"{'ok' if is_right else 'WRONG':5} {folder.name:10} {name:32} {seconds:4.1f} s  {said}")
    print(f"{wrong} wrong")


if __name__ == "__main__":
    main()
