"""Which files a harness changed, found by listing the sandbox before and after it."""

import asyncio
import io
import shlex
import tarfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from proctor.api.sandbox import AGENT_FOLDER, TaskSandbox
from proctor.core.check import FileChange
from proctor.store.artifacts import AttemptFiles

MAX_LISTED = 500
MAX_SAVED = 200
MAX_SAVED_BYTES = 32 * 2**20
MAX_READ = 256 * 2**20

_NOT_FILES = ("/proc", "/sys", "/dev", "/.proctor-*", AGENT_FOLDER)
_LITTER = ("/.git/", "/__pycache__/", "/node_modules/", "/site-packages/", "/.pytest_cache/")


@dataclass(frozen=True)
class Listing:
    """Every file and link, with its size and the time of its last change, which cannot be set."""

    packed: bytes

    @classmethod
    async def of(cls, sandbox: TaskSandbox) -> "Listing":
        script = f"{find(sandbox)} -type f,l -printf '%s %C@ %p\\0' 2>/dev/null; true"
        listed = await sandbox.run_internal("list its files", script, limit=MAX_READ)
        # It is held for the whole attempt, and an image may have a million files.
        return cls(await asyncio.to_thread(zlib.compress, listed, 1))

    def files(self) -> dict[str, tuple[int, str]]:
        text = zlib.decompress(self.packed).decode(errors="replace")
        entries = (entry.split(" ", 2) for entry in text.split("\0"))
        return {e[2]: (int(e[0]), e[1]) for e in entries if len(e) == 3 and e[0].isdecimal()}


async def holding(sandbox: TaskSandbox, lines: Iterable[str]) -> dict[str, bytes]:
    """Text files of up to a MiB that hold one of these lines."""
    patterns = "\n".join(lines)[:50_000].strip()
    script = (
        f"{find(sandbox)} -type f -size -1025k -print0 2>/dev/null "
        f"| xargs -0 grep -IlsF -e {shlex.quote(patterns)} | head -n {MAX_SAVED}"
    )
    paths = await sandbox.run_internal("search its files", script) if patterns else b""
    return await read(sandbox, paths.decode(errors="replace").splitlines())


def find(sandbox: TaskSandbox) -> str:
    """The start of a `find` command over the sandbox's own files."""
    skipped = " -o ".join(f"-path {shlex.quote(path)}" for path in _NOT_FILES)
    return f"find {shlex.join(sandbox.writable)} \\( {skipped} \\) -prune -o"


def between(before: Listing, after: Listing) -> list[FileChange]:
    old, new = before.files(), after.files()
    changes = [FileChange(path, "removed") for path in old.keys() - new.keys()]
    for path, (size, _) in new.items() - old.items():
        changes.append(FileChange(path, "changed" if path in old else "added", size))
    return sorted(changes, key=lambda change: change.path)


async def read(sandbox: TaskSandbox, paths: Iterable[str]) -> dict[str, bytes]:
    """Those of these paths that are regular files."""
    if not (names := "".join(f"{path}\0" for path in paths)):
        return {}
    script = (
        f"tar -cPf - --hard-dereference --no-recursion --null -T - 2>/dev/null | head -c {MAX_READ}"
    )
    stdin = names.encode(errors="replace")
    packed = await sandbox.run_internal("read files", script, stdin=stdin, limit=MAX_READ)
    files = {}
    with suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
        for entry in filter(tarfile.TarInfo.isreg, archive):
            files[entry.name] = packed[entry.offset_data : entry.offset_data + entry.size]
    return files


async def keep(
    sandbox: TaskSandbox, changes: Sequence[FileChange], folders: Sequence[str], files: AttemptFiles
) -> list[FileChange]:
    """Save the changed files below `folders`, and list the changes that matter most."""

    def rank(change: FileChange) -> tuple[bool, bool]:
        inside = any(below(change.path, folder) for folder in folders)
        # An agent's own settings and history are its harness's to keep.
        own = change.path.startswith(f"{sandbox.home}/.")
        return not inside, own or any(part in change.path for part in _LITTER)

    listed = sorted(changes, key=rank)[:MAX_LISTED]
    wanted: dict[str, FileChange] = {}
    room = MAX_SAVED_BYTES
    for change in sorted(listed, key=lambda change: change.size):
        if not any(rank(change)) and change.change != "removed" and len(wanted) < MAX_SAVED:
            if (room := room - change.size) < 0:
                break
            wanted[change.path] = change
    await asyncio.to_thread(_save, await read(sandbox, wanted), wanted, files)
    return listed


def below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _save(
    found: Mapping[str, bytes], wanted: Mapping[str, FileChange], files: AttemptFiles
) -> None:
    for path, change in wanted.items():
        # An agent can nest folders deeper than this machine's limit on a path.
        with suppress(OSError, KeyError):
            change.saved_as = files.save(f"changed{path}", found[path])
