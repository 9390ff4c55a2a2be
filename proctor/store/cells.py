"""A run's folder: finding its cells, and reading and saving their records."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.files import safe_name, write_atomically, write_json
from proctor.core.record import FORMAT_VERSION, Json, Manifest, Record, now
from proctor.store import old_runs

MANIFEST = "run_manifest.json"
SUMMARY = "summary.json"

# Where a task's newer samples wait while its own file is too large to rewrite for each of them.
_APART = "unjoined"
_REWRITTEN_BYTES = 64 * 1024

_records = msgspec.json.Decoder(list[Record])
_entries = msgspec.json.Decoder(list[msgspec.Raw])


def _read_file(file: str) -> tuple[list[Record], bool]:
    """The records that can be read from a file, and whether they are all that it holds."""
    try:
        with open(file, "rb", buffering=0) as opened:  # noqa: PTH123 - a Path costs as much again.
            data = opened.read()
    except FileNotFoundError:
        return [], True
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        records = _records.decode(data)
        if all(record.format_version == FORMAT_VERSION for record in records):
            return records, True
    try:
        entries = _entries.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return [], False
    records = []
    for entry in entries:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            records.append(old_runs.decode(entry, "record", Record, file))
    return records, len(records) == len(entries)


@dataclass
class Cell:
    """The folder of one benchmark setting run with one harness."""

    path: Path
    manifest: Manifest
    recording: Path | None = None
    """The recording that it was opened from, if it was."""
    _last_task: tuple[str, dict[int, Record]] = field(
        default_factory=lambda: ("", {}), init=False, repr=False, compare=False
    )

    @classmethod
    def open(cls, path: Path) -> Cell:
        file = path / MANIFEST
        try:
            return cls(path, old_runs.decode(file.read_bytes(), "manifest", Manifest, file))
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ProctorError(
                f"Cannot read {file}: {error}. Restore it from a copy, or delete it and resume "
                "the run with its original settings: the records beside it are kept."
            ) from error

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def opened_as(self) -> Path:
        """What a command is given to open it again."""
        return self.recording or self.path

    @property
    def run_dir(self) -> Path:
        """The folder to which every path in a record is relative."""
        return self.path.parent

    def task_file(self, task_id: str) -> Path:
        return self.path / "tasks" / f"{safe_name(task_id)}.json"

    def read(self, task_id: str) -> dict[int, Record]:
        """A task's records by sample. Damaged and foreign ones count as missing."""
        return self._read(task_id)[0]

    def _read(self, task_id: str) -> tuple[dict[int, Record], bool]:
        """The usable records, and whether they are all that the task's file holds."""
        stem = safe_name(task_id)
        found, whole = _read_file(f"{self.path}/tasks/{stem}.json")
        records = {record.sample_index: record for record in found if record.task_id == task_id}
        whole = whole and len(records) == len(found)
        for file in (
            (self.path / _APART / stem).glob("*.json") if self.manifest.num_samples > 1 else ()
        ):
            records |= {r.sample_index: r for r in _read_file(str(file))[0] if r.task_id == task_id}
        return records, whole

    def sample(self, task_id: str, index: int) -> Record | None:
        """One record. A task's file is read once for all samples that are asked for in a row."""
        last, unread = self._last_task
        if last != task_id or index not in unread:
            unread = self.read(task_id)
            self._last_task = (task_id, unread)
        return unread.pop(index, None)

    def all_records(self) -> Iterator[Record]:
        """Each record in the folder, planned or not, in no order."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self.path / "tasks"):  # noqa: PTH208 - as in `_read_file`.
                found = _read_file(f"{self.path}/tasks/{name}")[0] if name[0] != "." else ()
                yield from (r for r in found if f"{safe_name(r.task_id)}.json" == name)
        for file in self.path.glob(f"{_APART}/*/*.json"):
            yield from _read_file(str(file))[0]

    def records(self) -> Iterator[Record]:
        """Each planned record that exists, once, in the plan's order, one file at a time."""
        for task_id in self.manifest.expected_task_ids:
            for index, record in sorted(self.read(task_id).items()):
                if 0 <= index < self.manifest.num_samples:
                    yield record

    def save(self, record: Record) -> None:
        """Add or replace one sample. The caller holds the run's lock."""
        self._last_task = ("", {})
        file = self.task_file(record.task_id)
        records, whole = self._read(record.task_id)
        if not whole:
            copy = self.path / "damaged" / f"{file.name}.{now().replace(':', '')}"
            write_atomically(copy, file.read_bytes())
        records[record.sample_index] = record
        write_json(file, [records[index] for index in sorted(records)])
        if self.manifest.num_samples > 1:
            shutil.rmtree(self.path / _APART / file.stem, ignore_errors=True)

    def save_quickly(self, record: Record) -> bool:
        """As `save`, but beside a large file and not in it. If so, call `join` before the end."""
        self._last_task = ("", {})
        file, apart = self.task_file(record.task_id), self.path / _APART / safe_name(record.task_id)
        if (
            self.manifest.num_samples > 1
            and file.exists()
            and file.stat().st_size > _REWRITTEN_BYTES
        ):
            write_json(apart / f"{record.sample_index}.json", [record])
            return True
        self.save(record)
        return False

    def join(self, task_id: str | None = None) -> None:
        """Put the samples that were saved apart into their task's file: one task's, or all."""
        for folder in list((self.path / _APART).glob(safe_name(task_id) if task_id else "*")):
            waiting = (r for file in folder.glob("*.json") for r in _read_file(str(file))[0])
            if record := next(waiting, None):
                self.save(record)
        with suppress(OSError):
            (self.path / _APART).rmdir()

    def saved_summary(self) -> Json | None:
        """The figures that were last written. None if they are missing or damaged."""
        file = self.path / SUMMARY
        try:
            return old_runs.decode(file.read_bytes(), "summary", Json, file)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def save_manifest(self) -> None:
        write_json(self.path / MANIFEST, self.manifest)


def cells_in(run_dir: Path) -> list[Cell]:
    return [Cell.open(file.parent) for file in sorted(run_dir.glob(f"*/{MANIFEST}"))]


@contextmanager
def locked(run_dir: Path) -> Iterator[None]:
    """Be the run's only writer. The system drops the lock when its holder dies."""
    from filelock import FileLock, Timeout

    run_dir.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run_dir / ".lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ProctorError(
            f"Another process is writing to {run_dir}. Wait for it, or choose another --run-id."
        ) from None
    try:
        yield
    finally:
        lock.release()
