"""Tools and calls to them, read from the shapes in which datasets and models write them."""

import json
import re
from contextlib import suppress
from typing import Any

Call = dict[str, Any]
"""`name` and `arguments`."""

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "list": "array"}
_TYPES |= {"str": "string", "int": "integer", "bool": "boolean"}
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


def sendable_name(name: str) -> str:
    """Providers refuse a name such as `math.factorial`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def as_tool(given: object) -> dict[str, Any]:
    """A tool as a chat request declares it. Raises ValueError."""
    function = given.get("function", given) if isinstance(given, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError('a tool needs a name, as in {"name": "f", "parameters": {...}}')
    schema = _decoded(function.get("parameters") or function.get("input_schema") or {})
    if not isinstance(schema, dict):
        raise ValueError(f"the parameters of the tool {function['name']} are no JSON Schema")
    if not isinstance(schema.get("type"), str):
        schema = {"type": "object", "properties": schema.get("properties", schema)}
    kept = {key: function[key] for key in ("description", "strict") if function.get(key)}
    named = {"name": sendable_name(function["name"]), **kept, "parameters": _as_schema(schema)}
    return {"type": "function", "function": named}


def _as_schema(part: Any) -> Any:
    """With JSON Schema's names for Python's types."""
    if not isinstance(part, dict):
        return list(map(_as_schema, part)) if isinstance(part, list) else part
    schema = {key: _as_schema(value) for key, value in part.items()}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _TYPES.get(kind, kind)
    return {key: value for key, value in schema.items() if (key, value) != ("type", "any")}


def calls_in(given: object) -> list[Call]:
    """Each call, as `name` and `arguments`, in a text or a JSON value that is only tool calls."""
    if isinstance(given, str):
        texts = _TAGGED.findall(given) or [re.sub(r"^```\w*|```$", "", given.strip())]
        values = [value for text in texts if not isinstance(value := _decoded(text), str)]
        return calls_in(values)
    if isinstance(given, list):
        found = [calls_in(item) if isinstance(item, list | dict) else [] for item in given]
        return [call for calls in found for call in calls] if all(found) else []
    if not isinstance(given, dict):
        return []
    for wrapper in ("tool_calls", "function_call", "function"):
        if isinstance(given.get(wrapper), list | dict):
            return calls_in(given[wrapper])
    name = given.get("name")
    held = [given[key] for key in ("arguments", "parameters", "input", "args") if key in given]
    if isinstance(name, str) and (held or len(given) == 1):
        return [{"name": sendable_name(name), "arguments": _decoded(held[0] or {}) if held else {}}]
    if len(given) == 1 and isinstance(arguments := next(iter(given.values())), dict):
        return [{"name": sendable_name(next(iter(given))), "arguments": arguments}]
    return []


def _decoded(value: object) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value
