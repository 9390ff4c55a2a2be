"""`proctor pack`: a run as one file for a reviewer."""

import argparse
from pathlib import Path

from proctor.audit import pack
from proctor.core.errors import ProctorError
from proctor.report.exports import output
from proctor.results.figures import printable
from proctor.store import open_cells


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder or id")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="default: RUN.zip here")


def main(arguments: argparse.Namespace) -> int:
    run_dir = open_cells(arguments.run)[0].run_dir.resolve()
    target: Path = arguments.output or Path(f"{run_dir.name}.zip")
    if target.is_dir() or target.resolve().is_relative_to(run_dir):
        raise ProctorError(f"{target} is a folder, or lies in the run. Give -o another file.")
    with output(target) as file:
        contents = pack.write(run_dir, file)
    print(printable(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB)"))
    print(f"Digest: {contents.digest}")
    return 0
