"""Reading a provider's chat completion."""

import json
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from proctor.core.record import Json
from proctor.witness.faults import classify
from proctor.witness.protocols.chat_form import function_call
from proctor.witness.protocols.decoder import (
    Decoder,
    OnLogprobs,
    Token,
    count,
    event_reader,
    finish_of,
    usage_of,
)
from proctor.witness.reply import Reply, ToolCall


class _Logprobs(Struct, gc=False):
    content: list[Token] | None = None


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Custom(Struct, gc=False):
    name: str | None = None
    arguments: str | None = msgspec.field(default=None, name="input")


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    custom: _Custom | None = None
    extra_content: dict[str, Any] | None = None


class _Delta(Struct, gc=False):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extra_content: dict[str, Any] | None = None
    annotations: list[dict[str, Any]] | None = None
    executed_tools: list[dict[str, Any]] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: dict[str, Any] | None = None
    model: str | None = None
    provider: Any = None
    citations: Any = None
    error: Any = None
    object: str | None = None


_decode = event_reader(_Chunk)


@dataclass
class _Pieces:
    """One tool call, as far as it has come."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    custom: bool = False

    def whole(self, number: int) -> Json:
        call_id, text = self.id or f"call_{number}", "".join(self.arguments)
        call = function_call(call_id, self.name, text)
        if self.custom:
            call = {"id": call_id, "type": "custom", "custom": {"name": self.name, "input": text}}
        return call | {"extra_content": self.extra} if self.extra else call


class ChatDecoder(Decoder):
    def __init__(self, on_logprobs: OnLogprobs | None = None, body: Json | None = None) -> None:
        super().__init__(on_logprobs, body)
        self._head: Json = {}
        self._content: list[str] = []
        self._thinking: list[str] = []
        self._thinking_field = "reasoning"
        self._calls: list[_Pieces] = []
        self._by_index: dict[int, _Pieces] = {}
        self._others: Json = {}
        self._finish = ""

    def so_far(self) -> Reply:
        message: Json = {"role": "assistant", "content": "".join(self._content), **self._others}
        if self._thinking:
            message[self._thinking_field] = "".join(self._thinking)
        if self._calls:
            message["tool_calls"] = [call.whole(n) for n, call in enumerate(self._calls)]
        choice = {"index": 0, "message": message, "finish_reason": self._finish}
        return reply_from(self._head | {"choices": [choice]})

    def _read_whole(self, body: bytes) -> None:
        if not self._read_event(body).choices:
            raise classify(200, body)
        if self.events and not self.finished:
            self._finish, self.finished = "stop", True

    def _read_event(self, payload: bytes) -> _Chunk:
        chunk = _decode(payload)
        if chunk.error or chunk.object == "error":
            raise classify(200, payload)
        if chunk.model and "model" not in self._head:
            self._head["model"] = chunk.model
            if chunk.provider:
                self._head["provider"] = chunk.provider
        if chunk.usage:
            self._head["usage"] = chunk.usage
        if chunk.citations:
            self._head["citations"] = chunk.citations
        if chunk.choices:
            choice = chunk.choices[0]
            if choice.error:
                raise classify(200, payload)
            if delta := choice.delta or choice.message:
                self._add_delta(delta)
            if choice.logprobs and choice.logprobs.content and self._on_logprobs:
                self._on_logprobs(choice.logprobs.content)
            if choice.finish_reason:
                self._finish, self.finished = choice.finish_reason, True
        return chunk

    def _add_delta(self, delta: _Delta) -> None:
        before = self.characters
        if content := delta.content or delta.refusal:
            if not isinstance(content, str):
                content = "".join(str(part.get("text") or "") for part in content)
            self._content.append(content)
            self.characters += len(content)
        # Some servers send the same text under both names.
        if thought := delta.reasoning_content or delta.reasoning:
            self._thinking.append(thought)
            self.characters += len(thought)
            if delta.reasoning_content:
                self._thinking_field = "reasoning_content"
        for call in delta.tool_calls or ():
            self._add_call(call)
        if delta.reasoning_details or delta.extra_content or delta.annotations:
            self._add_others(delta)
        if delta.executed_tools:
            self._others.setdefault("executed_tools", []).extend(delta.executed_tools)
        self.events += self.characters > before

    def _add_call(self, piece: _Call) -> None:
        function = piece.custom or piece.function or _Function()
        name = function.name
        if piece.index is not None:
            call = self._by_index.get(piece.index)
            # Gemini gives every call the index 0, so another id with a name is another call.
            if call and name and call.name and piece.id and piece.id != call.id:
                call = None
        else:
            call = self._calls[-1] if self._calls and not (piece.id or name) else None
        if call is None:
            self._calls.append(call := _Pieces())
            if piece.index is not None:
                self._by_index[piece.index] = call
        call.id, call.name = call.id or piece.id or "", call.name or name or ""
        call.extra.update(piece.extra_content or {})
        call.custom |= piece.custom is not None
        self.characters += 1
        if text := function.arguments:
            call.arguments.append(text if isinstance(text, str) else json.dumps(text))
            self.characters += len(call.arguments[-1])

    def _add_others(self, delta: _Delta) -> None:
        if delta.extra_content:
            self._others.setdefault("extra_content", {}).update(delta.extra_content)
        if delta.annotations:
            self._others.setdefault("annotations", []).extend(delta.annotations)
        for piece in delta.reasoning_details or ():
            self.characters += 1
            _add_detail(self._others.setdefault("reasoning_details", []), piece)


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(piece.get("type")))
    last = details[-1] if details else {}
    same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if key and same and not last.get("signature"):
        text = f"{last.get(key) or ''}{piece.get(key) or ''}"
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(piece)


def reply_from(native: Json) -> Reply:
    choice, sent = native["choices"][0], native.get("usage")
    message = choice["message"]
    calls = tuple(map(_tool_call, message.get("tool_calls", ())))
    cached = count(sent, "prompt_tokens_details", "cached_tokens")
    usage = usage_of(
        sent,
        count(sent, "prompt_tokens"),
        count(sent, "completion_tokens"),
        reasoning_tokens=count(sent, "completion_tokens_details", "reasoning_tokens"),
        cached_tokens=count(sent, "prompt_cache_hit_tokens") if cached is None else cached,
        cache_write_tokens=count(sent, "prompt_tokens_details", "cache_write_tokens"),
    )
    model = native.get("model", "")
    return Reply(
        message["content"],
        finish_of(choice["finish_reason"]),
        message.get("reasoning_content") or message.get("reasoning") or "",
        calls,
        usage,
        f"{model} via {native['provider']}" if "provider" in native else model,
        hosted_tools=_hosted_tools(native, message),
        native=native,
    )


def _tool_call(call: Json) -> ToolCall:
    named = call[call["type"]]
    arguments = named["input" if call["type"] == "custom" else "arguments"]
    return ToolCall(call["id"], named["name"], arguments, call.get("extra_content", {}))


def _hosted_tools(native: Json, message: Json) -> tuple[str, ...]:
    """Chat has no item for a hosted call, so its traces tell: citations, and Groq's own list."""
    used = [str(tool.get("type")) for tool in message.get("executed_tools", ())]
    cited = any(note.get("type") == "url_citation" for note in message.get("annotations", ()))
    searches = count(native.get("usage"), "server_tool_use", "web_search_requests")
    if cited or searches or "citations" in native:
        used.append("web_search")
    return tuple(dict.fromkeys(used))
