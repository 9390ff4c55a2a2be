"""OpenAI's Responses."""

from collections.abc import Iterator

from proctor.core.record import Json, Usage
from proctor.witness.protocols.base import named_event
from proctor.witness.protocols.responses import tools
from proctor.witness.protocols.responses.decoder import ResponsesDecoder, reply_from
from proctor.witness.protocols.responses.requests import ResponsesRequests
from proctor.witness.reply import Reply

_OUR_ID = "resp_proctor"
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# The field that is streamed for each type of item or part, and how its events are named.
_STREAMED = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("text", "reasoning_text"),
    "summary_text": ("text", "reasoning_summary_text"),
}
_PART_EVENTS = {"summary": "reasoning_summary_part", "content": "content_part"}


class Responses(ResponsesRequests):
    path = "/responses"
    decoder = ResponsesDecoder
    reply_from = staticmethod(reply_from)

    def write(self, reply: Reply, body: Json) -> Json:
        if reply.protocol == self.name and reply.native:
            return _head(body) | reply.native | {"usage": _counts(reply.usage, reply.native)}
        reason = _INCOMPLETE.get(reply.finish_reason)
        return _head(body) | {
            "model": reply.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": _output(reply, body),
            "usage": _counts(reply.usage, {}),
        }

    def events(self, written: Json, kept_alive: int = 0) -> bytes:
        events: list[Json] = []
        if kept_alive:
            # The SDK refuses a stream in which the response changes its id.
            written = written | {"id": _OUR_ID}
        else:
            blank: Json = {"status": "in_progress", "output": [], "usage": None}
            started = written | blank | {"incomplete_details": None}
            events.append({"type": "response.created", "response": started})
        for index, item in enumerate(written["output"]):
            events += _item_events(item, index)
        ending = "incomplete" if written["status"] == "incomplete" else "completed"
        events.append({"type": f"response.{ending}", "response": written})
        numbered = (event | {"sequence_number": n} for n, event in enumerate(events, kept_alive))
        return b"".join(map(named_event, numbered))

    def keep_alive(self, number: int, body: Json) -> bytes:
        # Codex times the wait between events, so a comment would not keep it waiting.
        kind = "response.in_progress" if number else "response.created"
        response = _head({"model": body.get("model")}) | {"status": "in_progress", "output": []}
        return named_event({"type": kind, "response": response, "sequence_number": number})

    def error_event(self, status: int, message: str, kept_alive: int) -> bytes:
        # This is the code on which Codex does not try again.
        error = {"code": "invalid_prompt", "message": message}
        response = _head({}) | {"status": "failed", "output": [], "error": error}
        event = {"type": "response.failed", "response": response, "sequence_number": kept_alive}
        # The SDK raises only for an event with an `error` of its own.
        return named_event(event | {"error": error})


def _head(body: Json) -> Json:
    return {
        "id": _OUR_ID,
        "object": "response",
        "created_at": 0,
        "model": body.get("model") or "",
        "instructions": body.get("instructions"),
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
    }


def _output(reply: Reply, body: Json) -> list[Json]:
    items: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        # The provider's own signature stays with the witness, which puts it back by tool call.
        items.append({"type": "reasoning", "summary": summary, "encrypted_content": "proctor"})
    if reply.content or not reply.tool_calls:
        text = {"type": "output_text", "text": reply.content, "annotations": []}
        status = "incomplete" if reply.finish_reason in _INCOMPLETE else "completed"
        items.append({"type": "message", "role": "assistant", "status": status, "content": [text]})
    declared = tools.declared(body) if reply.tool_calls else {}
    items += [tools.call_item(call, declared) for call in reply.tool_calls]
    # The conversation's length keeps the ids apart from those of earlier turns.
    return [item | {"id": f"item_{len(body['input'])}_{n}"} for n, item in enumerate(items)]


def _item_events(item: Json, index: int) -> Iterator[Json]:
    lists = [name for name in _PART_EVENTS if isinstance(item.get(name), list)]
    empty: Json = _emptied(item) | {name: [] for name in lists}
    yield {"type": "response.output_item.added", "output_index": index, "item": empty}
    place = {"item_id": item.get("id", ""), "output_index": index}
    yield from _text_events(item, place)
    for name in lists:
        for number, part in enumerate(item[name]):
            at, kind = place | {f"{name}_index": number}, f"response.{_PART_EVENTS[name]}"
            yield at | {"type": f"{kind}.added", "part": _emptied(part)}
            yield from _text_events(part, at)
            yield at | {"type": f"{kind}.done", "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _emptied(value: Json) -> Json:
    return value | {_STREAMED[value["type"]][0]: ""} if value.get("type") in _STREAMED else value


def _text_events(value: Json, place: Json) -> Iterator[Json]:
    if value.get("type") in _STREAMED:
        name, kind = _STREAMED[value["type"]]
        place = place | {"logprobs": []} if kind == "output_text" else place
        yield place | {"type": f"response.{kind}.delta", "delta": value.get(name, "")}
        yield place | {"type": f"response.{kind}.done", name: value.get(name, "")}


def _counts(usage: Usage, native: Json) -> Json:
    """Codex fails a stream whose usage lacks a total, so every count is given."""
    sent = native.get("usage") or {}
    cache = {
        "cached_tokens": usage.cached_tokens or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
    }
    return sent | {
        "input_tokens": usage.prompt_tokens or 0,
        "input_tokens_details": (sent.get("input_tokens_details") or {}) | cache,
        "output_tokens": usage.completion_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": usage.total_tokens or 0,
    }
