"""What all tools share: a struct of arguments that is also the schema, the images, a result."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec

from proctor import Json
from proctor.agentic_mme.frames import Frame, same_pixels
from proctor.agentic_mme.toollog import MadeImage, Operation
from proctor.toolkit import same_picture


class ToolError(Exception):
    """A call cannot be carried out. The model reads the message, and the task goes on."""


class Gallery:
    """The task's images come first, and each that a tool makes takes the next index."""

    def __init__(self, inputs: list[Frame]) -> None:
        self.inputs = inputs
        self.frames = list(inputs)

    def at(self, index: int) -> Frame:
        if not 0 <= index < len(self.frames):
            raise ToolError(f"There is no image {index}. Use 0 to {len(self.frames) - 1}.")
        return self.frames[index]

    def named(self, name: str) -> Frame:
        for frame in reversed(self.frames):
            if frame.name == name:
                return frame
        known = ", ".join(dict.fromkeys(frame.name for frame in self.frames))
        raise ToolError(f"Only this task's own images can be used. They are: {known}.")

    @property
    def current(self) -> Frame:
        """The newest image that a tool made, else the task's first."""
        return self.frames[-1] if len(self.frames) > len(self.inputs) else self.at(0)

    def shows_an_input(self, frame: Frame, *, lossy: bool = False) -> bool:
        """Whether `frame` has an input's pixels. With `lossy`, a re-encoded copy counts too."""
        return any(
            same_picture(given.data, frame.data)
            if lossy
            else same_pixels(given.open(), frame.open())
            for given in self.inputs
            if given.size == frame.size
        )


class Tool(msgspec.Struct, kw_only=True):
    """A subclass's fields are its arguments, and its docstring is what the model reads."""

    name: ClassVar[str]
    asked_for: ClassVar[tuple[str, ...]] = ()
    """Arguments that the schema calls required, although a call without them gets the default."""


T = TypeVar("T", bound=Tool)


@dataclass
class ToolResult:
    text: str
    ok: bool = True
    images: list[MadeImage] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    empty: bool = False
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, fields: Json) -> ToolResult:
        return cls(msgspec.json.encode({"ok": "true", **fields}).decode())

    @classmethod
    def error(cls, message: str) -> ToolResult:
        return cls(msgspec.json.encode({"ok": "false", "error": message}).decode(), ok=False)


def about(description: str, **limits: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **limits)


def advice(description: str = "", **schema: Any) -> msgspec.Meta:
    """Limits that the schema states and the tool does not enforce, as in the official code."""
    return msgspec.Meta(description=description or None, extra_json_schema=schema)


def parse(tool: type[T], arguments: Json) -> T:
    """Models write "90" for 90 and null for what they leave out, so both are taken."""
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(given, tool, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error)[:300].replace("`$.", "`")
        raise ToolError(f"Bad arguments for {tool.name}: {problem}.") from None


@cache
def declaration(tool: type[Tool]) -> Json:
    """The entry for a request's `tools`, in the plain JSON Schema that all servers take."""
    schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
    properties, required = {}, [*tool.asked_for, *schema["required"]]
    for name, described in schema["properties"].items():
        entry = {key: value for key, value in described.items() if value is not None}
        entry |= next((kind for kind in entry.pop("anyOf", ()) if kind.get("type") != "null"), {})
        if "enum" in entry:
            entry["type"] = "string"
        if entry.pop("whole", False):
            entry["type"] = "integer"
        if name in required:
            entry.pop("default", None)
        properties[name] = entry
    parameters = {"type": "object", "properties": properties, "required": required}
    description = " ".join((inspect.getdoc(tool) or "").split())
    function = {"name": tool.name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}
