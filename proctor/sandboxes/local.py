"""Runtimes without an engine, whose sandbox is a child process that uses the host's programs."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from proctor.api.sandbox import Runtime, Sandbox
from proctor.core.errors import SandboxError
from proctor.sandboxes import owner
from proctor.sandboxes.shell import shielded
from proctor.sandboxes.supervisor.link import Link, cannot_prepare
from proctor.sandboxes.supervisor.sandbox import MOUNT, START_SECONDS, SupervisedSandbox, open_link

if TYPE_CHECKING:
    from proctor.witness.calls import ModelCalls

S = TypeVar("S", bound=SupervisedSandbox)

_EXIT_SECONDS = 3.0
# The folder goes even if Proctor is killed, because the supervisor ends when its pipe closes.
_THEN_REMOVE = '"$@"; rm -rf "$0"'


class LocalRuntime(Runtime):
    mounts: bool
    """Whether the sandbox sees its folders at paths of its own."""
    advice: str
    """What to do when no sandbox starts."""
    _swept = False

    @abstractmethod
    def _plan(self, link: Link, folder: Path) -> tuple[SupervisedSandbox, Sequence[str]]:
        """The sandbox, and the words that go before its supervisor's command."""

    @asynccontextmanager
    async def open(self, image: str, calls: ModelCalls | None) -> AsyncIterator[Sandbox]:
        async with self._running(self._plan) as sandbox, sandbox.witness(calls):
            yield sandbox

    @asynccontextmanager
    async def _running(
        self, plan: Callable[[Link, Path], tuple[S, Sequence[str]]]
    ) -> AsyncIterator[S]:
        if not self._swept:
            self._swept = True
            await asyncio.to_thread(owner.sweep_folders)
        async with AsyncExitStack() as stack:
            link = await stack.enter_async_context(open_link(MOUNT if self.mounts else None))
            folder = link.folder.parent
            try:
                for name in ("workspace", "home", "tmp"):
                    (folder / name).mkdir()
                sandbox, prefix = plan(link, folder)
                sandbox.shares_loopback = sandbox.info.network
                process = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _THEN_REMOVE, folder),
                    *prefix,
                    *link.supervisor(sandbox.workspace),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.DEVNULL,
                    stderr=asyncio.subprocess.PIPE,
                    cwd="/",
                    env=self._environment(sandbox, folder),
                    # Ctrl-C must not end it before the harness has collected its logs.
                    start_new_session=True,
                )
            except OSError as error:
                raise cannot_prepare(error) from error
            assert process.stderr
            complaint = asyncio.ensure_future(process.stderr.read())
            stack.push_async_callback(lambda: shielded(_stop(process, link, complaint)))
            if not await link.ready(START_SECONDS, complaint):
                await _stop(process, link, complaint)
                said = b"" if complaint.cancelled() else complaint.result()
                raise SandboxError(
                    f"{self.name} did not start: {said.decode(errors='replace').strip()[-500:]}. "
                    + self.advice,
                    permanent=True,
                )
            yield sandbox

    def _search_path(self) -> list[str]:
        return os.get_exec_path()

    def _environment(self, sandbox: Sandbox, folder: Path) -> dict[str, str]:
        # The running Python comes first, so that `python3` has the packages that Proctor has.
        path = dict.fromkeys([str(Path(sys.executable).parent), *self._search_path()])
        return {
            "PATH": os.pathsep.join(path),
            "HOME": sandbox.home,
            "TMPDIR": "/tmp" if self.mounts else str(folder / "tmp"),
            "LANG": "C.UTF-8",
        }


async def _stop(
    process: asyncio.subprocess.Process, link: Link, complaint: asyncio.Future[bytes]
) -> None:
    link.close()
    try:
        await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
    with suppress(TimeoutError):
        await asyncio.wait_for(complaint, _EXIT_SECONDS)
