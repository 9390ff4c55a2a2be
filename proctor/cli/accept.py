"""`proctor accept`: make a run the recording that later runs are replayed from."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.record import Record
from proctor.options import model as opt
from proctor.results.compare import Results
from proctor.results.figures import printable
from proctor.store import MANIFEST, Cell, digest, open_cells, recording, settings
from proctor.store.recording import is_recording
from proctor.witness.replay import day_of, volatile_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        nargs="?",
        help="a run's folder or id (default: the latest in results)",
    )
    parser.add_argument(
        "--to",
        metavar="DIR",
        type=Path,
        default=Path("recording"),
        help="the recording's folder (default: %(default)s)",
    )


def main(arguments: argparse.Namespace) -> int:
    cells, target = open_cells(arguments.run or _latest()), arguments.to
    if target.exists() and any(target.iterdir()) and not is_recording(target):
        raise ProctorError(f"{target} holds other files than a recording. Give another --to.")
    folders = [recording.folder_of(cell.manifest, target) for cell in cells]
    if len(set(folders)) < len(folders):
        raise ProctorError(
            "Two tests run the same rows with the same harness. Give each `rows` a name of its own."
        )
    if changed := digest.changed_evidence(cells[0].run_dir):
        raise ProctorError(f"{changed[0]} was changed after the run. Run the suite again.")
    results = list(map(_finished, cells))
    before = {cell.name: cell for cell in open_cells(target)} if is_recording(target) else {}
    for found, folder in zip(results, folders, strict=True):
        options = settings.with_saved(
            settings.saved_options(found.cell.manifest), found.cell.manifest, [opt.VOLATILE]
        )

        def settle(record: Record, value: Any, options: Any = options) -> Any:
            return volatile_for(record, options).settled(value, day_of(record.timestamp))

        recording.write(found.cell, target, settle)
        print(f"Recorded {len(found.tasks):,} rows in {folder}.")
        if earlier := before.get(folder.name):
            print("\n".join(_changes(Results.read(earlier), found)))
    return 0


def _latest() -> Path:
    manifests = list(Path("results").glob(f"*/*/{MANIFEST}"))
    if not manifests:
        raise ProctorError("There is no run in `results`. Run the suite, or name a run's folder.")
    return max(manifests, key=lambda file: file.stat().st_mtime_ns).parent.parent


def _finished(cell: Cell) -> Results:
    results = Results.read(cell)
    if unscored := [name for name, task in results.tasks.items() if task.scored < task.samples]:
        raise ProctorError(
            f"{cell.name} has no score for {_listed(unscored)}. Mend the cause, and resume the run."
        )
    return results


def _changes(before: Results, now: Results) -> list[str]:
    shared = [name for name in now.tasks if name in before.tasks]
    found = {
        "won": [name for name in shared if now.tasks[name].low > before.tasks[name].low],
        "lost": [name for name in shared if now.tasks[name].low < before.tasks[name].low],
        "added": [name for name in now.tasks if name not in before.tasks],
        "removed": [n for n in before.tasks if not (n in now.tasks or now.cell.manifest.is_subset)],
    }
    lines = [f"  {how} {len(names):,}: {_listed(names)}" for how, names in found.items() if names]
    return lines or ["  No row was won or lost."]


def _listed(names: Sequence[str]) -> str:
    return printable(", ".join(names[:50])) + f" and {len(names) - 50:,} more" * (len(names) > 50)
