"""A worker's proxy of the coordinator, whose calls execnet carries to the controller."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import time
import typing
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import msgspec

from proctor.core import errors
from proctor.core.errors import AttemptError, ProctorError, RunStopped
from proctor.run.coordinator import Coordinator
from proctor.run.plan import Key

if TYPE_CHECKING:
    from execnet import Channel

HEARTBEAT_SECONDS = 0.5


Route = tuple[tuple[str, tuple[object, ...] | None], ...]
"""The way from the coordinator to one of its objects: attributes, and methods with arguments."""

_hints = cache(typing.get_type_hints)
_signature = cache(inspect.signature)


@cache
def _decoders(method: Any) -> tuple[msgspec.json.Decoder[Any], msgspec.json.Decoder[Any]]:
    """For a method's arguments and its result."""
    *arguments, result = _hints(method).values()
    return msgspec.json.Decoder(cast(Any, tuple)[tuple(arguments)]), msgspec.json.Decoder(result)


class _Proxy:
    """Stands for an object of the controller's, whose class is `kind`.

    An `async` method is called there. An annotated attribute or a plain method gives a proxy.
    """

    def __init__(self, client: RpcClient, kind: type, route: Route = ()) -> None:
        self._client, self._kind, self._route = client, kind, route

    def __getattr__(self, name: str) -> Any:
        client, route = self._client, self._route
        if name in _hints(self._kind):
            return _Proxy(client, _hints(self._kind)[name], (*route, (name, None)))
        method = getattr(self._kind, name)
        if not inspect.iscoroutinefunction(method):
            kind = _hints(method)["return"]
            return lambda *arguments: _Proxy(client, kind, (*route, (name, arguments)))

        async def call(*arguments: object, **named: object) -> Any:
            bound = _signature(method).bind(self, *arguments, **named)
            bound.apply_defaults()
            answer = await client.call(route, name, msgspec.json.encode(bound.args[1:]))
            return _decoders(method)[1].decode(answer)

        return call


def _soon(loop: asyncio.AbstractEventLoop, hear: Callable[[Any], None], message: object) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed: the session is over.
        loop.call_soon_threadsafe(hear, message)


class RpcServer:
    """The controller's end. It frees a worker's slots when that worker goes."""

    def __init__(
        self, coordinator: Coordinator, channel: Channel, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._coordinator = coordinator
        self._channel = channel
        self._claimed: set[Key] = set()
        self._calls: set[asyncio.Task[None]] = set()
        self.gone = False
        self.heard_at: float | None = None
        channel.setcallback(partial(_soon, loop, self._receive), endmarker=None)

    def tell(self, notice: str, value: object = None) -> None:
        self._send(("notice", notice, value))

    def _send(self, message: tuple[object, ...]) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(message)

    def _receive(self, message: tuple[int, Route, str, bytes] | tuple[()] | None) -> None:
        self.heard_at = time.monotonic()
        if message is None:
            self.dismiss()
        elif message and not self.gone:
            self._spawn(self._answer(*message))

    def dismiss(self) -> None:
        self.gone = True
        self._spawn(self._free())

    def _spawn(self, work: typing.Coroutine[Any, Any, None]) -> None:
        self._calls.add(task := asyncio.create_task(work))
        task.add_done_callback(self._calls.discard)

    async def _free(self) -> None:
        # Calls that had arrived have run by now, so only those that wait for something are lost.
        for call in self._calls - {asyncio.current_task()}:
            call.cancel()
        while self._claimed:
            await self._coordinator.release(self._claimed.pop())

    async def _answer(self, number: int, route: Route, method: str, data: bytes) -> None:
        try:
            target: Any = self._coordinator
            for name, given in route:
                target = getattr(target, name) if given is None else getattr(target, name)(*given)
            arguments = _decoders(getattr(type(target), method))[0].decode(data)
            result = await getattr(target, method)(*arguments)
        except Exception as error:  # noqa: BLE001 - the worker raises it in its caller.
            text = str(error) if isinstance(error, ProctorError) else f"{method} failed: {error!r}"
            self._send(("error", number, (type(error).__name__, text, _details(error))))
            return
        if method == "claim" and result.todo != "nothing":
            self._claimed.add(arguments[0])
        elif method == "release":
            self._claimed.discard(arguments[0])
        self._send(("result", number, msgspec.json.encode(result)))


def _details(error: Exception) -> dict[str, object]:
    if isinstance(error, AttemptError):
        return {"reason": error.reason, "permanent": error.permanent}
    return {}


class RpcClient:
    """The worker's end. `on_notice` runs in execnet's thread, so it keeps xdist's own order."""

    def __init__(
        self,
        channel: Channel,
        loop: asyncio.AbstractEventLoop,
        on_notice: Callable[[str, Any], None],
    ) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[bytes]] = {}
        self._closed = False

        def receive(message: tuple[str, Any, Any] | None) -> None:
            if message and message[0] == "notice":
                on_notice(message[1], message[2])
                return
            _soon(loop, self._receive, message)
            if message is None:
                on_notice("halt", None)

        channel.setcallback(receive, endmarker=None)

    @property
    def coordinator(self) -> Coordinator:
        return cast(Coordinator, _Proxy(self, Coordinator))

    async def call(self, route: Route, method: str, arguments: bytes) -> bytes:
        number = next(self._numbers)
        self._send((number, route, method, arguments))
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        try:
            return await answer
        finally:
            del self._waiting[number]

    async def keep_alive(self) -> None:
        with contextlib.suppress(RunStopped):
            while True:
                self._send(())
                await asyncio.sleep(HEARTBEAT_SECONDS)

    def _send(self, message: tuple[object, ...]) -> None:
        try:
            if self._closed:
                raise OSError
            self._channel.send(message)
        except OSError:
            raise RunStopped("The controller has gone.") from None

    def _receive(self, message: tuple[str, int, Any] | None) -> None:
        if message is None:
            self._closed = True
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(RunStopped("The controller has gone."))
            return
        kind, number, value = message
        waiting = self._waiting.get(number)
        if waiting is None or waiting.done():
            return
        if kind == "result":
            waiting.set_result(value)
            return
        name, text, details = value
        known = getattr(errors, name, None)
        waiting.set_exception(known(text, **details) if known else ProctorError(text))
