"""The three ways of talking to a model, and reading what it wants from a reply."""

import itertools
import re
import textwrap
from dataclasses import dataclass, replace

import msgspec

from proctor import Json, Reply
from proctor.agentic_mme.toollog import BAD_LOG, CODE

_FENCED = re.compile(r"```[ \t]*(?:python3?|py|json)?[ \t]*\n?(.*?)(?:```|\Z)", re.DOTALL | re.I)
_BARE_CODE = re.compile(r"```(?:python3?|py)[ \t]*\n(.*?)```", re.DOTALL | re.IGNORECASE)
_MAX_DEPTH = 50
_LOG_FORM = '<tool_log> must hold a JSON array of {"tool_name": ..., "arguments": {...}}'


@dataclass(frozen=True)
class ToolProtocol:
    name: str
    stop: tuple[str, ...] = ()
    """Stop strings, in general mode."""
    redirected: tuple[str, ...] = ()
    """The libraries whose file names are redirected, in general mode."""

    @property
    def tagged(self) -> bool:
        """Whether tools are called in text, for servers and models without function calling."""
        return self.name != "native"


PROTOCOLS = {
    "native": ToolProtocol("native"),
    "thyme": ToolProtocol("thyme", stop=("</code>", "</tool_log>"), redirected=("PIL",)),
    "deepeyes": ToolProtocol("deepeyes", redirected=("PIL", "cv2")),
}


@dataclass(frozen=True)
class Action:
    tool: str
    arguments: Json
    problem: str = ""
    """Why its arguments could not be read."""
    wire_id: str = ""
    """Set for a function call, which needs a tool message in reply."""
    dropped: bool = False
    """Another kind of action in the same reply outranks it."""
    is_code: bool = False


@dataclass(frozen=True)
class Turn:
    message: Json
    """The reply, fit to be sent back to a strict server."""
    actions: list[Action]
    answered: bool
    """Whether it has an answer tag outside its reasoning."""


def stopped(reply: Reply, stops: tuple[str, ...]) -> Reply:
    """The reply up to the end of its first stop string, whether or not the server stopped there."""
    ends = [at + len(stop) for stop in stops if (at := reply.content.find(stop)) >= 0]
    if ends:
        return replace(reply, content=reply.content[: min(ends)], finish_reason="stop")
    # A server that did stop has left the string out.
    unclosed = [stop for stop in stops if _inside(stop.strip("</>"), reply.content, True)]
    if unclosed and reply.finish_reason != "length":
        return replace(reply, content=reply.content + unclosed[0])
    return reply


def read_turn(reply: Reply, protocol: ToolProtocol, *, general: bool, used_ids: set[str]) -> Turn:
    answered = "<answer>" in reply.text.lower()
    # Thyme writes its code before it has closed its reasoning.
    text = reply.content if protocol.tagged and not reply.text else reply.text
    whole = reply.finish_reason != "length"
    code = _code(text, whole, answered) if general else []
    logged = _tool_log(text, whole) if general or protocol.tagged else []
    called = _function_calls(reply, used_ids)
    ranked = (logged, code, called) if protocol.tagged else (code, called, logged)
    chosen = next(filter(None, ranked), [])
    actions = [
        action if group is chosen else replace(action, dropped=True)
        for group in ranked
        for action in group
    ]
    return Turn(_message(reply, called), actions, answered)


def _inside(tag: str, text: str, whole: bool) -> str | None:
    """The first such element. A stop string takes its closing tag away, but so does a cut."""
    opening = re.search(f"<{tag}>", text, re.IGNORECASE)
    if not opening:
        return None
    body, *rest = re.split(f"</{tag}>", text[opening.end() :], maxsplit=1, flags=re.IGNORECASE)
    # An unclosed tag before an answer was only mentioned.
    if not rest and (not whole or "<answer>" in body.lower()):
        return None
    fenced = _FENCED.match(body.strip())
    return textwrap.dedent(fenced[1] if fenced else body).strip()


def _code(text: str, whole: bool, answered: bool) -> list[Action]:
    code = _inside("code", text, whole)
    if code is None and not answered and (bare := _BARE_CODE.search(text)):
        code = textwrap.dedent(bare[1]).strip()
    return [Action(CODE, {"code": code}, is_code=True)] if code else []


def _decode(text: str) -> object:
    # Arguments go into the record, which could not be saved or read with any depth of nesting.
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    if max(itertools.accumulate(steps), default=0) > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    try:
        return msgspec.json.decode(text.encode(errors="replace"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _action(tool: str, arguments: object, wire_id: str = "") -> Action:
    try:
        parsed = _decode(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        if not isinstance(parsed, dict):
            raise ValueError("they are not an object")
    except ValueError as error:
        problem = f"The arguments are not a JSON object: {error}."
        return Action(tool, {"raw": str(arguments)}, problem, wire_id)
    return Action(tool, parsed, wire_id=wire_id)


def _tool_log(text: str, whole: bool) -> list[Action]:
    body = _inside("tool_log", text, whole)
    if not body:
        return []
    try:
        entries = _decode(body)
    except ValueError as error:
        return [Action(BAD_LOG, {"raw": body}, f"{_LOG_FORM}: {error}.")]
    return [
        _action(str(entry.get("tool_name") or entry.get("name")), entry.get("arguments") or {})
        if isinstance(entry, dict) and (entry.get("tool_name") or entry.get("name"))
        else Action(BAD_LOG, {"raw": str(entry)}, f"{_LOG_FORM}.")
        for entry in (entries if isinstance(entries, list) else [entries])
    ]


def _function_calls(reply: Reply, used_ids: set[str]) -> list[Action]:
    actions = []
    for call in reply.tool_calls:
        wire_id, number = call.id, len(used_ids)
        # Some servers give every call the same id, or none.
        while not wire_id or wire_id in used_ids:
            wire_id, number = f"call{number:05d}", number + 1
        used_ids.add(wire_id)
        actions.append(_action(call.name or "unnamed", call.arguments, wire_id))
    return actions


def _message(reply: Reply, called: list[Action]) -> Json:
    if not called:
        # Servers refuse an assistant's turn with nothing in it.
        return {
            "role": "assistant",
            "content": reply.content if reply.content.strip() else "(no reply)",
        }
    message = reply.message()
    for call, action in zip(message["tool_calls"], called, strict=True):
        # vLLM parses the arguments of earlier calls, and refuses any that are not JSON.
        arguments = msgspec.json.encode(action.arguments).decode()
        call |= {"id": action.wire_id, "function": {"name": action.tool, "arguments": arguments}}
    return message
