"""What all runtimes share: commands are lines for `sh`, and files travel through `tar`.

Both run inside the sandbox, so no path or link that an agent made is ever resolved on the host.
"""

import asyncio
import io
import posixpath
import re
import shlex
import tarfile
import time
from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from proctor.api.sandbox import Completed, Sandbox
from proctor.core.check import Files
from proctor.core.errors import SandboxError
from proctor.core.files import whole_characters
from proctor.options import Options
from proctor.options.sandbox import MIB, SANDBOX_OUTPUT

T = TypeVar("T")

WORKSPACE = "/workspace"
HOME = "/home/agent"
KILLED = 137
MAX_ARGUMENT = 128 * 1024 - 1
MAX_DOWNLOAD = 256 * MIB
INTERNAL_SECONDS = 120.0
"""For Proctor's own commands, which take milliseconds unless the sandbox is stuck."""


_PACK = """cd -P {folder} 2>/dev/null && [ "$PWD" = {folder} ] && [ -e {name} ] || exit 0
tar -cf - {name} | head -c {limit}"""


class ShellSandbox(Sandbox):
    def __init__(self, options: Options, workspace: str, home: str) -> None:
        self.workspace = workspace
        self.home = home
        self._output_limit = options[SANDBOX_OUTPUT]

    @abstractmethod
    async def _execute(
        self, script: str, stdin: bytes, timeout: float | None, limit: int
    ) -> Completed:
        """Run shell code, keeping up to `limit` bytes of each stream."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Completed:
        if isinstance(argv, str) or not argv:
            raise TypeError("a command is a list of words, such as ['sh', '-c', 'ls']")
        script = self._script(argv, env or {})
        return await self._execute(script, stdin, timeout, self._output_limit)

    def _script(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        variables = {"HOME": self.home, **env}
        _validate_command(argv, variables)
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        return f"cd {shlex.quote(self.workspace)} && export {exports} && exec {shlex.join(argv)}"

    async def put(self, files: Mapping[str, bytes]) -> None:
        if not files:
            return
        archive = pack({self._absolute(path): data for path, data in files.items()})
        await self.run_internal("write files", "exec tar -xmof - -C /", stdin=archive)

    async def get(self, path: str) -> dict[str, bytes]:
        folder, name = posixpath.split(self._absolute(path))
        script = _PACK.format(
            folder=shlex.quote(folder), name=shlex.quote(f"./{name}"), limit=MAX_DOWNLOAD + 1
        )
        packed = await self.run_internal(f"read {path}", script, limit=MAX_DOWNLOAD + 1)
        return await asyncio.to_thread(_unpack, packed, path) if packed else {}

    async def run_internal(
        self, goal: str, script: str, *, stdin: bytes = b"", limit: int = MIB
    ) -> bytes:
        """Run shell code of Proctor's own, which has to succeed, and return its output."""
        done = await self._execute(script, stdin, INTERNAL_SECONDS, limit)
        if done.exit_code != 0:
            cause = done.stderr.decode(errors="replace").strip()[-500:]
            cause = "no answer in time" if done.timed_out else cause
            raise SandboxError(
                f"Cannot {goal} in the sandbox: {cause or f'exit code {done.exit_code}'}. "
                "Check the free disk space and the --sandbox-* limits."
            )
        return done.stdout

    def _absolute(self, path: str) -> str:
        absolute = posixpath.normpath(posixpath.join(self.workspace, path))
        inside = f"{absolute}/".startswith(f"{self.workspace.rstrip('/')}/")
        if "\0" in path or not (inside or posixpath.isabs(path)):
            raise SandboxError(f"{path!r} is not a path inside the sandbox's workspace.")
        return absolute


async def shielded(work: Awaitable[T]) -> T:
    """Await cleanup that has to finish, however often the caller is cancelled meanwhile."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        if not task.cancelled():
            task.exception()  # Cancellation outranks it, and asyncio would log it as unseen.
        raise cancelled
    return task.result()


def encode(script: str) -> bytes:
    """Text from a model or a dataset can hold half of a surrogate pair."""
    return whole_characters(script).encode()


def _validate_command(argv: Sequence[str], env: Mapping[str, str]) -> None:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise SandboxError(f"{name!r} cannot be the name of an environment variable.")
    for word in (*argv, *(f"{name}={value}" for name, value in env.items())):
        if "\0" in word or len(encode(word)) > MAX_ARGUMENT:
            raise SandboxError(
                f"An argument or variable of {argv[0][:80]} has a NUL byte, or is longer than "
                f"Linux's limit of {MAX_ARGUMENT} bytes. Pass it as a file or on standard input."
            )


def pack(files: Files, uid: int = 0, gid: int = 0) -> bytes:
    """A tar archive of these files, by absolute path. A script stays executable."""

    def owned(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.uid, entry.gid, entry.uname, entry.gname = uid, gid, "", ""
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return None if "__pycache__" in entry.name.split("/") else entry

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, content in files.items():
            name = path.lstrip("/") or "."
            if isinstance(content, Path):
                try:
                    archive.add(content.resolve(), name, filter=owned)
                except OSError as error:
                    raise SandboxError(
                        f"The task's file {path} cannot be read: {error}.", reason="bad_task"
                    ) from error
                continue
            data = encode(content) if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), int(time.time())
            entry.mode = 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(owned(entry) or entry, io.BytesIO(data))
    return buffer.getvalue()


def _unpack(packed: bytes, path: str) -> dict[str, bytes]:
    too_large = SandboxError(
        f"{path} holds more than {MAX_DOWNLOAD // MIB} MiB, which is the most that is read from a "
        "sandbox at once. Read a smaller part of it.",
        reason="download_too_large",
    )
    if len(packed) > MAX_DOWNLOAD:
        raise too_large
    files: dict[str, bytes] = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:", errors="replace") as archive:
            for entry in archive:
                if entry.islnk() and entry.linkname in files:
                    files[entry.name] = files[entry.linkname]
                elif entry.isreg() and not entry.issparse():
                    files[entry.name] = packed[entry.offset_data : entry.offset_data + entry.size]
    except tarfile.TarError as error:
        raise SandboxError(f"Cannot read {path} from the sandbox: {error}.") from None
    if sum(map(len, files.values())) > MAX_DOWNLOAD:
        raise too_large
    # The agent may have replaced tar, and callers turn these names into paths.
    parts = {name: posixpath.normpath(name).lstrip("/").split("/") for name in files}
    return {
        "/".join(parts[name][1:] or parts[name]): data
        for name, data in files.items()
        if ".." not in parts[name]
    }
