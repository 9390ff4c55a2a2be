"""Commands in a ROCK sandbox. Its `execute` is short-lived and carries only text.

So each command runs detached, with its streams in files, and is polled. Bytes travel as base64.
"""

from __future__ import annotations

import asyncio
import base64
import itertools
import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from proctor.api.sandbox import Completed
from proctor.core.errors import SandboxError
from proctor.options import Options
from proctor.sandboxes.output import splice
from proctor.sandboxes.shell import HOME, KILLED, WORKSPACE, ShellSandbox, encode

if TYPE_CHECKING:
    from proctor.sandboxes.rock.client import Client

_POLL_SECONDS = 20.0
_STOP_SECONDS = 30.0
_INLINE_BYTES = 32 * 1024
_CHUNK_BYTES = 4 * 1024**2

# `mkdir` succeeds once, so a request that is sent again does not start the command again.
_START = """if mkdir started 2>/dev/null; then
PROCTOR_COMMAND=$PWD/ setsid /bin/sh -c '/bin/sh script <in >out 2>err; echo $? >code' \\
    </dev/null >/dev/null 2>&1 &
echo $! >pid
fi"""
# Its answer is the exit code or `running`, and the two sizes. A zombie counts as ended.
_WAIT = """waiting='while [ ! -s code ] && grep -qs ") [^Z]" /proc/$0/stat; do sleep 0.05; done'
timeout {seconds:.2f} /bin/sh -c "$waiting" $(cat pid) && state=$(grep -s . code || echo {killed})
echo "${{state:-running}}" $(stat -c %s out err 2>/dev/null || echo 0 0)"""
_KILL = """marked=$(grep -lsF "PROCTOR_COMMAND=$PWD/" /proc/[0-9]*/environ | cut -d/ -f3)
for pid in $(cat pid) $marked; do kill -s KILL -- "-$pid" "$pid" 2>/dev/null; done; true"""


class RockSandbox(ShellSandbox):
    def __init__(self, options: Options, client: Client) -> None:
        super().__init__(options, WORKSPACE, HOME)
        self._client = client
        self._numbers = itertools.count(1)
        self._finished: list[str] = []

    async def _execute(
        self, script: str, stdin: bytes, timeout: float | None, limit: int
    ) -> Completed:
        folder = f"/tmp/.proctor/{next(self._numbers)}"
        steps = [f"rm -rf {' '.join(self._finished)}; mkdir -p {folder} && cd {folder} || exit"]
        self._finished = []
        for name, data in (("script", encode(script)), ("in", stdin)):
            steps.append(await self._write(f"{folder}/{name}", data))
        try:
            state, *sizes = await self._run(folder, "\n".join([*steps, _START]), timeout)
        except asyncio.CancelledError:
            with suppress(SandboxError, TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._client.shell(f"cd {folder} || exit 0\n{_KILL}")
            raise
        if state == "running":
            await self._client.shell(f"cd {folder} || exit\n{_KILL}")
        stdout, stderr = [
            await self._output(f"{folder}/{name}", int(size), limit)
            for name, size in zip(("out", "err"), sizes, strict=True)
        ]
        self._finished.append(folder)
        return Completed(
            KILLED if state == "running" else int(state),
            stdout,
            stderr,
            timed_out=state == "running",
            truncated=max(map(int, sizes)) > limit,
            stdout_truncated=int(sizes[0]) > limit,
        )

    async def _write(self, path: str, data: bytes) -> str:
        """Shell code after which the file is there, whole."""
        if len(data) <= _INLINE_BYTES:
            text = base64.b64encode(data).decode()
            return f"[ -d started ] || echo {text} | base64 -d >{path} || exit"
        await self._client.upload(path, data)
        return f"[ $(stat -c %s {path}) = {len(data)} ] || {{ echo cut upload >&2; exit 1; }}"

    async def _run(self, folder: str, start: str, timeout: float | None) -> list[str]:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = max(min(_POLL_SECONDS, deadline - time.monotonic()), 0.01)
            waiting = _WAIT.format(seconds=seconds, killed=KILLED)
            words = (await self._client.shell(f"{start}\n{waiting}")).split()
            if len(words) != 3 or not all(w.isdecimal() or w == "running" for w in words):
                raise SandboxError(f"ROCK gave an unreadable state for a command: {words[:5]}.")
            if words[0] != "running" or time.monotonic() >= deadline:
                return words
            start = f"cd {folder} || exit"

    async def _output(self, path: str, size: int, limit: int) -> bytes:
        if size <= limit:
            return await self._read(path, 0, size)
        head = await self._read(path, 0, limit // 2)
        return splice(head, await self._read(path, size - (limit - limit // 2), size), size)

    async def _read(self, path: str, start: int, end: int) -> bytes:
        pieces = []
        for offset in range(start, end, _CHUNK_BYTES):
            count = min(_CHUNK_BYTES, end - offset)
            reading = f"tail -c +{offset + 1} {path} | head -c {count} | base64 -w 0"
            text = await self._client.shell(reading)
            piece = b""
            with suppress(ValueError):
                piece = base64.b64decode(text, validate=True)
            if len(piece) != count:
                raise SandboxError(f"ROCK returned {len(piece)} of {count} bytes of an output.")
            pieces.append(piece)
        return b"".join(pieces)
