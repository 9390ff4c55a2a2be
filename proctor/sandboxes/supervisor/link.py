"""The host's end of a sandbox's supervisor: named pipes in a folder that the sandbox can read.

An engine's own `exec` costs a few tenths of a second, cannot stop what it started, and ends with
the engine. These pipes cost milliseconds, and close when their owner dies.
"""

import asyncio
import itertools
import os
import secrets
import shlex
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from proctor.api.sandbox import Completed
from proctor.core.errors import SandboxError
from proctor.sandboxes.output import Capture
from proctor.sandboxes.shell import KILLED, encode

_KILL_SECONDS = 5.0
_READ_BYTES = 1024**2

# The outer shell survives the command, to report how it ended.
_COMMAND = """exec 3>{stem}.status
echo "pid $$" >&3
(exec 3>&- <{stem}.in >{stem}.out 2>{stem}.err
{script}
)
echo "exit $?" >&3
"""


class _Pipe:
    """A named pipe that the event loop reads until its last writer has closed it."""

    def __init__(self, path: Path, receive: Callable[[bytes], None]) -> None:
        self.receive = receive
        self._loop = asyncio.get_running_loop()
        self.ended = self._loop.create_future()
        self._descriptor = _open_pipe(path, os.O_RDONLY)
        self._loop.add_reader(self._descriptor, self.read)

    def read(self) -> None:
        if not self.ended.done():
            with suppress(BlockingIOError):
                if data := os.read(self._descriptor, _READ_BYTES):
                    self.receive(data)
                else:
                    self.close()

    def close(self) -> None:
        if not self.ended.done():
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self.ended.set_result(None)


class _Replies(_Pipe):
    """Lines of two words. The sandbox can write anything here, so only expected ones are kept."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, self._parse)
        self._partial = b""
        self._expected: dict[str, asyncio.Future[str]] = {}

    def expect(self, start: str) -> asyncio.Future[str]:
        """The second word of the next line that is `start`, or has it as its first word."""
        if start not in self._expected:
            self._expected[start] = self._loop.create_future()
        return self._expected[start]

    def forget(self, start: str) -> None:
        self._expected.pop(start, None)

    def _parse(self, data: bytes) -> None:
        *lines, rest = (self._partial + data).split(b"\n")
        self._partial = rest[-100:]
        for line in lines:
            text = line.decode(errors="replace")
            verb, _, word = text.partition(" ")
            if future := self._expected.pop(text, None) or self._expected.pop(verb, None):
                future.set_result(word)


class Link:
    def __init__(self, folder: Path, mounted_at: str) -> None:
        self.folder = folder
        self.mounted_at = mounted_at
        self.token = secrets.token_hex(8)
        self._numbers = itertools.count(1)
        self._pipes: list[_Pipe] = []
        folder.mkdir()
        # The sandbox's user may not be ours. On the host, the parent folder keeps others out.
        folder.chmod(0o755)
        for name in ("supervisor.sh", "bridge.py"):
            self.share(name, Path(__file__).with_name(name).read_bytes())
        self._events = _Replies(folder / "events")
        self._ready, self._unfit = self._events.expect("ready"), self._events.expect("unfit")
        self._control: int | None = _open_pipe(folder / "control", os.O_RDWR)

    def supervisor(self, workspace: str, shell: str = "/bin/sh") -> list[str]:
        """The command with which the sandbox has to start."""
        return [shell, f"{self.mounted_at}/supervisor.sh", self.token, workspace, shell]

    def share(self, name: str, data: bytes) -> None:
        (self.folder / name).write_bytes(data)
        (self.folder / name).chmod(0o644)

    async def ready(self, timeout: float, *failures: asyncio.Future[bytes]) -> bool:
        await _first(self._ready, self._unfit, self._events.ended, *failures, timeout=timeout)
        if self._unfit.done():
            raise SandboxError(
                "The sandbox has no tar or mkdir, or no writable home. Add them to its image.",
                permanent=True,
            )
        return self._ready.done()

    async def execute(
        self, script: str, stdin: bytes, timeout: float | None, limit: int
    ) -> Completed:
        number = next(self._numbers)
        stdout, stderr = Capture(limit), Capture(limit)
        with ExitStack() as stack:
            stack.callback(self._tidy, number)
            try:
                stem = shlex.quote(f"{self.mounted_at}/{number}")
                self.share(f"{number}.in", stdin)
                self.share(f"{number}.sh", encode(_COMMAND.format(stem=stem, script=script)))
                status = _Replies(self.folder / f"{number}.status")
                stack.callback(status.close)
                for suffix, capture in (("out", stdout), ("err", stderr)):
                    self._pipes.append(_Pipe(self.folder / f"{number}.{suffix}", capture.add))
                    stack.callback(_release, self._pipes[-1])
            except OSError as error:
                raise cannot_prepare(error) from error
            exit_code = await self._supervise(number, status, timeout)
        return Completed(
            KILLED if exit_code is None else exit_code,
            stdout.value(),
            stderr.value(),
            timed_out=exit_code is None,
            truncated=stdout.truncated or stderr.truncated,
            stdout_truncated=stdout.truncated,
        )

    def close(self) -> None:
        """Hang up, which ends the sandbox."""
        if self._control is not None:
            # Closing is not enough while another process, such as a fork of ours, holds the pipe.
            with suppress(BlockingIOError):
                os.write(self._control, b"stop\n")
            os.close(self._control)
            self._control = None
        for pipe in (self._events, *self._pipes):
            pipe.close()

    async def _supervise(self, number: int, status: _Replies, timeout: float | None) -> int | None:
        """The command's exit code, or None if it had to be stopped."""
        pid, code = status.expect("pid"), status.expect("exit")
        refused, restarted = (self._events.expect(e) for e in (f"refused {number}", "restarted"))
        ends = (status.ended, refused, self._events.ended)
        self._send(f"start {number}")
        try:
            async with asyncio.timeout(timeout):
                await _first(pid, restarted, *ends)
                if not pid.done():
                    # A supervisor that could not fork has dropped the request.
                    await _first(pid, *ends, timeout=_KILL_SECONDS)
                if pid.done():
                    await _first(code, *ends)
        except TimeoutError:
            await self._kill(number, pid)
            return None
        except asyncio.CancelledError:
            await self._kill(number, pid)
            raise
        finally:
            self._events.forget(f"refused {number}")
        if code.done() and code.result().isdecimal():
            return int(code.result()[:3])
        # Either the whole sandbox is going down, or only the command's shell was killed.
        if pid.done() and await self._ask("sweep", "swept", number):
            return KILLED
        if self._events.ended.done():
            raise _stopped()
        raise SandboxError(
            "The sandbox cannot start another process. Raise --sandbox-processes if the agent "
            "needs more.",
            reason="sandbox_exhausted",
        )

    async def _kill(self, number: int, pid: asyncio.Future[str]) -> None:
        await _first(pid, self._events.ended, timeout=_KILL_SECONDS)
        # `kill -1` would mean every process.
        if pid.done() and pid.result().isdecimal() and int(pid.result()) > 1:
            await self._ask("kill", "killed", number, pid.result())
        await self._ask("sweep", "swept", number)

    async def _ask(self, verb: str, reply: str, number: int, pid: str = "") -> bool:
        if self._events.ended.done():
            return False
        answer = self._events.expect(f"{reply} {number}")
        self._send(f"{verb} {number} {pid}")
        await _first(answer, self._events.ended, timeout=_KILL_SECONDS)
        return answer.done()

    def _send(self, line: str) -> None:
        if self._control is None or self._events.ended.done():
            raise _stopped()
        with suppress(BlockingIOError):  # Nothing reads a full pipe, and the wait will time out.
            os.write(self._control, f"{line}\n".encode())

    def _tidy(self, number: int) -> None:
        for suffix in ("sh", "in", "out", "err", "status"):
            (self.folder / f"{number}.{suffix}").unlink(missing_ok=True)
        self._pipes = [pipe for pipe in self._pipes if not pipe.ended.done()]


def cannot_prepare(error: OSError) -> SandboxError:
    return SandboxError(
        f"Cannot prepare the sandbox's files: {error}. Check the free space in the temporary "
        "folder, and the limit on open files (ulimit -n)."
    )


def _stopped() -> SandboxError:
    return SandboxError(
        "The sandbox stopped during the attempt: it was killed, or its engine was stopped. "
        "Check the engine and the machine's memory, then resume the run.",
        reason="sandbox_stopped",
    )


def _release(pipe: _Pipe) -> None:
    """Take what is waiting. A server that the command left running may go on printing."""
    pipe.read()
    pipe.read()
    pipe.receive = lambda _: None


def _open_pipe(path: Path, mode: int) -> int:
    os.mkfifo(path)
    path.chmod(0o666)
    return os.open(path, mode | os.O_NONBLOCK)


async def _first(
    *futures: asyncio.Future[str] | asyncio.Future[bytes] | asyncio.Future[None],
    timeout: float | None = None,
) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
