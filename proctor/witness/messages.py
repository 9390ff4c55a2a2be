"""Reading chat messages: their images, their system prompt and their steps."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pybase64

from proctor.core.reasoning import split_reasoning
from proctor.core.record import Json, Step


def _parts(message: Json) -> list[Json]:
    content = message.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _url(part: Json) -> str:
    image = part.get("image_url") if part.get("type") == "image_url" else None
    url = image.get("url") if isinstance(image, dict) else image
    return url if isinstance(url, str) else ""


def text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n".join(str(part["text"]) for part in _parts(message) if "text" in part)


def inline_images(messages: Sequence[Json]) -> Iterator[str]:
    """The data URL of each image part. An image that is only mentioned in text is not one."""
    for message in messages:
        for part in _parts(message):
            if (url := _url(part)).startswith("data:"):
                yield url


def decode_data_url(url: str) -> bytes:
    """The image's bytes, or none if a server could not decode them either."""
    try:
        return pybase64.b64decode(url[url.index(";base64,", 0, 200) + 8 :])
    except ValueError:
        return b""


def with_image_paths(messages: Sequence[Json], paths: Mapping[str, str]) -> list[Json]:
    """A copy in which each data URL is replaced by the path of its stored image."""

    def replaced(part: Json) -> Json:
        if (url := _url(part)) not in paths:
            return part
        details = part["image_url"] if isinstance(part["image_url"], dict) else {}
        return part | {"image_url": details | {"url": paths[url]}}

    return [m | {"content": list(map(replaced, _parts(m)))} if _parts(m) else m for m in messages]


def with_system_prompt(messages: Sequence[Json], prompt: str) -> Sequence[Json]:
    """Make sure that the prompt is there, word for word, beside any that the agent has."""
    systems = [m for m in messages if m.get("role") in ("system", "developer")]
    if not prompt or any(prompt in text_of(message) for message in systems):
        return messages
    # Many chat templates allow just one system message, in first place.
    if systems and systems[0] is messages[0]:
        return [messages[0] | {"content": f"{text_of(messages[0])}\n\n{prompt}"}, *messages[1:]]
    return [{"role": "system", "content": prompt}, *messages]


def steps(messages: Sequence[Json]) -> list[Step]:
    """A conversation, after `with_image_paths`, as a trajectory."""
    found: list[Step] = []
    tools: dict[str, str] = {}
    for message in messages:
        role, text = message.get("role"), text_of(message)
        images = [url for url in map(_url, _parts(message)) if url.startswith("images/")]
        if role == "user":
            found.append(Step(role="user", type="message", content=text, images=images))
        elif role == "tool":
            call_id = str(message.get("tool_call_id", ""))
            tool = tools.get(call_id, "")
            found.append(
                Step(
                    role="tool",
                    type="tool_result",
                    content=text,
                    tool=tool,
                    call_id=call_id,
                    images=images,
                )
            )
        elif role == "assistant":
            if text := split_reasoning(text)[1]:
                found.append(Step(role="assistant", type="message", content=text))
            for call in map(_call_step, _dicts(message.get("tool_calls"))):
                tools[call.call_id] = call.tool
                found.append(call)
    return found


def schemas_of(tools: object) -> Iterator[tuple[str, Json]]:
    """The name and the schema of each tool in a request of any protocol."""
    for tool in _dicts(tools):
        (function,) = _dicts([tool.get("function")]) or [tool]
        schemas = _dicts([function.get("parameters"), function.get("input_schema"), {}])
        yield str(function.get("name") or function.get("type")), schemas[0]
        yield from schemas_of(tool.get("tools"))


def _dicts(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _call_step(call: Json) -> Step:
    function = next(iter(_dicts([call.get("function")])), {})
    raw = function.get("arguments") or "{}"
    try:
        arguments = json.loads(raw)
        json.dumps(arguments, ensure_ascii=False).encode()  # Refuses a lone surrogate.
    except (ValueError, TypeError, RecursionError):
        arguments = raw
    return Step(
        role="assistant",
        type="tool_call",
        tool=str(function.get("name", "")),
        call_id=str(call.get("id", "")),
        arguments=arguments if isinstance(arguments, dict) else {"raw": raw},
    )
