"""Answering a client of any protocol on the provider's behalf."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.record import Json
from proctor.witness import protocols
from proctor.witness.application import passed_on
from proctor.witness.calls import ModelCalls
from proctor.witness.messages import inline_images, text_of
from proctor.witness.protocols import Protocol, Refused, Request

KEEP_ALIVE_SECONDS = 10.0
_JSON, _EVENTS = "application/json", "text/event-stream"
# Anthropic's SDK adds `/v1` to a base URL, and OpenAI's expects it there.
_VERSIONS = re.compile(r"^(/v1)+")
_COUNTING = "/messages/count_tokens"
_PLAIN = ("/embeddings", "/moderations")
_ROUTES = {protocol.path: protocol for protocol in protocols.ALL.values()}
_ROUTES[_COUNTING] = protocols.get("messages")

SendEarly = Callable[[str, bytes], Awaitable[None]]
"""Sends part of a body of that content type. The first part commits the status to 200."""


@dataclass(frozen=True)
class HttpResponse:
    status: int
    body: bytes
    """All of it, or what follows the parts that were sent early."""
    content_type: str = _JSON


def refusal(path: str, status: int, message: str) -> HttpResponse:
    """An error, in the form that a client of that path expects."""
    protocol = _ROUTES.get(_VERSIONS.sub("", path), protocols.get("chat"))
    return HttpResponse(status, msgspec.json.encode(protocol.error(status, message)))


async def relay(
    calls: ModelCalls,
    method: str,
    path: str,
    data: bytes,
    *,
    trusted: bool,
    headers: Mapping[str, str] | None = None,
    send_early: SendEarly | None = None,
    meant_for: str | None = None,
) -> HttpResponse:
    """The reply is whole before any of it is passed on, so the client never sees a retry.

    A `trusted` client is the user's own. It chooses its sampling, and may call the model anything.
    With `meant_for`, it is an application's, and gets the model that it names.
    """
    route = _VERSIONS.sub("", path)
    if (method, route) == ("GET", "/models"):
        return _models(calls)
    protocol = _ROUTES.get(route)
    if meant_for:  # Azure has the name of a deployment before the path.
        protocol = next((p for path, p in _ROUTES.items() if route.endswith(path)), protocol)
        protocol = protocol if route.count("/") < 2 or "/threads/" not in route else None
    if protocol is None and calls.find_route and (meant_for or (trusted and route in _PLAIN)):
        protocol, meant_for = protocols.get(route), meant_for or ""
    if protocol is None or method != "POST":
        served = ", ".join(f"/v1{protocol.path}" for protocol in protocols.ALL.values())
        more = ", and an application's other POST requests of JSON" * bool(meant_for)
        return refusal(path, 404, f"The witness serves only POST {served}{more}.")
    try:
        body = _parse(protocol, data)
        if route == _COUNTING:
            return _estimate(protocol, body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        what = f"a {protocol.name} request with a list in {protocol.conversation_field!r}"
        return refusal(path, 400, f"This is not {what}: {error}")
    if meant_for is not None:
        request = Request(body, protocol.name, "client", dict(headers or {}), meant_for)
        return await _answer(calls, request, _KeepAlive(protocol, body, send_early))
    name = str(body.get("model"))
    asked = calls if name == calls.model else await calls.for_model(name)
    if asked is None and not trusted:
        return refusal(path, 403, f"The witness serves only the model {calls.model!r}.")
    passed = {
        name: value for name in protocol.passed_headers if (value := (headers or {}).get(name))
    }
    if trusted:
        passed |= passed_on(headers or {}, own_key=False)
    request = Request(body, protocol.name, "client" if trusted else "sandbox", passed)
    return await _answer(asked or calls, request, _KeepAlive(protocol, body, send_early))


def _parse(protocol: Protocol, data: bytes) -> Json:
    body = msgspec.json.decode(data, type=Json)
    conversation = body.get(protocol.conversation_field)
    # Responses also takes a lone prompt, and has its own refusal of a prompt kept at the server.
    lone = protocol.name == "responses" and isinstance(conversation, str)
    lone |= protocol.name not in protocols.ALL
    if not (lone or any(map(body.get, protocol.state_fields))):
        msgspec.convert(conversation, list[Json])
    return body


def _models(calls: ModelCalls) -> HttpResponse:
    model = {"id": calls.model, "object": "model", "created": 0, "owned_by": "proctor"}
    return HttpResponse(200, msgspec.json.encode({"object": "list", "data": [model]}))


def _estimate(protocol: Protocol, body: Json) -> HttpResponse:
    """A rough count of a prompt's tokens. Asking the provider would send a prompt unrecorded."""
    messages = protocol.to_chat(body)
    calls = [message.get("tool_calls") for message in messages]
    characters = sum(len(text_of(m)) for m in messages) + len(str([calls, body.get("tools")]))
    tokens = characters // 4 + 1600 * len(list(inline_images(messages)))
    return HttpResponse(200, msgspec.json.encode({"input_tokens": tokens}))


@dataclass
class _KeepAlive:
    """Keeps a client from giving up while its reply is gathered."""

    protocol: Protocol
    body: Json
    send: SendEarly | None
    sent: int = 0

    async def run(self) -> None:
        while self.send:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            self.sent += 1
            try:
                if self.body.get("stream"):
                    await self.send(_EVENTS, self.protocol.keep_alive(self.sent - 1, self.body))
                else:
                    await self.send(_JSON, b" ")  # JSON may begin with white space.
            except ConnectionError:
                return


async def _answer(calls: ModelCalls, request: Request, alive: _KeepAlive) -> HttpResponse:
    protocol, streamed = alive.protocol, request.body.get("stream")
    waiting = asyncio.create_task(alive.run())
    try:
        reply = await calls.complete(request)
    except ProctorError as error:
        # Clients do not retry a 400. A provider's words are kept from agents, which react to
        # them: told of a context overflow, one goes on without the image.
        may_know = request.origin != "sandbox" or isinstance(error, Refused)
        message = (
            f"The witness has ended this attempt. {error if may_know else 'Its record says why.'}"
        )
        if streamed and alive.sent:
            return HttpResponse(400, protocol.error_event(400, message, alive.sent), _EVENTS)
        return refusal(protocol.path, 400, message)
    finally:
        waiting.cancel()
    written = protocol.write(reply, request.body)
    if streamed:
        return HttpResponse(200, protocol.events(written, alive.sent), _EVENTS)
    return HttpResponse(200, msgspec.json.encode(written))
