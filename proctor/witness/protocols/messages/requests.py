"""Messages' requests, and their translation to and from the chat form."""

import re
from typing import Any

from proctor.core.record import Json
from proctor.witness.messages import text_of
from proctor.witness.protocols import chat_form as form
from proctor.witness.protocols.base import Protocol
from proctor.witness.protocols.kept import KeptReplies, is_unchanged
from proctor.witness.protocols.messages import blocks
from proctor.witness.protocols.request import Changes, untranslatable

_CLIENT_TOOL = re.compile(
    r"custom|(bash|text_editor|memory|computer|computer_toolset|browser_toolset|wait)_\d{8}"
)
_SAME_NAMES = {name: name for name in ("temperature", "top_p", "top_k")}
_CHAT_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_SMALLEST_BUDGET = 1024


class MessagesRequests(Protocol):
    name = "messages"
    conversation_field = "messages"
    prompt_fields = ("messages", "system", "tools")
    limit_fields = ("max_tokens",)
    default_limit = 32_000
    agents_fields = frozenset(
        {*prompt_fields, "tool_choice", "stop_sequences", "thinking", "output_config"}
        | {"cache_control", "context_management", "metadata"}
    )
    hosted_fields = frozenset(
        {"mcp_servers", "container", "fallbacks", "fallback_credit_token", "plugins", "models"}
    )
    state_fields = ("thread",)
    optional_fields = ("temperature", "context_management", "metadata")
    has_logprobs = False

    def screen(self, body: Json, changes: Changes) -> Json:
        turns = [
            turn | {"content": _screened(turn["content"], changes)} for turn in body["messages"]
        ]
        body = body | {"messages": turns}
        if body.get("system"):
            body["system"] = _screened(body["system"], changes)
        given = body.get("tools") or []
        tools = [tool for tool in given if _runs_on_client(tool, changes)]
        if len(tools) == len(given):
            return body
        chosen = (body.get("tool_choice") or {}).get("name")
        if chosen and chosen not in (tool.get("name") for tool in tools):
            body["tool_choice"] = {"type": "auto"}
        return form.with_tools(body, tools)

    def to_chat(self, body: Json) -> list[Json]:
        system = blocks.chat_content(body.get("system"))
        first = [{"role": "system", "content": system}] if system else []
        return blocks.chat_messages(body["messages"], first)

    def chat_request(self, body: Json, changes: Changes, target: str) -> Json:
        handled = (*self.prompt_fields, "tool_choice", "thinking", "output_config")
        chat: Json = {"messages": self.to_chat(body)}
        chat |= form.carry(body, _SAME_NAMES | {"stop_sequences": "stop"}, handled, changes, target)
        if body.get("thinking"):
            changes.removed.append("field thinking")
        config = body.get("output_config") or {}
        chat |= form.effort_of(config.get("effort"), changes)
        if wanted := config.get("format"):
            schema = {"name": "reply", "schema": wanted["schema"]}
            chat["response_format"] = {"type": "json_schema", "json_schema": schema}
        if choice := body.get("tool_choice"):
            named = {"type": "function", "function": {"name": choice.get("name")}}
            chat["tool_choice"] = _CHAT_CHOICES.get(choice["type"], named)
            if choice.get("disable_parallel_tool_use"):
                chat["parallel_tool_calls"] = False
        return form.with_tools(chat, [_function(tool, target) for tool in _declared(body)])

    def from_chat(self, chat: Json, changes: Changes) -> Json:
        handled = form.HANDLED_FIELDS | {"parallel_tool_calls"}
        system, rest = form.split_system(chat["messages"])
        body: Json = {"system": given} if (given := blocks.blocks_of(system)) else {}
        body["messages"] = blocks.turns_of(rest)
        # The other protocols cache by themselves. A lone question would only pay for the writing.
        if chat.get("tools") or len(body["messages"]) > 1:
            body = _cached(body)
        body |= form.carry(chat, _SAME_NAMES, handled, changes, self.name)
        stops = form.stops_of(chat)
        # The API refuses a stop sequence that is all white space.
        changes.stop = [word for word in stops if word.isspace()]
        if sendable := [word for word in stops if not word.isspace()]:
            body["stop_sequences"] = sendable
        body |= _output_format(chat.get("response_format") or {"type": "text"})
        if effort := chat.get("reasoning_effort"):
            body = _with_effort(body, effort)
        if chat.get("tool_choice") or chat.get("parallel_tool_calls") is False:
            body["tool_choice"] = _choice(chat)
        return form.with_tools(body, list(map(_tool, form.functions_of(chat, self.name))))

    def with_system_prompt(self, body: Json, prompt: str) -> Json:
        system = form.parts_of(body.get("system"))
        later = [turn for turn in body["messages"] if turn["role"] == "system"]
        if any(prompt in text_of(turn) for turn in ({"content": system}, *later)):
            return body
        return body | {"system": [*system, form.text_part(prompt)]}

    def restore(self, body: Json, kept: KeptReplies, changes: Changes) -> Json:
        return body | {"messages": [_restored(turn, kept, changes) for turn in body["messages"]]}

    def settle(self, body: Json, effort: str, top_logprobs: int | None, changes: Changes) -> Json:
        if effort:
            body = _with_effort(body, effort)
        # A budget for thinking must lie below the limit, which may be the run's.
        thinking, room = body.get("thinking") or {}, body["max_tokens"] - 1
        if thinking.get("budget_tokens", 0) > room >= _SMALLEST_BUDGET:
            body["thinking"] = thinking | {"budget_tokens": room}
        elif thinking.get("budget_tokens", 0) > room:
            changes.removed.append("field thinking")
            del body["thinking"]
        return body


def _cached(body: Json) -> Json:
    """Ask for the system prompt, and for all that precedes the reply, to be cached."""

    def marked(content: list[Json]) -> list[Json]:
        return [
            *content[:-1],
            *(b | {"cache_control": {"type": "ephemeral"}} for b in content[-1:]),
        ]

    *earlier, last = body["messages"]
    if last["role"] == "user":
        last = last | {"content": marked(form.parts_of(last["content"]))}
    system = {"system": marked(body["system"])} if "system" in body else {}
    return body | system | {"messages": [*earlier, last]}


def _runs_on_client(tool: Json, changes: Changes) -> bool:
    if _CLIENT_TOOL.fullmatch(tool.get("type") or "custom"):
        return True
    changes.removed.append(f"hosted tool {tool['type']}")
    return False


def _screened(content: Any, changes: Changes) -> Any:
    if isinstance(content, dict):
        return _inline(content, changes)
    return [_inline(block, changes) for block in content] if isinstance(content, list) else content


def _inline(block: Json, changes: Changes) -> Json:
    """The block without links and hosted tools, at any depth."""
    source = block.get("source")
    source = source if isinstance(source, dict) else {}
    if source.get("type") == "url":
        what = "an image by URL" if block["type"] == "image" else "a file by URL"
        return form.text_part(changes.linked(what))
    if source.get("type") == "file" or block.get("file_id"):
        return form.text_part(changes.linked("a file by id"))
    if block.get("type") == "tool_addition":
        tool = block["tool"]
        is_ours = tool["type"] == "tool_reference"
        if not (is_ours or _runs_on_client(tool.get("definition", tool), changes)):
            return form.text_part("[Removed: a hosted tool.]")
    if "content" in source:
        return block | {"source": source | {"content": _screened(source["content"], changes)}}
    if "content" in block:
        return block | {"content": _screened(block["content"], changes)}
    return block


def _declared(body: Json) -> list[Json]:
    """A request's tools, with those that a system message adds."""
    found = (block for turn in body["messages"] for block in form.parts_of(turn["content"]))
    added = [block["tool"].get("definition") for block in found if block["type"] == "tool_addition"]
    return [*(body.get("tools") or ()), *filter(None, added)]


def _function(tool: Json, target: str) -> Json:
    if (tool.get("type") or "custom") != "custom":
        raise untranslatable(f"a tool of type {tool['type']!r}", target)
    schema = tool.get("input_schema")
    return form.function_tool(tool["name"], tool.get("description"), schema, tool.get("strict"))


def _tool(function: Json) -> Json:
    tool = {
        name: function[name] for name in ("name", "description", "strict") if function.get(name)
    }
    return tool | {"input_schema": {"type": "object"} | (function.get("parameters") or {})}


def _choice(chat: Json) -> Json:
    choice = chat.get("tool_choice") or "auto"
    if choice == "none":
        return {"type": "none"}
    one = {"disable_parallel_tool_use": True} if chat.get("parallel_tool_calls") is False else {}
    if isinstance(choice, str):
        return {"type": "any" if choice == "required" else "auto", **one}
    if choice["type"] != "function":
        raise untranslatable(f"a tool_choice of type {choice['type']!r}", "messages")
    return {"type": "tool", "name": choice["function"]["name"], **one}


def _output_format(wanted: Json) -> Json:
    if wanted["type"] == "text":
        return {}
    if wanted["type"] != "json_schema":
        raise untranslatable(f"a response_format of type {wanted['type']!r}", "messages")
    schema = {"type": "json_schema", "schema": wanted["json_schema"]["schema"]}
    return {"output_config": {"format": schema}}


def _with_effort(body: Json, effort: str) -> Json:
    config = {k: v for k, v in (body.get("output_config") or {}).items() if k != "effort"}
    body = {name: value for name, value in body.items() if name != "output_config"}
    if effort == "none":
        body["thinking"] = {"type": "disabled"}
    else:
        config["effort"] = "low" if effort == "minimal" else effort
        if (body.get("thinking") or {}).get("type") in (None, "disabled"):
            body["thinking"] = {"type": "adaptive"}
    return body | {"output_config": config} if config else body


def _restored(turn: Json, kept: KeptReplies, changes: Changes) -> Json:
    content = form.parts_of(turn["content"])
    if turn["role"] != "assistant" or any(block["type"] in blocks.THINKING for block in content):
        return turn
    [said] = blocks.chat_messages([turn], [])
    reply = kept.reply_of(said)
    whole: list[Json] = reply.native.get("content", []) if reply else []
    thinking = [block for block in whole if block["type"] in blocks.THINKING]
    if not (reply and thinking):
        return turn
    changes.restored.append("thinking")
    whole = [block for block in whole if block["type"] != "text" or block["text"].strip()]
    return turn | {"content": whole if is_unchanged(said, reply) else [*thinking, *content]}
