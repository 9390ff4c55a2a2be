"""Responses' requests, and their translation to and from the chat form."""

from itertools import groupby
from typing import Any

from proctor.core.record import Json
from proctor.witness.messages import text_of
from proctor.witness.protocols import chat_form as form
from proctor.witness.protocols.base import Protocol
from proctor.witness.protocols.kept import KeptReplies, is_unchanged
from proctor.witness.protocols.request import Changes, server_state, untranslatable
from proctor.witness.protocols.responses import tools
from proctor.witness.protocols.responses.decoder import reasoning_of

_SAME_NAMES = {name: name for name in ("temperature", "top_p", "parallel_tool_calls")}
_ENCRYPTED_REASONING = "reasoning.encrypted_content"


class ResponsesRequests(Protocol):
    name = "responses"
    conversation_field = "input"
    prompt_fields = ("input", "instructions", "tools")
    limit_fields = ("max_output_tokens",)
    agents_fields = frozenset(
        {*prompt_fields, "tool_choice", "parallel_tool_calls", "text", "reasoning", "include"}
        | {"store", "prompt_cache_key", "prompt_cache_options", "client_metadata"}
    )
    hosted_fields = frozenset({"plugins", "models", "multi_agent"})
    state_fields = ("previous_response_id", "conversation", "prompt", "background")
    optional_fields = ("temperature", "include", "store", "client_metadata", "prompt_cache_key")

    def screen(self, body: Json, changes: Changes) -> Json:
        items = body["input"]
        if isinstance(items, str):
            items = [{"type": "message", "role": "user", "content": items}]
        if body.get("store"):
            changes.removed.append("field store")
        body = body | {"input": [_screened(item, changes) for item in items]}
        if body.get("tools"):
            body["tools"] = tools.client_tools(body["tools"], changes)
        if any(gone.startswith("hosted tool") for gone in changes.removed):
            choice = body.get("tool_choice")
            if isinstance(choice, dict) and choice.get("type") not in ("function", "custom"):
                body["tool_choice"] = "auto"
            if not tools.declared(body):
                body = form.with_tools(body, [])
        return body

    def to_chat(self, body: Json) -> list[Json]:
        given = body.get("instructions")
        return _chat_messages(
            body["input"], [{"role": "system", "content": given}] if given else []
        )

    def chat_request(self, body: Json, changes: Changes, target: str) -> Json:
        handled = (*self.prompt_fields, "tool_choice", "text", "reasoning")
        chat = {"messages": self.to_chat(body)}
        chat |= form.carry(body, _SAME_NAMES, handled, changes, target)
        chat |= form.effort_of((body.get("reasoning") or {}).get("effort"), changes)
        return form.with_tools(
            chat | _chat_format(body.get("text") or {}, changes) | _chat_choice(body, target),
            [tools.as_function(name, *tool, target) for name, tool in tools.declared(body).items()],
        )

    def from_chat(self, chat: Json, changes: Changes) -> Json:
        system, rest = form.split_system(chat["messages"])
        body: Json = {}
        if any(part["type"] != "text" for part in system):
            rest = chat["messages"]
        elif system:
            body["instructions"] = form.content_of(system)
        body["input"] = [item for message in rest for item in _items(message)]
        body |= form.carry(chat, _SAME_NAMES, form.HANDLED_FIELDS, changes, self.name)
        changes.stop = form.stops_of(chat)
        if effort := chat.get("reasoning_effort"):
            body["reasoning"] = {"effort": effort}
        if wanted := chat.get("response_format"):
            body["text"] = {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
        if choice := chat.get("tool_choice"):
            body["tool_choice"] = choice if isinstance(choice, str) else _function_choice(choice)
        # Unlike chat, Responses makes a function strict unless it is told not to.
        blank = {"type": "function", "parameters": None, "strict": False}
        return form.with_tools(body, [blank | f for f in form.functions_of(chat, self.name)])

    def with_system_prompt(self, body: Json, prompt: str) -> Json:
        given = body.get("instructions") or ""
        systems = [item for item in body["input"] if item.get("role") in form.SYSTEM_ROLES]
        if prompt in given or any(prompt in text_of(item) for item in systems):
            return body
        # `transformers serve` lets instructions replace a system message that is in first place.
        if not given and systems and systems[0] is body["input"][0]:
            first = systems[0] | {"content": f"{text_of(systems[0])}\n\n{prompt}"}
            return body | {"input": [first, *body["input"][1:]]}
        return body | {"instructions": f"{given}\n\n{prompt}" if given else prompt}

    def restore(self, body: Json, kept: KeptReplies, changes: Changes) -> Json:
        items: list[Json] = []
        for is_turn, run in groupby(body["input"], key=_is_assistants):
            turn = list(run)
            items += _restored(turn, kept, changes) if is_turn else turn
        return body | {"input": items}

    def settle(self, body: Json, effort: str, top_logprobs: int | None, changes: Changes) -> Json:
        # Nothing is stored, so reasoning can go on after a tool call only in its encrypted form.
        include = [*(body.get("include") or ()), _ENCRYPTED_REASONING]
        if top_logprobs is not None:
            body["top_logprobs"] = top_logprobs
            include.append("message.output_text.logprobs")
        if effort:
            body["reasoning"] = (body.get("reasoning") or {}) | {"effort": effort}
        return body | {"store": False, "include": list(dict.fromkeys(include))}


def _screened(item: Json, changes: Changes) -> Json:
    if item.get("type", "message" if "role" in item else None) in ("item_reference", None):
        raise server_state("a reference to an earlier item")
    if item.get("tools"):
        item = item | {"tools": tools.client_tools(item["tools"], changes)}
    for name in ("content", "output"):
        if isinstance(parts := item.get(name), list):
            item = item | {name: [_inline(part, changes) for part in parts]}
        elif isinstance(parts, dict):
            item = item | {name: _inline(parts, changes)}
    return item


def _inline(part: Json, changes: Changes) -> Json:
    link = form.link_in(part)
    return {"type": "input_text", "text": changes.linked(link)} if link else part


def _is_assistants(item: Json) -> bool:
    reasoning = item.get("type") == "reasoning"
    return reasoning or item.get("role") == "assistant" or tools.is_client_call(item)


def _restored(turn: list[Json], kept: KeptReplies, changes: Changes) -> list[Json]:
    if any(item.get("type") == "reasoning" for item in turn):
        return turn
    [said] = _chat_messages(turn, [])
    reply = kept.reply_of(said)
    output: list[Json] = reply.native.get("output", []) if reply else []
    reasoning = [item for item in output if item["type"] == "reasoning"]
    if not (reply and reasoning):
        return turn
    changes.restored.append("reasoning")
    if is_unchanged(said, reply):
        return output
    # With its id, a reasoning item must be followed by the very item that followed it then.
    return [*({k: v for k, v in item.items() if k != "id"} for item in reasoning), *turn]


def _chat_messages(items: list[Json], messages: list[Json]) -> list[Json]:
    for item in items:
        kind = item.get("type", "message")
        if kind == "message" and item["role"] == "assistant":
            form.add_to_turn(messages, _chat_parts(item["content"]))
        elif kind == "message":
            content = form.content_of(_chat_parts(item["content"]))
            messages.append({"role": item["role"], "content": content})
        elif kind == "reasoning":
            form.add_to_turn(messages, reasoning=reasoning_of(item))
        elif tools.is_client_call(item):
            form.add_to_turn(messages, call=tools.chat_call(item))
        elif kind.endswith("_output") and (call_id := item.get("call_id")):
            messages.append({"role": "tool", "tool_call_id": call_id, "content": _result(item)})
        elif kind != "additional_tools":
            unknown = form.opaque_part(f"an item of type {kind!r}", item)
            messages.append({"role": "user", "content": [unknown]})
    return messages


def _result(item: Json) -> str | list[Json]:
    if item["type"] == "tool_search_output":
        found = tools.declared({"input": [item]})
        return f"These tools can now be called: {', '.join(found) or 'none'}."
    return form.content_of(_chat_parts(item.get("output")))


def _chat_parts(content: Any) -> list[Json]:
    parts = [content] if isinstance(content, dict) else form.parts_of(content)
    return [_chat_part(part) for part in parts]


def _chat_part(part: Json) -> Json:
    kind = part.get("type")
    if kind in ("input_text", "output_text", "text", "refusal"):
        return form.text_part(part["refusal" if kind == "refusal" else "text"])
    if kind in ("input_image", "computer_screenshot") and part.get("image_url"):
        detail = part.get("detail") if part.get("detail") in ("low", "high") else None
        return form.image_part(form.image_of(part)["url"], detail)
    if kind == "input_file" and part.get("file_data"):
        return form.file_part(part.get("filename") or "file", part["file_data"])
    return form.opaque_part(f"a content part of type {kind!r}", part)


def _chat_format(text: Json, changes: Changes) -> Json:
    if text.get("verbosity"):
        changes.removed.append("field text.verbosity")
    wanted = dict(text.get("format") or {"type": "text"})
    kind = wanted.pop("type")
    schema = {"json_schema": wanted} if kind == "json_schema" else {}
    return {} if kind == "text" else {"response_format": {"type": kind, **schema}}


def _chat_choice(body: Json, target: str) -> Json:
    choice = body.get("tool_choice")
    if not isinstance(choice, dict):
        return {"tool_choice": choice} if choice else {}
    if choice["type"] not in ("function", "custom"):
        raise untranslatable(f"a tool_choice of type {choice['type']!r}", target)
    name = tools.flat_name(choice.get("namespace"), choice["name"])
    return {"tool_choice": {"type": "function", "function": {"name": name}}}


def _function_choice(choice: Json) -> Json:
    if choice["type"] != "function":
        raise untranslatable(f"a tool_choice of type {choice['type']!r}", "responses")
    return {"type": "function", "name": choice["function"]["name"]}


def _items(message: Json) -> list[Json]:
    role, content = message["role"], message.get("content") or ""
    if not isinstance(content, str):
        content = [_part(part) for part in content]
    if role == "tool":
        result = {"call_id": message["tool_call_id"], "output": content}
        return [{"type": "function_call_output", **result}]
    if role in ("user", *form.SYSTEM_ROLES):
        return [{"type": "message", "role": role, "content": content}]
    if role != "assistant":
        raise untranslatable(f"a message with the role {role!r}", "responses")
    if isinstance(content, list) and any(part["type"] != "input_text" for part in content):
        raise untranslatable("an image or file in an assistant's message", "responses")
    text = content if isinstance(content, str) else "\n\n".join(part["text"] for part in content)
    calls = [
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        for call_id, name, arguments in form.calls_of(message, "responses")
    ]
    said = [{"type": "message", "role": role, "content": text}] if text or not calls else []
    return [*said, *calls]


def _part(part: Json) -> Json:
    kind = part.get("type")
    if kind in ("text", "refusal"):
        return {"type": "input_text", "text": part[kind]}
    if kind == "image_url":
        image = form.image_of(part)
        detail = image.get("detail") or "auto"
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    if kind == "file":
        return {"type": "input_file", **part["file"]}
    raise untranslatable(form.name_of(part), "responses")
