"""Serving an attempt's model session over HTTP, to its sandbox or to the user's own client."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from proctor.core.errors import AgentError, AttemptError
from proctor.witness.application import ADDRESS_HEADER, ROW_HEADER
from proctor.witness.calls import ModelCalls
from proctor.witness.relay import HttpResponse, SendEarly, refusal, relay

MAX_REQUEST_BYTES = 256 * 2**20

_TOKEN = "proctor-row-"
_NO_IDENTITY = (
    "A request came to --witness-port without the identity of its row, while several may run. "
    "Have the service pass `context.headers` on to its client, or give --concurrency 1."
)


@asynccontextmanager
async def serve_unix(calls: ModelCalls, path: str | Path) -> AsyncIterator[None]:
    """Whoever can open the socket is the attempt's sandbox, so its folder must be private."""
    async with _runner(lambda token: calls, trusted=False) as runner:
        await web.UnixSite(runner, str(path)).start()
        Path(path).chmod(0o666)  # The sandbox's user need not be ours.
        yield


@asynccontextmanager
async def serve_tcp(calls: ModelCalls, host: str) -> AsyncIterator[tuple[int, str]]:
    """Yields the port, and the token that is good for this attempt alone."""
    token = secrets.token_urlsafe(32)
    by_token = {_digest(token): calls}
    async with _runner(lambda given: by_token.get(_digest(given)), trusted=False) as runner:
        await web.TCPSite(runner, host, 0).start()
        yield runner.addresses[0][1], token


class LoopbackServer:
    """One process's address for the user's own clients. A request's token picks its attempt.

    It serves on `loop`, where the sessions run, from the first `register` on.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, port: int = 0, alone: bool = False) -> None:
        """On a chosen `port`, a request with no token is of the row that is running `alone`."""
        self._loop, self._port, self._alone = loop, port, alone
        self._lock = threading.Lock()
        self._by_token: dict[bytes, ModelCalls] = {}
        self.base_url = ""
        self._started: Future[None] | None = None
        self._stack = AsyncExitStack()

    def register(self, calls: ModelCalls) -> tuple[str, str]:
        """The base URL, and a new token for this session. Any thread may call it."""
        token = f"{_TOKEN}{secrets.token_urlsafe(32)}"
        with self._lock:
            if self._started is None:
                # It listens at once, so a client may connect before the loop gets to serve it.
                try:
                    listener = socket.create_server(("127.0.0.1", self._port), backlog=1024)
                except OSError as error:
                    message = f"--witness-port {self._port}: {error.strerror}. Choose another."
                    raise AttemptError(message, reason="bad_setup", permanent=True) from None
                self.base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
                self._started = asyncio.run_coroutine_threadsafe(self._start(listener), self._loop)
            self._by_token[_digest(token)] = calls
        return self.base_url, token

    def unregister(self, token: str) -> None:
        self._by_token.pop(_digest(token), None)

    async def close(self) -> None:
        if self._started:
            await asyncio.wrap_future(self._started)
            await self._stack.aclose()

    def _tokenless(self) -> ModelCalls | None:
        running = list(self._by_token.values()) if self._port else []
        if self._alone and len(running) == 1:
            return running[0]
        for calls in running:
            with suppress(AgentError):
                calls.transcript.end(AgentError(_NO_IDENTITY, reason="call_without_row"))
        return None

    async def _start(self, listener: socket.socket) -> None:
        serving = _runner(
            lambda given: self._by_token.get(_digest(given)),
            trusted=True,
            tokenless=self._tokenless,
        )
        runner = await self._stack.enter_async_context(serving)
        await web.SockSite(runner, listener, backlog=1024).start()


def _digest(token: str) -> bytes:
    """Tokens are looked up by their hash, so that the time it takes says nothing about them."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


@asynccontextmanager
async def _runner(
    calls_of: Callable[[str], ModelCalls | None],
    *,
    trusted: bool,
    tokenless: Callable[[], ModelCalls | None] = lambda: None,
) -> AsyncIterator[web.ServerRunner]:
    async def answer(request: web.BaseRequest, send_early: SendEarly) -> HttpResponse:
        method, path, headers = request.method, request.path, request.headers
        bearer = headers.get("Authorization", "").removeprefix("Bearer ")
        keys = (bearer, headers.get("x-api-key", ""))
        calls, meant_for = calls_of(keys[0]) or calls_of(keys[1]), None
        # A client that was given an attempt's token, even another's, is not the application's own.
        has_token = bool(calls) or any(key.startswith(_TOKEN) for key in keys)
        if trusted and ROW_HEADER in headers:
            calls = calls_of(headers[ROW_HEADER])
        elif not (has_token or "Origin" in headers):  # A web page must not spend the run's key.
            calls = tokenless()
        if trusted and (ADDRESS_HEADER in headers or not has_token):
            meant_for = headers.get(ADDRESS_HEADER, "") * (ROW_HEADER in headers)
        if calls is None:
            return refusal(path, 401, "This is not the token of an attempt that is running.")
        if headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > MAX_REQUEST_BYTES:
                limit = f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB at most."
                return refusal(path, 413, limit)
        return await relay(
            calls,
            method,
            path,
            bytes(body),
            trusted=trusted,
            headers=headers,
            send_early=send_early,
            meant_for=meant_for,
        )

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        begun = web.StreamResponse()

        async def send_early(content_type: str, data: bytes) -> None:
            if not begun.prepared:
                begun.content_type = content_type
                await begun.prepare(request)
            await begun.write(data)

        given = await answer(request, send_early)
        if not begun.prepared:
            return web.Response(
                status=given.status, body=given.body, content_type=given.content_type
            )
        await begun.write(given.body)
        # It is too late for a status, so a body that is no reply must not arrive whole.
        if given.status != 200 and given.content_type == "application/json" and request.transport:
            request.transport.close()
        return begun

    # An agent that hangs up no longer wants the reply, so its request upstream is cancelled.
    server = web.Server(handle, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()
