"""OpenAI's chat completions."""

import msgspec

from proctor.core.record import Json, Usage
from proctor.witness.messages import with_system_prompt
from proctor.witness.protocols.base import Protocol
from proctor.witness.protocols.chat.decoder import ChatDecoder, reply_from
from proctor.witness.protocols.chat_form import (
    SYSTEM_ROLES,
    content_of,
    link_in,
    name_of,
    parts_of,
    split_system,
    text_part,
    with_tools,
)
from proctor.witness.protocols.kept import KeptReplies, plain_id
from proctor.witness.protocols.request import Changes, untranslatable
from proctor.witness.reply import Reply

_CLIENT_TOOLS = ("function", "custom")
_TOOL_CHOICES = (*_CLIENT_TOOLS, "allowed_tools")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


class Chat(Protocol):
    name = "chat"
    path = "/chat/completions"
    conversation_field = "messages"
    prompt_fields = ("messages", "tools")
    limit_fields = ("max_tokens", "max_completion_tokens")
    agents_fields = frozenset(
        {"messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop"}
    )
    # OpenAI's, then OpenRouter's, xAI's and Alibaba's.
    hosted_fields = frozenset(
        {"web_search_options", "plugins", "models", "search_parameters", "enable_search"}
    )
    optional_fields = ("stream_options", "temperature", *_REASONING_FIELDS)
    signs_reasoning = False
    decoder = ChatDecoder
    reply_from = staticmethod(reply_from)

    def screen(self, body: Json, changes: Changes) -> Json:
        if body.get("tools"):
            body = _with_client_tools(body, changes)
        if changes.origin == "harness":
            return body
        return body | {"messages": [_screened(message, changes) for message in body["messages"]]}

    def to_chat(self, body: Json) -> list[Json]:
        return list(body["messages"])

    def chat_request(self, body: Json, changes: Changes, target: str) -> Json:
        return body

    def from_chat(self, chat: Json, changes: Changes) -> Json:
        for message in chat["messages"]:
            for part in parts_of(message["content"]):
                if part["type"] == "opaque":
                    raise untranslatable(name_of(part), self.name)
        system, rest = split_system(chat["messages"])
        first = [{"role": "system", "content": content_of(system)}] if system else []
        return chat | {"messages": [*first, *_for_any_template(rest)]}

    def with_system_prompt(self, body: Json, prompt: str) -> Json:
        return body | {"messages": with_system_prompt(body["messages"], prompt)}

    def restore(self, body: Json, kept: KeptReplies, changes: Changes) -> Json:
        return body | {"messages": [_restored(turn, kept, changes) for turn in body["messages"]]}

    def settle(self, body: Json, effort: str, top_logprobs: int | None, changes: Changes) -> Json:
        if body["stream"]:
            body["stream_options"] = {"include_usage": True}
        if top_logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": top_logprobs}
        if effort:
            body["reasoning_effort"] = effort
        return body

    def without(self, body: Json, name: str) -> Json:
        if name not in _REASONING_FIELDS:
            return super().without(body, name)
        messages = [{k: v for k, v in turn.items() if k != name} for turn in body["messages"]]
        return body | {"messages": messages}

    def write(self, reply: Reply, body: Json) -> Json:
        head = {"id": "chatcmpl-proctor", "object": "chat.completion", "created": 0}
        message = reply.message()
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        if reply.protocol == self.name and reply.native:
            head |= reply.native
            message = message | reply.native["choices"][0]["message"]
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        return {"model": reply.model} | head | {"choices": [choice], "usage": _counts(reply.usage)}

    def events(self, written: Json, kept_alive: int = 0) -> bytes:
        choice = written["choices"][0]
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [c | {"index": i} for i, c in enumerate(delta["tool_calls"])]
        head = {name: value for name, value in written.items() if name != "usage"}
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
            {"choices": [], "usage": written["usage"]},
        ]
        head["object"] = "chat.completion.chunk"
        events = [*(msgspec.json.encode(head | chunk) for chunk in chunks), b"[DONE]"]
        return b"".join(b"data: %b\n\n" % event for event in events)


def _with_client_tools(body: Json, changes: Changes) -> Json:
    hosted = [tool for tool in body["tools"] if tool.get("type", "function") not in _CLIENT_TOOLS]
    if not hosted:
        return body
    changes.removed += [f"hosted tool {tool['type']}" for tool in hosted]
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") not in _TOOL_CHOICES:
        body = body | {"tool_choice": "auto"}
    return with_tools(body, [tool for tool in body["tools"] if tool not in hosted])


def _screened(message: Json, changes: Changes) -> Json:
    # Kimi takes tools inside a system message.
    if message.get("tools"):
        message = _with_client_tools(message, changes)
    content = message.get("content")
    if not isinstance(content, list | dict):
        return message
    parts = content if isinstance(content, list) else [content]
    return message | {"content": [_inline(part, changes) for part in parts]}


def _inline(part: Json | str, changes: Changes) -> Json:
    if isinstance(part, str):
        return text_part(part)
    return text_part(changes.linked(link)) if (link := link_in(part)) else part


def _for_any_template(messages: list[Json]) -> list[Json]:
    """Chat templates take system text only in first place, and a tool's result only as text."""
    fitted: list[Json] = []
    shown: list[Json] = []
    for message in messages:
        if shown and message["role"] != "tool":
            fitted.append({"role": "user", "content": shown})
            shown = []
        parts = parts_of(message["content"])
        if message["role"] == "tool" and (media := [p for p in parts if p["type"] != "text"]):
            shown += [text_part(f"From the tool call {message['tool_call_id']}:"), *media]
            note = text_part("[The attachment is in the next user message.]")
            texts = [part for part in parts if part["type"] == "text"]
            fitted.append(message | {"content": content_of([*texts, note])})
        elif message["role"] not in ("user", *SYSTEM_ROLES):
            fitted.append(message)
        elif fitted and fitted[-1]["role"] == "user":
            # Some templates also insist that the user and the assistant take turns.
            fitted[-1]["content"] = content_of([*parts_of(fitted[-1]["content"]), *parts])
        else:
            fitted.append(message | {"role": "user"})
    return [*fitted, {"role": "user", "content": shown}] if shown else fitted


def _restored(message: Json, kept: KeptReplies, changes: Changes) -> Json:
    reply = kept.reply_of(message)
    if not (reply and reply.native):
        return message
    said = reply.native["choices"][0]["message"]
    dropped = {
        name: said[name]
        for name in (*_REASONING_FIELDS, "extra_content")
        if name in said and not message.get(name)
    }
    changes.restored += dropped
    extras = {plain_id(call.id): call.extra_content for call in reply.tool_calls}
    signed = []
    for call in message["tool_calls"]:
        extra = None if call.get("extra_content") else extras.get(plain_id(call.get("id")))
        signed.append(call | {"extra_content": extra} if extra else call)
        changes.restored += ["extra_content"] if extra else []
    return message | dropped | {"tool_calls": signed}


def _counts(usage: Usage) -> Json:
    names = ("prompt_tokens", "completion_tokens", "total_tokens")
    counts: Json = {name: getattr(usage, name) or 0 for name in names}
    cache = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
    if known := {name: tokens for name, tokens in cache.items() if tokens is not None}:
        counts["prompt_tokens_details"] = known
    if usage.reasoning_tokens is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts
