"""An attempt's address on loopback, for a harness that brings a client of its own."""

import asyncio
import contextlib
import threading
from typing import TYPE_CHECKING

from proctor.core.errors import ProctorError, RunStopped
from proctor.witness.calls import ModelCalls

if TYPE_CHECKING:
    from proctor.witness.server import LoopbackServer

_servers: "dict[asyncio.AbstractEventLoop, LoopbackServer]" = {}
_lock = threading.Lock()


class Address:
    """A base URL and a token, made when first asked for and good until `close`."""

    def __init__(self, calls: ModelCalls, port: int = 0, alone: bool = False) -> None:
        self._calls, self._port, self._alone = calls, port, alone
        self._loop = asyncio.get_running_loop()
        self._given: tuple[str, str] | None = None
        self._closed = False

    def get(self) -> tuple[str, str]:
        """Any thread may call it."""
        from proctor.witness.server import LoopbackServer

        with _lock:
            if self._given is None:
                if self._closed:
                    raise RunStopped("The attempt has ended.")
                if self._loop not in _servers:
                    _servers[self._loop] = LoopbackServer(self._loop, self._port, self._alone)
                    asyncio.run_coroutine_threadsafe(_close_with_loop(), self._loop)
                self._given = _servers[self._loop].register(self._calls)
            return self._given

    def fail(self, error: ProctorError) -> None:
        """End the attempt with this error. Any thread may call it."""

        def end() -> None:
            with contextlib.suppress(ProctorError):
                self._calls.transcript.end(error)

        self._loop.call_soon_threadsafe(end)

    def close(self) -> None:
        with _lock:
            self._closed = True
            if self._given and self._loop in _servers:
                _servers[self._loop].unregister(self._given[1])


def is_witness(url: str) -> bool:
    origins = [server.base_url.removesuffix("v1") for server in list(_servers.values())]
    return url.startswith(tuple(filter(None, origins)))


_waiting: set[asyncio.Future[None]] = set()


async def _close_with_loop() -> None:
    """A loop cancels its tasks before it ends."""
    loop = asyncio.get_running_loop()
    _waiting.add(never := loop.create_future())  # Nothing else would keep this task alive.
    try:
        await never
    finally:
        _waiting.discard(never)
        await _servers.pop(loop).close()
