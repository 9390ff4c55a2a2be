"""A run as one file, whose rows open only for someone who has their dataset. See docs/audit.md.

It is a zip file. `contents.json` is public. Every other member is compressed and then encrypted
with AES-GCM: a row under a key from its own content, an image under one from its own hash, and
the run's other files under one from all the rows' keys.
"""

import hashlib
import hmac
import secrets
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct
from msgspec.structs import replace

from proctor.audit.records import Tasks
from proctor.core.errors import ProctorError
from proctor.core.files import file_sha256, safe_name, scratch_folder, write_atomically
from proctor.core.record import Manifest, Record, Status
from proctor.core.task import Task
from proctor.store import Cell, digest
from proctor.store.cells import cells_in

FORMAT = 1
_CONTENTS, _RUN = "contents.json", "run"
_MOST_GROWTH = 200
"""A pack that would unpack to more than this many times its size, and 64 MiB, is refused."""
_NONCE_BYTES = 12
_OF_A_ROW = ("tasks", "wire", "artifacts", "logprobs", "logprobs_int16")

TasksOf = Callable[[Manifest], Tasks | None]
Files = tuple[dict[str, bytes], dict[str, str]]
"""By path in the run: the content of each file, and the hash of each image."""


class PackedRow(Struct):
    task_id: str
    scores: dict[int, tuple[Status, float | None, bool | None]]
    """Each sample's status and score, and whether it is correct."""
    basis: list[str]
    """Which parts of the first sample's task its key is made from."""


class PackedCell(Struct):
    manifest: Manifest
    rows: list[PackedRow]


class Contents(Struct):
    """What anyone can read."""

    format: int
    run_id: str
    digest: str
    salt: bytes
    cells: list[PackedCell]


def _of_record(record: Record) -> dict[str, object]:
    images = [entry["sha256"] for entry in record.facts.get("image_proof") or ()]
    parts = {"prompt": record.problem, "options": record.options}
    return parts | {k: v for k, v in (("task", record.task_key), ("images", images)) if v}


def _of_task(task: Task, basis: list[str]) -> dict[str, object]:
    parts: dict[str, Callable[[], object]] = {
        "prompt": lambda: task.prompt,
        "options": lambda: list(map(str, task.options)),
        "task": task.fingerprint,
        "images": lambda: [hashlib.sha256(one.read()).hexdigest() for one in task.attachments],
    }
    return {name: part() for name, part in parts.items() if name in basis}


def _key(salt: bytes, secret: object) -> bytes:
    return hmac.digest(salt, msgspec.json.encode(secret, order="sorted"), "sha256")


def _name(key: bytes) -> str:
    return hmac.digest(key, b"name", "sha256").hex()[:32]


def _public(cell: Cell) -> tuple[PackedCell, list[dict[str, object]]]:
    """What the pack shows of a cell, and the secret of each of its rows."""
    rows, hidden = [], []
    for task_id in cell.manifest.expected_task_ids:
        if records := dict(sorted(cell.read(task_id).items())):
            scores = {n: (r.score_status, r.score, r.correct) for n, r in records.items()}
            hidden.append(_of_record(records[min(records)]))
            rows.append(PackedRow(task_id, scores, sorted(hidden[-1])))
    # A warning may quote a row, and the first prompt's digest would confirm a guess at it.
    manifest = cell.manifest
    identity = {k: v for k, v in manifest.identity.items() if not k.startswith("prompt text of")}
    shown = replace(manifest, identity=identity, dataset=replace(manifest.dataset, warnings=[]))
    return PackedCell(shown, rows), hidden


def write(run_dir: Path, file: BinaryIO) -> Contents:
    """Pack a run. Raises ProctorError."""
    digest.require_intact(run_dir)
    contents = Contents(FORMAT, run_dir.name, digest.read(run_dir), secrets.token_bytes(32), [])
    images = {path.stem: path for path in run_dir.glob("images/*")}
    owned, row_keys = _by_row(run_dir), []
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, key: bytes, data: bytes) -> None:
            nonce = secrets.token_bytes(_NONCE_BYTES)
            sealed = AESGCM(key).encrypt(nonce, zlib.compress(data), name.encode())
            archive.writestr(zipfile.ZipInfo(name), nonce + sealed)

        def add_files(name: str, key: bytes, paths: list[Path]) -> None:
            hashes = {path.relative_to(run_dir).as_posix(): file_sha256(path) for path in paths}
            pictures = {path: sha256 for path, sha256 in hashes.items() if sha256 in images}
            others = {path: (run_dir / path).read_bytes() for path in hashes.keys() - pictures}
            add(name, key, msgspec.msgpack.encode((others, pictures)))

        for cell in cells_in(run_dir):
            public, hidden = _public(cell)
            contents.cells.append(public)
            for row, secret in zip(public.rows, hidden, strict=True):
                row_keys.append(key := _key(contents.salt, [cell.name, row.task_id, secret]))
                paths = owned.pop((cell.name, safe_name(row.task_id)), [])
                add_files(_name(key), key, paths)
        if not row_keys:
            raise ProctorError(f"{run_dir} has no record yet. Resume the run, and pack it then.")
        rest = [path for paths in owned.values() for path in paths]
        add_files(_RUN, _key(contents.salt, row_keys), [*rest, *images.values()])
        for sha256, path in images.items():
            add(_name(key := _key(contents.salt, sha256)), key, path.read_bytes())
        archive.writestr(_CONTENTS, msgspec.json.encode(contents), zipfile.ZIP_DEFLATED)
    return contents


def _by_row(run_dir: Path) -> dict[tuple[str, str], list[Path]]:
    """The run's files by cell and row, and under ("", "") those of no row."""
    found = defaultdict(list)
    for path in sorted(run_dir.rglob("*")):
        parts = path.relative_to(run_dir).parts
        of_run = len(parts) > 1 or (path.suffix == ".json" and path.stem != "audit")
        if of_run and parts[0] != "images" and path.is_file() and not path.is_symlink():
            stem = path.stem if len(parts) == 3 else "".join(parts[2:3])
            is_rows = len(parts) > 2 and parts[1] in _OF_A_ROW
            found[(parts[0], stem) if is_rows else ("", "")].append(path)
    return found


class _Reader:
    """Reads members, and never more bytes than a real pack of this size could hold."""

    def __init__(self, archive: zipfile.ZipFile, size: int, folder: Path) -> None:
        self._archive, self.folder = archive, folder
        self._room = min(_MOST_GROWTH * size + 2**26, shutil.disk_usage(folder).free)
        with archive.open(_CONTENTS) as public:
            data = self._counted(public.read(min(self._room, 2**28) + 1))
        if (found := msgspec.json.decode(data, type=_Versioned).format) != FORMAT:
            raise ValueError(f"it has format {found}, so upgrade pytest-proctor")
        self.contents = msgspec.json.decode(data, type=Contents)
        self._images: dict[str, Path] = {}

    def _counted(self, data: bytes) -> bytes:
        self._room -= len(data)
        if self._room < 0:
            raise ValueError("it would unpack to far more than its size")
        return data

    def has(self, name: str) -> bool:
        return name in self._archive.NameToInfo

    def _open(self, name: str, key: bytes) -> bytes:
        if self._archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError("a part is not stored as it should be")
        data = self._archive.read(name)
        packed = AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], name.encode())
        return self._counted(zlib.decompressobj().decompress(packed, self._room + 1))

    def extract(self, name: str, key: bytes) -> None:
        others, pictures = msgspec.msgpack.decode(self._open(name, key), type=Files)
        for path, content in others.items():
            write_atomically(self.inside(path), content)
        for path, sha256 in pictures.items():
            target, image_key = self.inside(path), _key(self.contents.salt, sha256)
            if sha256 in self._images:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.hardlink_to(self._images[sha256])
            else:
                write_atomically(target, self._open(_name(image_key), image_key))
                self._images[sha256] = target

    def inside(self, path: str) -> Path:
        parts = PurePosixPath(path).parts
        if not parts or path.startswith("/") or ".." in parts or {"\\", ":", "\0"} & set(path):
            raise ValueError(f"it names the path {path[:80]!r}")
        return self.folder / path


class _Versioned(Struct):
    format: int


@contextmanager
def _reading(file: Path) -> Iterator[_Reader]:
    damage = (zipfile.BadZipFile, zlib.error, InvalidTag, msgspec.MsgspecError, EOFError)
    try:
        with zipfile.ZipFile(file) as archive:
            reader = _Reader(archive, file.stat().st_size, scratch_folder())
            reader.folder /= safe_name(reader.contents.run_id)
            yield reader
    except (*damage, ValueError, KeyError, RuntimeError, OSError) as error:
        cause = str(error) or "a part has been changed"
        raise ProctorError(
            f"{file} is damaged, or is no pack ({cause[:200]}). Ask for a new `proctor pack`."
        ) from None


def contents(file: Path) -> Contents:
    """Raises ProctorError."""
    with _reading(file) as reader:
        return reader.contents


def unpack(file: Path, tasks_of: TasksOf | None) -> Path:
    """The run's folder, which lasts as long as this process. Raises ProctorError.

    Without `tasks_of`, it holds only what is public: ids, scores and settings.
    """
    with _reading(file) as reader:
        public = reader.contents
        if tasks_of is None:
            for cell in public.cells:
                _write_public(reader, cell)
            return reader.folder
        row_keys = [key for cell in public.cells for key in _row_keys(reader, cell, tasks_of)]
        for key in row_keys:
            reader.extract(_name(key), key)
        reader.extract(_RUN, _key(public.salt, row_keys))
        whole = [_public(cell)[0] for cell in cells_in(reader.folder)]
        if _claims(whole) != _claims(public.cells) or digest.read(reader.folder) != public.digest:
            raise ValueError("the scores, settings or digest that it shows are not its run's")
        return reader.folder


def _claims(cells: list[PackedCell]) -> list[object]:
    named = ("cell", "model", "agent_name", "settings", "expected_task_ids", "num_samples")
    return [(cell.rows, [getattr(cell.manifest, name) for name in named]) for cell in cells]


def _row_keys(reader: _Reader, cell: PackedCell, tasks_of: TasksOf) -> Iterator[bytes]:
    name = cell.manifest.benchmark_name
    if (tasks := tasks_of(cell.manifest)) is None:
        raise ProctorError(f"The pack has rows of {name}. Give --data {name}=SOURCE to open them.")
    for row in cell.rows:
        task = tasks(row.task_id, min(row.scores))
        secret = _of_task(task, row.basis) if task else None
        key = _key(reader.contents.salt, [cell.manifest.cell, row.task_id, secret])
        if not reader.has(_name(key)):
            data = cell.manifest.dataset
            revision = f" at revision {data.revision}" if data.revision else ""
            raise ProctorError(
                f"The row {row.task_id} of {name} does not open with this data. The run read "
                f"{data.source}{revision}. If you gave that, the pack is damaged."
            )
        yield key


def _write_public(reader: _Reader, packed: PackedCell) -> None:
    cell = Cell(reader.inside(safe_name(packed.manifest.cell)), packed.manifest)
    if len(packed.manifest.expected_task_ids) * packed.manifest.num_samples > 10**7:
        raise ValueError("it plans more attempts than any run has")
    cell.save_manifest()
    for row in packed.rows:
        for sample, (status, score, correct) in row.scores.items():
            record = Record(task_id=row.task_id, sample_index=sample, score_status=status)
            record.score, record.correct, record.lacks = score, correct, ["text"]
            record.predicted = "(encrypted)" if record.scored else None
            cell.save(record)
