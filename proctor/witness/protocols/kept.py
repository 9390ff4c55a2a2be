"""Remembering an attempt's replies by tool call, so that what a client drops can be put back."""

import json
import re

from proctor.core.record import Json
from proctor.witness.messages import text_of
from proctor.witness.reply import Reply


class KeptReplies:
    """One attempt's replies from one model.

    A provider wants the signed reasoning behind a tool call back with the call's result. Many
    clients drop it, and a client of another protocol never had it.
    """

    def __init__(self) -> None:
        self._calls: dict[str, list[tuple[object, Reply]]] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def remember(self, reply: Reply) -> None:
        for call in reply.tool_calls:
            self._calls.setdefault(plain_id(call.id), []).append((_parsed(call.arguments), reply))

    def reply_of(self, turn: Json) -> Reply | None:
        """The reply that made this chat message's tool calls, if it has any."""
        if not (calls := _calls(turn)):
            return None
        call_id, arguments = calls[0]
        found = self._calls.get(call_id, [])
        # Some servers give every reply the same ids.
        if len(found) > 1:
            found = [entry for entry in found if entry[0] == arguments]
        return found[-1][1] if found else None


def is_unchanged(turn: Json, reply: Reply) -> bool:
    """Whether a chat message has the reply's text and calls, with their ids as they came."""
    said = reply.message()
    ids = [[call["id"] for call in message["tool_calls"]] for message in (turn, said)]
    same_text = text_of(turn).split() == reply.content.split()
    return same_text and ids[0] == ids[1] and _calls(turn) == _calls(said)


def _calls(turn: Json) -> list[tuple[str, object]]:
    return [
        (plain_id(call.get("id")), _parsed(call.get("function", {}).get("arguments")))
        for call in turn.get("tool_calls") or ()
    ]


def plain_id(call_id: object) -> str:
    """A call's id without its punctuation, which some agents take out."""
    return re.sub(r"[\W_]", "", str(call_id))


def _parsed(arguments: object) -> object:
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments
