"""The side of the witness that faces the provider: sending a request once."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from proctor.core import clock
from proctor.core.record import Exchange, Usage
from proctor.options import Options
from proctor.options.run import REQUESTS_PER_MINUTE
from proctor.store.wire_log import Role
from proctor.witness import network, protocols
from proctor.witness.endpoint import Endpoint
from proctor.witness.faults import Fault, classify
from proctor.witness.pacing import Throttle
from proctor.witness.protocols import (
    Decoder,
    KeptReplies,
    Outgoing,
    Request,
    RequestSettings,
    Shaper,
)
from proctor.witness.protocols.decoder import OnLogprobs
from proctor.witness.reply import Reply
from proctor.witness.watch import Watch

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")

PROBE = "Reply with the word OK."
_ENDINGS_PER_ROUND = 16


class Upstream:
    """A process's access to one endpoint. Each attempt uses it through its own `ModelCalls`."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: RequestSettings,
        pace: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.settings = settings
        self.protocol = protocols.get(endpoint.protocol)
        self.shaper = Shaper(self.protocol, endpoint.model, settings)
        self.throttle = Throttle()
        self.pace = pace
        """Waits for the run's limit on requests per minute."""
        self.watch: Watch | None = None
        self.count_overhead: Callable[[Usage], Awaitable[None]] | None = None
        """Is told of each request that belongs to no row."""
        self.reasons_unseen = False
        """The model has shown that it reasons in private, so no silence is taken for a fault."""
        self.halted = asyncio.Event()
        """Set once the run is stopping, after which nothing is retried."""
        self.open_calls: dict[object, None] = {}
        """The calls that have not ended, oldest first."""
        self._outage: asyncio.Future[bool] | None = None
        self._served: set[tuple[str, bool]] = set()
        self._turnstile = asyncio.Semaphore(_ENDINGS_PER_ROUND)
        self._session: aiohttp.ClientSession | None = None
        self._headers: dict[str, str] = {}
        self._proxy: str | None = None

    @classmethod
    def of(
        cls,
        options: Options,
        role: Role,
        address: tuple[str, str] | None,
        pace: Callable[[], Awaitable[None]],
    ) -> Upstream:
        """For a model of a run. `address` is as `Endpoint.for_model` takes it."""
        if role == "judge":
            return cls(Endpoint.for_judge(options), RequestSettings.for_judge(options))
        endpoint, settings = (
            Endpoint.for_model(options, address),
            RequestSettings.for_model(options),
        )
        return cls(endpoint, settings, pace if options[REQUESTS_PER_MINUTE] else None)

    async def pause(self, seconds: float) -> None:
        """Wait before a retry, but no longer than the run lasts."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.halted.wait(), seconds)

    async def clear_to_send(self, *, give_up: bool) -> bool:
        """Wait for an outage's end and the run's pace. False if it gave up as the run stopped."""
        while (outage := self._outage) and not outage.done():
            await self._unless_halted(asyncio.wait([outage]))
            if self.halted.is_set():
                return not give_up
            # Where the run has given up waiting, a row that has sent nothing was not attempted.
            if not outage.cancelled() and (error := outage.exception()):
                if give_up:
                    return False
                raise error
        if self.pace:
            await (self._unless_halted(self.pace()) if give_up else self.pace())
            return not (give_up and self.halted.is_set())
        return True

    async def wait_out(self, fault: Fault, *, sure: bool) -> bool:
        """Hold this process's requests during an outage. False if there was none to wait out."""
        if self.watch is None or self.halted.is_set():
            return False
        waiting = self.watch.wait_out(fault.kind, str(fault), fault.wait, sure)
        self._outage = asyncio.ensure_future(waiting)
        return bool(await self._unless_halted(self._outage))

    async def _unless_halted(self, work: Awaitable[T]) -> T | None:
        waits: list[asyncio.Future[Any]] = [asyncio.ensure_future(work)]
        waits.append(asyncio.ensure_future(self.halted.wait()))
        try:
            await asyncio.wait(waits, return_when="FIRST_COMPLETED")
            return waits[0].result() if waits[0].done() else None
        finally:
            for wait in waits:
                wait.cancel()

    async def check_identity(self, reply: Reply, *, live: bool) -> None:
        """Raises Fault if the reply is from another model than the run began with."""
        if self.watch and (reply.model, live) not in self._served:
            if complaint := await self.watch.answered(reply.model, live):
                raise Fault("model_changed", complaint)
            self._served.add((reply.model, live))

    async def probe(self) -> Fault | None:
        """Make a tiny request. Returns its fault if that shows the provider to be down."""
        try:
            await self.ask_briefly(Request({"messages": [{"role": "user", "content": PROBE}]}))
        except Fault as fault:
            # A gateway may answer 404 for as long as it has no server behind it.
            down = fault.passing or fault.kind in ("not_found", "unknown_model")
            return fault if down else None
        return None

    async def ask_briefly(self, request: Request, on_logprobs: OnLogprobs | None = None) -> Reply:
        """The start of a reply that belongs to no row, with no retry. Raises Fault."""
        sampling = {k: v for k, v in self.settings.sampling.items() if "tokens" not in k}
        settings = dataclasses.replace(self.settings, sampling=sampling, max_tokens=16)
        shaper = Shaper(self.protocol, self.endpoint.model, settings)
        while True:
            out = shaper.outgoing(request, "", KeptReplies(), on_logprobs is not None)
            try:
                decoder = self.protocol.decoder(on_logprobs, out.body)
                reply = await self.send(out, Exchange(call_index=0), decoder, lambda: None)
            except Fault as fault:
                if not shaper.adapt(out.body, fault):
                    raise
            else:
                if self.count_overhead:
                    await self.count_overhead(reply.usage)
                return reply

    async def send(
        self,
        out: Outgoing,
        exchange: Exchange,
        decoder: Decoder,
        heard: Callable[[], None],
        patient: bool = False,
    ) -> Reply:
        """Make one request. `heard` is called whenever output arrives. Raises Fault.

        A `patient` one waits through any silence.
        """
        import aiohttp

        data = msgspec.json.encode(out.body)
        started = clock.now()
        try:
            # aiohttp wants a large body as a file, so that it can write it in pieces.
            payload = io.BytesIO(data) if len(data) > 2**20 else data
            pool = self._pool()
            # The headers go on the request: aiohttp shows a session's own to a proxy.
            headers = self._headers
            if out.headers:
                ours = {name.lower() for name in headers}
                headers = {k: v for k, v in out.headers.items() if k.lower() not in ours} | headers
            async with (
                self._idle_limit(patient) as alive,
                pool.post(
                    self.endpoint.url, data=payload, headers=headers, allow_redirects=False
                ) as response,
            ):
                exchange.http_status = response.status
                if response.status != 200:
                    fault = classify(response.status, await _head_of(response), response.headers)
                    raise self._routed(fault)
                exchange.accepted = True
                await self._receive(response, decoder, heard, alive)
        except (aiohttp.ClientError, TimeoutError) as error:
            # Only the usage can be missing after the finish reason. The reply is paid for.
            if not decoder.finished:
                silence = Fault("silent", f"nothing came for {self.settings.idle_timeout:g} s")
                lost = isinstance(error, aiohttp.ClientError)
                fault = network.fault_of(error, self.endpoint.shown) if lost else silence
                raise self._routed(fault) from None
        finally:
            exchange.seconds = round(clock.now() - started, 3)
        return decoder.finish()

    def _routed(self, fault: Fault) -> Fault:
        if self._proxy:
            fault.args = (f"{fault} (through the proxy {network.host_of(self._proxy)})",)
        return fault

    @contextlib.asynccontextmanager
    async def _idle_limit(self, patient: bool) -> AsyncIterator[Callable[[], None]]:
        """Raise TimeoutError after a silence, on a clock that a suspended process does not run."""
        loop, last = asyncio.get_running_loop(), clock.now()
        timer: asyncio.TimerHandle | None

        def alive() -> None:
            nonlocal last
            last = clock.now()

        def check() -> None:
            nonlocal timer
            if (left := last + self.settings.idle_timeout - clock.now()) > 0:
                timer = loop.call_later(left, check)
            else:
                limit.reschedule(0)

        # A whole reply is silent until it is finished, so only a stream can be called idle.
        limited = self.settings.stream and not patient
        timer = loop.call_later(self.settings.idle_timeout, check) if limited else None
        try:
            async with asyncio.timeout(None) as limit:
                yield alive
        finally:
            if timer:
                timer.cancel()

    async def _receive(
        self,
        response: aiohttp.ClientResponse,
        decoder: Decoder,
        heard: Callable[[], None],
        alive: Callable[[], None],
    ) -> None:
        events = 0
        while data := await response.content.readany():
            if response.content.is_eof():
                await self._take_turn()
            decoder.feed(data)
            alive()
            if decoder.events > events:
                events = decoder.events
                heard()
            if decoder.done and not response.content.is_eof():
                # Wait briefly for the body's end, which lets the connection be used again.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(response.content.wait_eof(), 1)
                break

    async def _take_turn(self) -> None:
        """Let only a few replies end in each round of the event loop.

        Replies that end together would otherwise go through every later step together. Their
        slots' next requests would all wait for the last record, and then end together again.
        """
        async with self._turnstile:
            await asyncio.sleep(0)

    def _pool(self) -> aiohttp.ClientSession:
        import aiohttp

        if self._session is None:
            url = self.endpoint.url
            self._headers, self._proxy = self.endpoint.headers(), network.proxy_for(url)
            trusted = network.certificates() if url.startswith("https") else None
            self._session = aiohttp.ClientSession(
                # Servers commonly drop an idle connection after 5 s. Do not race them.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=trusted or True),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                proxy=self._proxy,
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _head_of(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < 65536 and (more := await response.content.read(65536)):
        body += more
    return body
