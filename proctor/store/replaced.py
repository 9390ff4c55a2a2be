"""Keeping a record and its files whole while its row is attempted again, and afterwards.

They wait in `replacing/`. If the new attempt is saved they move to `replaced/`. If not, the files
go back where the record says they are, since an attempt clears its row's folder as it starts.
"""

import contextlib
import os
import shutil
from pathlib import Path

import msgspec

from proctor.core.files import safe_name, write_json
from proctor.core.record import EarlierAttempt, Record
from proctor.store import old_runs
from proctor.store.artifacts import AttemptFiles
from proctor.store.cells import Cell

_RECORD = "record.json"


def answered(record: Record) -> bool:
    """Whether the model had answered, and neither the provider nor the sandbox failed."""
    if record.score_status in ("agent_error", "audit_failed"):
        return any(exchange.completed for exchange in record.exchanges)
    return record.scorable


def back_up(cell: Cell, record: Record) -> EarlierAttempt:
    """Copy the record and its files. Call `finish` once the new attempt is saved or given up."""
    stamp = record.timestamp.replace(":", "").partition("+")[0]
    name = f"{safe_name(record.task_id)}.{record.sample_index}.{safe_name(stamp)}"
    folder = cell.path / "replacing" / name
    shutil.rmtree(folder, ignore_errors=True)
    for path in _own_files(cell, record):
        _link(cell.path / path, folder / path)
    write_json(folder / _RECORD, record)
    return EarlierAttempt(
        attempt_id=record.attempt_id,
        timestamp=record.timestamp,
        score_status=record.score_status,
        score=record.score,
        failure_reason=record.facts.get("failure_reason"),
        answered=answered(record),
        kept_at=f"{cell.name}/replaced/{name}/{_RECORD}",
    )


def read(cell: Cell, earlier: EarlierAttempt) -> Record | None:
    """The whole record of a replaced attempt, if it is still there."""
    file = cell.path / "replaced" / Path(earlier.kept_at).parent.name / _RECORD
    try:
        return old_runs.decode(file.read_bytes(), "record", Record, file)
    except (OSError, msgspec.DecodeError):
        return None


def finish(cell: Cell, earlier: EarlierAttempt | None = None) -> None:
    """Finish one replacement, or all that a killed process left."""
    waiting = cell.path / "replacing"
    for folder in list(waiting.glob(Path(earlier.kept_at).parent.name if earlier else "*")):
        try:
            old = old_runs.decode((folder / _RECORD).read_bytes(), "record", Record, folder)
        except (FileNotFoundError, msgspec.DecodeError):
            shutil.rmtree(folder)  # The copy was not finished, so no attempt began.
            continue
        current = cell.read(old.task_id).get(old.sample_index)
        if current and (current.timestamp, current.attempt_id) == (old.timestamp, old.attempt_id):
            AttemptFiles(cell.run_dir, cell.name, old.task_id, old.sample_index).clear()
            for path in _own_files(cell, old):
                _link(folder / path, cell.path / path)
            shutil.rmtree(folder)
        else:
            shutil.rmtree(kept := cell.path / "replaced" / folder.name, ignore_errors=True)
            kept.parent.mkdir(exist_ok=True)
            folder.rename(kept)
    with contextlib.suppress(OSError):
        waiting.rmdir()


def _own_files(cell: Cell, record: Record) -> list[Path]:
    """Relative to the cell. The run's shared images are never removed, so they are left out."""
    named = (*record.artifact_manifest.files, *record.logprob_files)
    paths = [path for path in map(Path, named) if ".." not in path.parts]
    return [path.relative_to(cell.name) for path in paths if path.is_relative_to(cell.name)]


def _link(source: Path, target: Path) -> None:
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, target)
        except OSError:  # Some file systems have no hard links.
            shutil.copyfile(source, target)
