"""`proctor leaderboard`: models and harnesses against benchmarks, best first."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.report.exports import output
from proctor.report.leaderboard import FORMATS
from proctor.report.saved_run import cells_of, digests
from proctor.results.compare import Results
from proctor.results.leaderboard import SummarizedCell, build
from proctor.results.summary import BREAKDOWNS, summarize
from proctor.store import Cell

_BY_SUFFIX = {".tex": "latex", ".csv": "csv", ".json": "json"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or id, or a cell")
    parser.add_argument(
        "--format", choices=FORMATS, help="default: by the ending of --output, or else markdown"
    )
    parser.add_argument(
        "-o", "--output", metavar="PATH", type=Path, help="a file to write in place of printing"
    )
    parser.add_argument(
        "--benchmark",
        metavar="NAME",
        action="append",
        default=[],
        help="show and average only this benchmark; repeatable",
    )
    parser.add_argument("--by", choices=BREAKDOWNS, help="add a column for each such group of rows")


def main(arguments: argparse.Namespace) -> int:
    cells = _chosen(cells_of(arguments.runs), arguments.benchmark)
    path = arguments.output
    kind = arguments.format or _BY_SUFFIX.get(path.suffix.lower() if path else "", "markdown")
    with output(path) as file:
        board = build([_read(cell) for cell in cells], digests(cells), arguments.by or "")
        if arguments.by and not any(s.groups for e in board.entries for s in e.scores.values()):
            raise ProctorError(f"No row has a {arguments.by}. Leave out --by, or choose another.")
        # Without the byte-order mark Excel reads a UTF-8 file as a local code page.
        encoding = "utf-8-sig" if path and kind == "csv" else "utf-8"
        file.write(FORMATS[kind](board).encode(encoding, "replace"))
    return 0


def _read(cell: Cell) -> SummarizedCell:
    results = Results(cell)
    return SummarizedCell(summarize(cell, each=results.add), results)


def _chosen(cells: Sequence[Cell], names: Sequence[str]) -> list[Cell]:
    known = sorted({cell.manifest.benchmark_name for cell in cells})
    if absent := [name for name in names if name not in known]:
        raise ProctorError(
            f"--benchmark {absent[0]} is not in these runs. Choose from {', '.join(known)}."
        )
    return [cell for cell in cells if cell.manifest.benchmark_name in (names or known)]
