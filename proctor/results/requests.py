"""What two cells' wire logs show: how their requests differ, and how their servers do."""

import difflib
import json
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from proctor.core.provenance import was_sent
from proctor.core.turns import SYSTEM_ROLES
from proctor.store import Cell, wire_log
from proctor.witness import protocols, server_signs
from proctor.witness.messages import text_of
from proctor.witness.replay import TRANSPORT
from proctor.witness.server_signs import Sign

_ROWS_READ = 60
_LINES_SHOWN = 6


class RequestDifference(msgspec.Struct):
    """One part of the first request: `prompt`, `system prompt`, `tools`, `sampling` or `images`."""

    part: str
    rows: int
    of_rows: int
    task_id: str
    diff: list[str]
    """For that one typical task, A's lines after `-` and B's after `+`."""


class _Asked(NamedTuple):
    parts: dict[str, str]
    sign: Sign


def read_differences(
    a: Cell, b: Cell, task_ids: Sequence[str]
) -> tuple[list[RequestDifference], list[server_signs.ServerFinding], list[str]]:
    """From an even sample of the tasks: how requests and servers differ, or why no server does."""
    drawn = task_ids[:: -(-len(task_ids) // _ROWS_READ) or 1]
    pairs = {name: (x, y) for name in drawn if (x := _asked(a, name)) and (y := _asked(b, name))}
    if not pairs:
        return [], [], ["There is nothing to go on: no row has a request in both wire logs."]
    differing = {
        name: tuple(part for part in x.parts if x.parts[part] != y.parts[part])
        for name, (x, y) in pairs.items()
    }
    usual = Counter(differing.values())
    found = []
    for part, count in Counter(part for parts in differing.values() for part in parts).items():
        typical = max((n for n in pairs if part in differing[n]), key=lambda n: usual[differing[n]])
        diff = _diff(*(side.parts[part] for side in pairs[typical]))
        found.append(RequestDifference(part, count, len(pairs), typical, diff))
    alike = [(x.sign, y.sign) for name, (x, y) in pairs.items() if not differing[name]]
    # Sampling may move the logprobs that a server reports, but not its count of the prompt.
    alike = alike or [
        (x.sign._replace(first_token=None), y.sign)
        for name, (x, y) in pairs.items()
        if differing[name] == ("sampling",)
    ]
    if not alike:
        return found, [], ["There is nothing to go on, since the requests differ."]
    findings = list(server_signs.differences(alike))
    return found, findings, [] if findings else [server_signs.what_was_seen(alike)]


def _asked(cell: Cell, task_id: str) -> _Asked | None:
    record = cell.sample(task_id, 0)
    if not (record and record.wire_log) or ".." in record.wire_log or record.wire_log[0] == "/":
        return None
    calls = wire_log.calls_of(cell.run_dir, record)
    calls = [call for call in calls if call.role == "model" and call.answered]
    chats = {id(call): protocols.get(call.protocol).to_chat(call.request) for call in calls}

    def is_aside(call: wire_log.Call) -> tuple[bool, bool]:
        """An agent may first ask for a title, with no tools."""
        asks = was_sent([record.problem], map(text_of, chats[id(call)]))
        return not (call.request.get("tools") and asks), not asks

    if not (call := min(calls, key=is_aside, default=None)):
        return None
    said = [(str(message.get("role")), text_of(message)) for message in chats[id(call)]]
    turns = [(role, text) for role, text in said if role not in SYSTEM_ROLES]
    skipped = {"model", "tools", *TRANSPORT, *protocols.get(call.protocol).prompt_fields}
    tools = (one.get("function", one) for one in call.request.get("tools") or ())
    parts = {
        "prompt": "\n".join(f"[{role}] " * (len(turns) > 1) + text for role, text in turns),
        "system prompt": "\n".join(text for role, text in said if role in SYSTEM_ROLES),
        "tools": "\n".join(f"{one.get('name')}: {json.dumps(one)}" for one in tools),
        "sampling": "\n".join(
            f"{name}: {json.dumps(call.request[name])}"
            for name in sorted(call.request.keys() - skipped)
        ),
        "images": "\n".join(f"sha256 {digest[:12]}" for digest in call.images),
    }
    return _Asked(parts, server_signs.sign_of(cell.run_dir, record, call))


def _diff(before: str, after: str) -> list[str]:
    old, new = before.splitlines()[:2000], after.splitlines()[:2000]
    lines = []
    for kind, i, j, m, n in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            # Two long lines are shown from just before where they part.
            same = (
                at
                for at, pair in enumerate(zip(*old[i:j][:1], *new[m:n][:1], strict=False))
                if len(set(pair)) > 1
            )
            start = max(0, next(same, 0) - 30)
            for sign, changed in (("-", old[i:j]), ("+", new[m:n])):
                shown = [
                    "..." + t[start:] if start and not at else t for at, t in enumerate(changed)
                ]
                lines += [f"{sign} {_cut(text)}" for text in shown if text.strip()]
    more = len(lines) - _LINES_SHOWN
    return lines[:_LINES_SHOWN] + [f"  and {more:,} more lines"] * (more > 0) or ["  only spacing"]


def _cut(text: str) -> str:
    return text if len(text) <= 88 else textwrap.wrap(text[:200], 85)[0] + "..."
