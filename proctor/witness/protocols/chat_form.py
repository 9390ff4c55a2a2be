"""Building and reading the chat form, through which every translation goes."""

from collections.abc import Iterable, Mapping
from typing import Any

from proctor.core.record import Json
from proctor.witness.protocols.request import Changes, untranslatable

SYSTEM_ROLES = ("system", "developer")
# Fields about caching, billing and bookkeeping. The model's input is the same without them.
_HINTS = frozenset(
    {
        "cache_control",
        "client_metadata",
        "context_management",
        "diagnostics",
        "include",
        "inference_geo",
        "metadata",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "seed",
        "service_tier",
        "store",
        "truncation",
        "user",
        "verbosity",
    }
)
HANDLED_FIELDS = frozenset(
    {"messages", "tools", "tool_choice", "response_format", "reasoning_effort", "stop"}
)
"""The chat fields that each protocol translates by rules of its own."""


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def file_part(name: str, data: str) -> Json:
    return {"type": "file", "file": {"filename": name, "file_data": data}}


def image_part(url: str, detail: str | None = None) -> Json:
    return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}


def opaque_part(what: str, value: object) -> Json:
    """Stands for what chat has no form for. It is saved, and never translated."""
    return {"type": "opaque", "what": what, "value": value}


def function_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def function_tool(name: str, description: str | None, parameters: Any, strict: Any = None) -> Json:
    schema = parameters or {"type": "object", "properties": {}}
    function = {"name": name, "description": description or "", "parameters": schema}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def parts_of(content: Any) -> list[Json]:
    """A chat message's content as a list of parts."""
    if isinstance(content, str):
        return [text_part(content)] if content else []
    return list(content or [])


def content_of(parts: list[Json]) -> str | list[Json]:
    """Parts as a message's content. Mere text is a string, which every chat template takes."""
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


def image_of(part: Json) -> Json:
    """The `url` and `detail` of an image part, which some clients give as a bare URL."""
    image = part["image_url"]
    return image if isinstance(image, dict) else {"url": image}


def name_of(part: Json) -> str:
    return str(part.get("what") or f"a content part of type {part.get('type')!r}")


def add_to_turn(
    messages: list[Json], parts: Iterable[Json] = (), call: Json | None = None, reasoning: str = ""
) -> None:
    """Add to the assistant's turn at the end of `messages`, which chat holds as one message."""
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": ""})
    turn = messages[-1]
    turn["content"] = content_of([*parts_of(turn["content"]), *parts])
    if call:
        turn.setdefault("tool_calls", []).append(call)
    if reasoning:
        earlier = turn.get("reasoning_content")
        turn["reasoning_content"] = f"{earlier}\n\n{reasoning}" if earlier else reasoning


def split_system(messages: list[Json]) -> tuple[list[Json], list[Json]]:
    """The parts of the leading system messages, and the messages after them."""
    start = next((i for i, m in enumerate(messages) if m["role"] not in SYSTEM_ROLES), None)
    leading = messages[:start]
    return [p for m in leading for p in parts_of(m.get("content"))], messages[len(leading) :]


def carry(
    body: Json, names: Mapping[str, str], handled: Iterable[str], changes: Changes, target: str
) -> Json:
    """The fields in `names`, renamed. Any other that matters and is not `handled` is refused."""
    carried, handled = {}, set(handled)
    for name, value in body.items():
        if value is None or name in handled:
            continue
        if name in names:
            carried[names[name]] = value
        elif value and name in _HINTS:
            changes.removed.append(f"field {name}")
        elif value:
            raise untranslatable(f"the field {name!r}", target)
    return carried


def link_in(part: Json) -> str:
    """What a chat or Responses part would have the provider fetch, if anything."""
    # vLLM reads `image_url`, `video_url` and `audio_url` whatever the part's type says.
    for key, value in (part | (part.get("file") or {})).items():
        if key == "file_id" and value:
            return "a file by id"
        if (key.endswith("url") and value) or (key == "file_data" and "://" in str(value)[:12]):
            url = value["url"] if isinstance(value, dict) else value
            if not url.startswith("data:"):
                return "an image by URL" if key == "image_url" else "a file by URL"
    return ""


def functions_of(chat: Json, target: str) -> list[Json]:
    """The definitions of a chat request's tools."""
    for tool in chat.get("tools") or ():
        if "function" not in tool:
            raise untranslatable(f"a tool of type {tool.get('type')!r}", target)
    return [tool["function"] for tool in chat.get("tools") or ()]


def calls_of(message: Json, target: str) -> list[tuple[str, str, str]]:
    """The id, name and arguments of each of a chat message's tool calls."""
    calls = message.get("tool_calls") or ()
    if message.get("function_call") or not all("function" in call for call in calls):
        raise untranslatable("a tool call that is not of type 'function'", target)
    return [(c["id"], c["function"]["name"], c["function"].get("arguments") or "") for c in calls]


def stops_of(chat: Json) -> list[str]:
    stop = chat.get("stop") or []
    return [stop] if isinstance(stop, str) else [word for word in stop if word]


def effort_of(effort: str | None, changes: Changes) -> Json:
    """A client's reasoning effort as a chat field. An agent's is meant for its vendor's models."""
    if effort and changes.origin == "sandbox":
        changes.removed.append("the agent's reasoning effort")
        return {}
    return {"reasoning_effort": effort} if effort else {}


def with_tools(body: Json, tools: list[Json]) -> Json:
    """The request with these tools. Without any, servers refuse the fields that steer them."""
    if tools:
        return body | {"tools": tools}
    steering = ("tools", "tool_choice", "parallel_tool_calls")
    return {name: value for name, value in body.items() if name not in steering}
