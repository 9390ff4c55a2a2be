"""Anthropic's Messages."""

from collections.abc import Iterator
from urllib.parse import urlsplit, urlunsplit

from proctor.core.record import Json, Usage
from proctor.witness.protocols.base import named_event
from proctor.witness.protocols.chat_form import text_part
from proctor.witness.protocols.messages.blocks import arguments_of, tool_use
from proctor.witness.protocols.messages.decoder import MessagesDecoder, reply_from
from proctor.witness.protocols.messages.requests import MessagesRequests
from proctor.witness.reply import Reply

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}
_ENDING_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


class Messages(MessagesRequests):
    path = "/messages"
    decoder = MessagesDecoder
    reply_from = staticmethod(reply_from)
    key_variable = "ANTHROPIC_API_KEY"
    passed_headers = ("anthropic-beta", "anthropic-version")

    def url(self, base_url: str) -> str:
        """Anthropic gives its base URL without `/v1`, and other servers give theirs with it."""
        parts = urlsplit(base_url)
        path = parts.path.rstrip("/")
        if not path.endswith(self.path):
            path = f"{path.removesuffix('/v1')}/v1{self.path}"
        return urlunsplit(parts._replace(path=path))

    def headers(self, key: str) -> dict[str, str]:
        version = {"Content-Type": "application/json", "anthropic-version": "2023-06-01"}
        return version | ({"x-api-key": key} if key else {})

    def write(self, reply: Reply, body: Json) -> Json:
        # Claude Code joins messages that share an id, so each turn gets its own.
        our_id = f"msg_proctor_{len(body['messages'])}"
        head = {"id": our_id, "type": "message", "role": "assistant", "model": reply.model}
        if reply.protocol == self.name and reply.native:
            return head | reply.native | {"usage": _counts(reply.usage) | reply.native["usage"]}
        ending = "tool_use" if reply.tool_calls else "end_turn"
        return head | {
            "content": list(_content(reply)),
            "stop_reason": _STOP_REASONS.get(reply.finish_reason, ending),
            "stop_sequence": None,
            "usage": _counts(reply.usage),
        }

    def events(self, written: Json, kept_alive: int = 0) -> bytes:
        ending = {name: written.get(name) for name in _ENDING_FIELDS}
        started: Json = written | dict.fromkeys(ending) | {"content": []}
        events: list[Json] = [{"type": "message_start", "message": started}]
        for index, block in enumerate(written["content"]):
            empty, deltas = _pieces(block)
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": ending, "usage": written["usage"]})
        return b"".join(map(named_event, [*events, {"type": "message_stop"}]))

    def keep_alive(self, number: int, body: Json) -> bytes:
        return named_event({"type": "ping"})

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, status: int, message: str, kept_alive: int) -> bytes:
        return named_event(self.error(status, message))


def _content(reply: Reply) -> Iterator[Json]:
    if reply.thinking:
        # The provider's own signature stays with the witness, which puts it back by tool call.
        yield {"type": "thinking", "thinking": reply.thinking, "signature": "proctor"}
    if reply.content or not reply.tool_calls:
        yield text_part(reply.content)
    yield from (tool_use(call.id, call.name, call.arguments) for call in reply.tool_calls)


def _pieces(block: Json) -> tuple[Json, list[Json]]:
    """A block as it starts, and the deltas that fill it."""
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        names = ("thinking", "signature")
        deltas = [{"type": f"{name}_delta", name: block.get(name) or ""} for name in names]
        return block | dict.fromkeys(names, ""), deltas
    if block["type"].endswith("tool_use"):
        delta = {"type": "input_json_delta", "partial_json": arguments_of(block)}
        return block | {"input": {}}, [delta]
    return block, []


def _counts(usage: Usage) -> Json:
    """Here `input_tokens` leaves out what was read from the cache or written to it."""
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    counts: Json = {
        "input_tokens": max(0, (usage.prompt_tokens or 0) - read - written),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.completion_tokens or 0,
    }
    if usage.reasoning_tokens is not None:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
    return counts
