"""`proctor report`: one or more runs as a page, as Markdown, or as a table of rows."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.record import Record
from proctor.core.summary import Summary
from proctor.options import Options, add_arguments, number
from proctor.options.prices import OF_JUDGE, OF_MODEL
from proctor.report import atif, exports, text
from proctor.report.saved_run import cells_of, digests
from proctor.results import cost, thresholds
from proctor.results.figures import printable
from proctor.results.summary import RunGate, summarize
from proctor.store import Cell

FORMATS = {
    "html": "the page (default: report.html in the last run, if no other file is asked for)",
    "markdown": "the summary as Markdown",
    "csv": "a row for each attempt, safe to open in a spreadsheet",
    "jsonl": "the same rows as JSON lines, with their text unchanged",
    "parquet": "the same rows as Parquet",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A PATH of - means standard output."
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run's folder or id, a cell or a pack"
    )
    parser.add_argument(
        "--data", metavar="BENCHMARK=SOURCE", action="append", help="opens the rows of a pack"
    )
    for name, meaning in FORMATS.items():
        parser.add_argument(f"--{name}", metavar="PATH", help=meaning)
    parser.add_argument(
        "--atif", metavar="DIR", type=Path, help="a folder for each attempt's trajectory as ATIF"
    )
    parser.add_argument(
        "--image-budget",
        metavar="MB",
        type=_megabytes,
        default=40,
        help="room for images inside the page; 0 only links to them (default: 40)",
    )
    add_arguments(parser, [*OF_MODEL.values(), *OF_JUDGE.values()])


def _megabytes(given: str) -> float:
    try:
        return number(0, 400)(given)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def main(arguments: argparse.Namespace) -> int:
    runs = [_opened(run, arguments.data) for run in arguments.runs]
    cells, options = cells_of(runs), Options.from_arguments(arguments)
    for cell in cells:
        cost.reprice(cell.manifest, options)
    packed = Path(arguments.runs[-1]).is_file()
    targets = _targets(arguments, Path() if packed else cells[-1].run_dir)
    with ExitStack() as stack:
        # Every file is opened first, so that a bad path fails before the long part.
        files = {name: stack.enter_context(exports.output(to)) for name, to in targets.items()}
        writers = [
            stack.enter_context(to(files[n])) for n, to in exports.FORMATS.items() if n in files
        ]
        if arguments.atif:
            arguments.atif.mkdir(parents=True, exist_ok=True)
        if "html" in files:
            from proctor.report.html import Page

            page = stack.enter_context(Page(cells, targets["html"], arguments.image_budget))

        seen: dict[Path, set[tuple[str, int]]] = {cell.path: set() for cell in cells}

        def export(cell: Cell, record: Record) -> None:
            seen[cell.path].add((record.task_id, record.sample_index))
            for write in writers:
                write(exports.flat(cell, record))
            if arguments.atif:
                atif.write(arguments.atif, cell, record)
            if "html" in files:
                page.add(cell, record)

        summaries = [summarize(cell, each=partial(export, cell)) for cell in cells]
        for cell, write in itertools.product(cells, writers):
            for row in exports.pending(cell, seen[cell.path]):
                write(row)
        gates = _gates(cells, summaries)
        sealed = digests(cells) | _stated_digests(arguments.runs)
        if "markdown" in files:
            files["markdown"].write(text.markdown(summaries, gates, sealed).encode())
        remarks = page.write(files["html"], summaries, gates, sealed) if "html" in files else []
    lines = text.terminal(summaries)
    lines += [printable(f"{g.result} {g.name}[{g.cell}]: {g.message}") for g in gates]
    lines += [printable(f"Digest of {run}: {digest}") for run, digest in sealed.items()]
    lines += [f"Wrote {path}" for path in (*targets.values(), arguments.atif) if path] + remarks
    print(*lines, sep="\n", file=sys.stderr if None in targets.values() else sys.stdout)
    return 0


def _opened(run: str, data: list[str] | None) -> str | Path:
    if not Path(run).is_file():
        return run
    from proctor.audit import pack, rows

    return pack.unpack(Path(run), partial(rows.tasks_of, data) if data else None)


def _stated_digests(runs: Sequence[str]) -> dict[str, str]:
    """A pack that is opened without its dataset lacks the files that its digest covers."""
    if not (packs := [Path(run) for run in runs if Path(run).is_file()]):
        return {}
    from proctor.audit.pack import contents

    return {found.run_id: found.digest for found in map(contents, packs)}


def _targets(arguments: argparse.Namespace, run_dir: Path) -> dict[str, Path | None]:
    """Where each format goes. None is standard output."""
    given = {name: path for name in FORMATS if (path := getattr(arguments, name)) is not None}
    targets = {name: None if to == "-" else Path(to).expanduser() for name, to in given.items()}
    if len({path and path.resolve() for path in targets.values()}) < len(targets):
        raise ProctorError("Two formats would go to the same place. Give each a path of its own.")
    for name, path in targets.items():
        if path and (path.is_dir() or given[name].endswith("/")):
            example = path / f"report.{'md' if name == 'markdown' else name}"
            raise ProctorError(f"--{name} {path} is a folder. Name a file, such as {example}.")
    return targets if targets or arguments.atif else {"html": run_dir / "report.html"}


def _gates(cells: Sequence[Cell], summaries: Sequence[Summary]) -> list[RunGate]:
    several = len({cell.run_dir for cell in cells}) > 1
    gates = []
    for cell, summary in zip(cells, summaries, strict=True):
        name = f"{cell.manifest.run_id}/{cell.name}" if several else cell.name
        gates += [msgspec.structs.replace(g, cell=name) for g in thresholds.saved(cell, summary)]
    return gates
