"""The way to a run's files, from its own machine or from a host without its disk."""

import asyncio
import contextlib
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from proctor.core.errors import ProctorError, cannot_write
from proctor.core.record import Record
from proctor.store import logprobs, wire_log
from proctor.store.artifacts import AttemptFiles

PIECE = 2**20


class RunFolder:
    """A run's folder as the process that holds it serves it. Paths are relative to it."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir

    def _inside(self, path: str) -> Path:
        full = (self._run_dir / path).resolve()
        if not full.is_relative_to(self._run_dir.resolve()):
            raise ProctorError(f"{path} is outside the run's folder.")
        return full

    async def read_log(self, path: str) -> bytes:
        return wire_log.read_bytes(self._inside(path))

    async def read_logprobs(self, paths: list[str], call_index: int) -> bytes:
        """A frame of one call's tokens, from the first of these files that exists."""
        path = next(filter(Path.exists, map(self._inside, paths)), None)

        def read() -> bytes:
            found = logprobs.read(path) if path else ()
            return logprobs.frame(call_index, [t for index, t in found if index == call_index])[0]

        return (await asyncio.to_thread(read))[4:]

    async def read(self, path: str, offset: int) -> bytes:
        try:
            return _piece(self._inside(path), offset)
        except OSError as error:
            raise ProctorError(f"Cannot read {path}: {error.strerror}.") from None

    async def append(self, path: str, data: bytes) -> None:
        try:
            wire_log.append(self._inside(path), data)
        except OSError as error:
            raise cannot_write(error) from None

    async def write(self, path: str, offset: int, data: bytes, last: bool) -> None:
        """The file takes its place with its last piece."""
        target = self._inside(path)
        part = target.with_name(f".{target.name}.part")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # Two workers may be sending one image. They write equal bytes at equal offsets.
            if path.startswith("images/") and target.exists():
                return
            part.touch()
            with part.open("r+b") as out:
                out.seek(offset)
                out.write(data)
                if last:
                    out.truncate()
            if last:
                part.replace(target)
        except OSError as error:
            raise cannot_write(error) from None


@dataclass
class _Upload:
    """What a remote attempt has sent to the run's folder, or is sending."""

    latest: asyncio.Task[None] | None = None
    images: set[str] = field(default_factory=set)
    logprob_bytes: int = 0

    def add(self, send: Callable[[], Awaitable[None]]) -> None:
        """Send it once all before it has arrived."""

        async def in_turn(before: asyncio.Task[None] | None) -> None:
            if before:
                await before
            await send()

        self.latest = asyncio.create_task(in_turn(self.latest))


class RunFiles:
    """Gets an attempt's files into the run's folder. `remote` is that, if it is on another host.

    A reply's images and logprobs get there before its line of the wire log. Whichever process is
    killed, a reply that the log holds can therefore be used again whole.
    """

    def __init__(self, remote: RunFolder | None) -> None:
        self._remote = remote
        self._uploads = weakref.WeakKeyDictionary[AttemptFiles, _Upload]()

    @contextlib.contextmanager
    def working_folder(self, run_dir: Path) -> Iterator[Path]:
        """Where a row's files are written and read: the run's folder, or a stand-in for it."""
        if self._remote is None:
            yield run_dir
        else:
            with tempfile.TemporaryDirectory(prefix="proctor-") as scratch:
                yield Path(scratch)

    async def open_log(self, record: Record, files: AttemptFiles) -> wire_log.Writer:
        heading = wire_log.AttemptHeading(
            attempt_id=record.attempt_id,
            cell=record.cell,
            task_id=record.task_id,
            sample_index=record.sample_index,
            model=record.model,
        )
        if self._remote is None:
            earlier = wire_log.read_bytes(files.log_path)
            return wire_log.Writer(heading, earlier, partial(wire_log.append, files.log_path))
        earlier = await self._remote.read_log(files.sidecar(wire_log.FOLDER))
        return wire_log.Writer(heading, earlier, partial(self._send_line, self._remote, files))

    async def note_log(self, log: wire_log.Writer, record: Record, files: AttemptFiles) -> None:
        """Bring the record up to date with its log, and wait until all of that has arrived."""
        record.wire_log, record.wire_digest = files.sidecar(wire_log.FOLDER), log.attempt.digest
        record.spending = wire_log.spending(log.attempts)
        if (upload := self._uploads.pop(files, None)) and upload.latest:
            await asyncio.shield(upload.latest)

    def _send_line(self, remote: RunFolder, files: AttemptFiles, data: bytes) -> None:
        upload = self._uploads.setdefault(files, _Upload())
        for path in set(files.images.values()) - upload.images:
            upload.images.add(path)
            upload.add(partial(_send_file, remote, files.run_dir, path))
        upload.add(partial(remote.append, files.sidecar(wire_log.FOLDER), data))

    def spare_logprobs(self, files: AttemptFiles, attempt_id: str) -> None:
        """Keep the attempt's logprobs so far where a later attempt will look for them."""
        if (remote := self._remote) is None:
            files.keep_spare_logprobs(attempt_id)
            return
        upload = self._uploads.setdefault(files, _Upload())
        source = files.run_dir / files.logprobs

        async def send() -> None:
            while data := _piece(source, upload.logprob_bytes):
                upload.logprob_bytes += len(data)
                await remote.append(files.spare_logprobs(attempt_id), data)

        upload.add(send)

    async def send(self, record: Record, folder: Path) -> None:
        """Put the files that the record names in the run's folder."""
        if self._remote is None:
            return
        asked = {sha256 for e in record.exchanges if e.completed for sha256 in e.images}
        files = record.artifact_manifest.files
        for path in (*files, *record.logprob_files):
            # The images of a request went with its line of the wire log.
            if not (path.startswith("images/") and files[path] in asked):
                await _send_file(self._remote, folder, path)

    async def fetch(self, record: Record, folder: Path) -> None:
        """Put the artifacts that a scorer may read in the working folder."""
        if self._remote is None:
            return
        for path in record.artifact_manifest.files:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (folder / path).open("wb") as file:
                while file.write(await self._remote.read(path, file.tell())) == PIECE:
                    pass


def _piece(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(PIECE)


async def _send_file(remote: RunFolder, folder: Path, path: str) -> None:
    size = (folder / path).stat().st_size
    for offset in range(0, size or 1, PIECE):
        await remote.write(path, offset, _piece(folder / path, offset), offset + PIECE >= size)
