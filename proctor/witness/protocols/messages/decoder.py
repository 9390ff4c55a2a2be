"""Reading a provider's Message."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from proctor.core.record import Json
from proctor.witness.faults import classify
from proctor.witness.protocols.decoder import (
    Decoder,
    OnLogprobs,
    count,
    decode_leniently,
    event_reader,
    failure,
    finish_of,
    usage_of,
)
from proctor.witness.protocols.messages.blocks import arguments_of, tool_use
from proctor.witness.reply import Reply, ToolCall

# The field in which each type of delta brings more of its block's text.
_GROWING = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class _MessagesEvent(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: Json = {}
    content_block: Json = {}
    message: Json = {}
    usage: Json | None = None
    error: Any = None


_decode = event_reader(_MessagesEvent)


class MessagesDecoder(Decoder):
    def __init__(self, on_logprobs: OnLogprobs | None = None, body: Json | None = None) -> None:
        super().__init__(on_logprobs, body)
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    def so_far(self) -> Reply:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if name == "partial_json":
                block["input"] = tool_use("", "", text)["input"]
            else:
                block[name] = (block.get(name) or "") + text
        content = [blocks[index] for index in sorted(blocks)]
        return reply_from(_given(self._message) | {"content": content, "usage": self._usage})

    def _read_whole(self, body: bytes) -> None:
        message = decode_leniently(body, Json)
        if message.get("error"):
            raise failure(message["error"])
        if "content" not in message:
            raise classify(200, body)
        self._start(message)
        self.events, self.finished = 1, bool(message.get("stop_reason"))

    def _read_event(self, payload: bytes) -> None:
        event = _decode(payload)
        kind = event.type
        if kind == "content_block_delta":
            self._add_delta(event.index, event.delta)
        elif event.error or kind == "error":
            raise failure(event.error)
        elif kind == "content_block_start":
            self._blocks[event.index] = {"type": event.content_block["type"]} | event.content_block
            self.events += 1
        elif kind == "message_start":
            self._start(event.message)
        elif kind == "message_delta":
            self._message |= _given(event.delta)
            # These counts replace the first ones, and do not add to them.
            self._usage |= _given(event.usage or {})
            self.finished = bool(self._message.get("stop_reason"))
        elif kind == "message_stop":
            self.done = True

    def _start(self, message: Json) -> None:
        self._message, self._usage = message, _given(message.get("usage") or {})
        self._blocks = dict(enumerate(message.get("content") or ()))

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        self.events += 1
        if name := _GROWING.get(delta["type"]):
            if text := delta[name]:
                self._pieces[index, name].append(text)
                self.characters += len(text)
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block |= {name: value for name, value in delta.items() if name != "type"}


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def reply_from(native: Json) -> Reply:
    content, sent = native["content"], native.get("usage")
    calls = tuple(
        ToolCall(str(block.get("id") or f"call_{n}"), str(block["name"]), arguments_of(block))
        for n, block in enumerate(block for block in content if block["type"] == "tool_use")
    )
    read = count(sent, "cache_read_input_tokens")
    written = count(sent, "cache_creation_input_tokens")
    fresh = count(sent, "input_tokens")
    usage = usage_of(
        sent,
        None if fresh is None else fresh + (read or 0) + (written or 0),
        count(sent, "output_tokens"),
        reasoning_tokens=count(sent, "output_tokens_details", "thinking_tokens"),
        cached_tokens=read,
        cache_write_tokens=written,
    )
    return Reply(
        "".join(block.get("text") or "" for block in content if block["type"] == "text"),
        finish_of(native.get("stop_reason")),
        "\n\n".join(block["thinking"] for block in content if block.get("thinking")),
        calls,
        usage,
        str(native.get("model", "")),
        hosted_tools=_hosted_tools(content, sent or {}),
        protocol="messages",
        native=native,
    )


def _hosted_tools(content: list[Json], usage: Json) -> tuple[str, ...]:
    used = [str(block.get("name")) for block in content if block["type"].endswith("_tool_use")]
    counts = usage.get("server_tool_use") or {}
    used += [name.removesuffix("_requests") for name, times in counts.items() if times]
    return tuple(dict.fromkeys(used))
