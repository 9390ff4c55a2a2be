"""Reading a provider's Response."""

from typing import Any

import msgspec
from msgspec import Struct

from proctor.core.record import Json
from proctor.witness.faults import classify
from proctor.witness.protocols.decoder import (
    Decoder,
    OnLogprobs,
    Token,
    count,
    decode_leniently,
    event_reader,
    failure,
    finish_of,
    usage_of,
)
from proctor.witness.protocols.responses.tools import chat_call, is_client_call
from proctor.witness.reply import Reply, ToolCall

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# A Response repeats these from its request, and each saved reply would hold them again.
_ECHOED = ("instructions", "tools")


class _ResponsesEvent(Struct, gc=False):
    type: str = ""
    delta: Any = None
    logprobs: list[Token] | None = None
    item: Json | None = None
    response: Json | None = None
    error: Any = None
    code: Any = None
    message: Any = None


_decode = event_reader(_ResponsesEvent)


class ResponsesDecoder(Decoder):
    def __init__(self, on_logprobs: OnLogprobs | None = None, body: Json | None = None) -> None:
        super().__init__(on_logprobs, body)
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._items: list[Json] = []
        self._had_logprobs = False
        self._reply: Reply | None = None

    def so_far(self) -> Reply:
        text, thinking = "".join(self._text), "".join(self._thinking)
        return self._reply or Reply(text, "", thinking, protocol="responses")

    def _read_whole(self, body: bytes) -> None:
        response = decode_leniently(body, Json)
        if not response.get("error") and "output" not in response:
            raise classify(200, body)
        self._end(response, "completed")

    def _read_event(self, payload: bytes) -> None:
        event = _decode(payload)
        kind = event.type
        if event.delta and isinstance(event.delta, str):
            self.events += 1
            self.characters += len(event.delta)
            if kind == "response.output_text.delta":
                self._text.append(event.delta)
            elif kind.startswith("response.reasoning"):
                self._thinking.append(event.delta)
            self._add_logprobs(event.logprobs)
        elif event.error or kind in ("error", "response.error"):
            raise failure(event.error or {"message": event.message, "code": event.code})
        elif kind == "response.output_item.added":
            # A model that reasons in private sends nothing else for a long time.
            self.events += 1
        elif kind == "response.output_item.done" and event.item:
            self._items.append(event.item)
            self.events += 1
        elif kind in _ENDINGS and event.response is not None:
            self._end(event.response, kind.removeprefix("response."))

    def _add_logprobs(self, tokens: list[Token] | None) -> None:
        if tokens and self._on_logprobs:
            self._had_logprobs = True
            self._on_logprobs(tokens)

    def _end(self, response: Json, ending: str) -> None:
        status = response.get("status") or ending
        if ending in ("incomplete", "failed"):
            status = ending
        if response.get("error") or status == "failed":
            raise failure(response.get("error") or "the response failed")
        output = response.get("output") or self._items or self._from_deltas()
        streamed_logprobs = self._had_logprobs
        for part in (part for item in output for part in _parts(item)):
            if (tokens := part.pop("logprobs", None)) and not streamed_logprobs:
                self._add_logprobs(msgspec.convert(tokens, list[Token], strict=False))
        native = {k: v for k, v in response.items() if v is not None and k not in _ECHOED}
        native |= {"status": status, "output": output}
        limit = self._request.get("max_output_tokens")
        # llama.cpp calls a reply completed although it was stopped at the limit.
        written = count(native, "usage", "output_tokens") or 0
        if status == "completed" and limit and written >= limit:
            native["status"] = "incomplete"
            native["incomplete_details"] = {"reason": "max_output_tokens"}
        self._reply = reply_from(native)
        self.events = max(self.events, 1)
        self.finished = self.done = True

    def _from_deltas(self) -> list[Json]:
        part = {"type": "output_text", "text": "".join(self._text), "annotations": []}
        message = {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed"}
        return [message | {"content": [part]}] if self._text else []


def _parts(item: Json) -> list[Json]:
    return list(item.get("content") or ()) if item["type"] == "message" else []


def reasoning_of(item: Json) -> str:
    """A reasoning item's own text, or else its summary."""
    return "\n\n".join(part["text"] for part in item.get("content") or item.get("summary") or ())


def reply_from(native: Json) -> Reply:
    output, sent = native["output"], native.get("usage")
    texts = ["".join(p.get("text") or p.get("refusal") or "" for p in _parts(i)) for i in output]
    thoughts = [reasoning_of(item) for item in output if item["type"] == "reasoning"]
    calls = tuple(
        ToolCall(call["id"] or f"call_{n}", call["function"]["name"], call["function"]["arguments"])
        for n, call in enumerate(chat_call(item) for item in output if is_client_call(item))
    )
    finish = finish_of((native.get("incomplete_details") or {}).get("reason") or native["status"])
    usage = usage_of(
        sent,
        count(sent, "input_tokens"),
        count(sent, "output_tokens"),
        reasoning_tokens=count(sent, "output_tokens_details", "reasoning_tokens"),
        cached_tokens=count(sent, "input_tokens_details", "cached_tokens"),
        cache_write_tokens=count(sent, "input_tokens_details", "cache_write_tokens"),
    )
    return Reply(
        "\n\n".join(filter(None, texts)),
        "tool_calls" if calls and finish == "stop" else finish,
        "\n\n".join(filter(None, thoughts)),
        calls,
        usage,
        str(native.get("model", "")),
        hosted_tools=_hosted_tools(native),
        protocol="responses",
        native=native,
    )


def _hosted_tools(native: Json) -> tuple[str, ...]:
    used = [
        kind.removesuffix("_output").removesuffix("_call")
        for item in native["output"]
        if (kind := item["type"]).endswith(("_call", "_output")) or kind.startswith("mcp_")
        if not is_client_call(item)
    ]
    notes = (n for i in native["output"] for p in _parts(i) for n in p.get("annotations") or ())
    cited = any(note.get("type") == "url_citation" for note in notes)
    if cited or count(native, "tool_usage", "web_search", "num_requests"):
        used.append("web_search")
    return tuple(dict.fromkeys(used))
