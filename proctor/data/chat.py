"""Reading a cell that holds chat messages, in the forms in which datasets save them."""

import itertools
import json
import re
from typing import Any

from proctor.core import turns
from proctor.core.task import MESSAGE_IMAGE
from proctor.core.tool_calls import calls_in
from proctor.data.columns import dig
from proctor.data.values import literal, unpacked, with_numbers

_CHAT_START = re.compile(r"""\[\s*\[?\s*\{\s*["'](role|content|from)["']\s*:""")
_ROLES = {
    "human": "user",
    **dict.fromkeys(("gpt", "ai", "model", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response", "tool_response"), "tool"),
}
_KEPT = ("name", "tool_call_id")

Message = dict[str, Any]


def read_chat(cell: object) -> tuple[list[Message], list[object]]:
    """The messages, and what each of their images is read from. Raises ValueError.

    Both are empty if the cell is no conversation. An image is None if a column holds it.
    """
    if isinstance(cell, str) and _CHAT_START.match(text := cell.strip()) and text.endswith("]"):
        try:
            cell = literal(text)
        except ValueError:
            raise ValueError("the messages are not valid JSON") from None
    items = cell if isinstance(cell, list) else []
    if items and isinstance(items[0], list) and read_chat(items[0])[0]:  # BFCL's rounds.
        if items[1:]:
            raise ValueError("it has several rounds, which need its tools to be run between them")
        items = items[0]
    if not any(isinstance(item, dict) and item.keys() & {"role", "from"} for item in items):
        return [], []
    images: list[object] = []
    messages = [_message(item, images) if isinstance(item, dict) else item for item in items]
    turns.checked(messages)
    _pair_results(messages)
    return messages, images


def read_history(cell: object) -> list[Message]:
    """Earlier turns, given as messages or as pairs of a question and its reply."""
    cell = unpacked(cell)
    pairs = cell if isinstance(cell, list) else []
    if pairs and all(isinstance(one, list) and list(map(type, one)) == [str, str] for one in pairs):
        roles = ("user", "assistant")
        return [{"role": r, "content": t} for one in pairs for r, t in zip(roles, one, strict=True)]
    try:
        return read_chat(cell)[0]
    except ValueError:
        return []


def _pair_results(messages: list[Message]) -> None:
    """Give each call an id, and each result that of its call, as providers demand."""
    waiting: list[str] = []
    numbers = itertools.count(1)
    for message in messages:
        if message["role"] != "tool":
            calls = message.get("tool_calls", ())
            waiting = [call.setdefault("id", f"call{next(numbers):05}") for call in calls]
        elif waiting or "tool_call_id" in message:
            answered = message.get("tool_call_id") or waiting[0]
            message["tool_call_id"], waiting = answered, [one for one in waiting if one != answered]
        else:  # The call was plain text, so its result is too.
            message["role"] = "user"


def _calls(item: Message, role: str, content: object) -> list[Message]:
    is_call = role in ("function_call", "tool_call")
    given = content if is_call else item.get("tool_calls") or item.get("function_call")
    if not given:
        return []
    given = with_numbers(unpacked(given))
    listed = given if isinstance(given, list) else [given]
    if not all(map(calls_in, listed)):
        raise ValueError('a tool call needs a name, as in {"name": "f", "arguments": {}}')
    return [
        one
        if isinstance(dig(one, ["function", "arguments"]), str)
        else {
            **({"id": one["id"]} if isinstance(one, dict) and one.get("id") else {}),
            "type": "function",
            "function": call | {"arguments": json.dumps(call["arguments"], ensure_ascii=False)},
        }
        for one in listed
        for call in calls_in(one)
    ]


def _message(item: Message, images: list[object]) -> Message:
    role = str(item.get("role") or item.get("from")).strip().lower()
    content = item.get("content", item.get("value"))
    if calls := _calls(item, role, content):
        said = content if isinstance(content, str) and not role.endswith("_call") else None
        return {"role": "assistant", "content": said, "tool_calls": calls}
    if isinstance(content, dict) and _ROLES.get(role, role) == "tool":
        content = json.dumps(with_numbers(content), ensure_ascii=False)
    elif isinstance(content, list):
        content = [_part(part, images) for part in content]
    elif isinstance(content, str | int):
        content = str(content)
    kept = {key: with_numbers(item[key]) for key in _KEPT if item.get(key)}
    return {"role": _ROLES.get(role, role), "content": content, **kept}


def _part(part: object, images: list[object]) -> object:
    if isinstance(part, str):
        return {"type": "text", "text": str(part)}
    if not isinstance(part, dict):
        return part
    if part.get("type") not in ("image", "image_url", "input_image"):
        is_text = part.get("type") in (None, "text", "input_text", "output_text")
        return {"type": "text", "text": part.get("text")} if is_text else {"type": part["type"]}
    held = next(filter(None, map(part.get, ("image_url", "image", "source", "url", "path"))), None)
    details = held if isinstance(held, dict) else {}
    images.append(details.get("data") or held)
    detail = {"detail": details["detail"]} if details.get("detail") else {}
    return {"type": "image_url", "image_url": {"url": MESSAGE_IMAGE.format(len(images)), **detail}}
