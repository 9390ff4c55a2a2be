"""`tool_calls`: whether a reply makes the expected calls, by name and arguments, in any order."""

import json
from typing import Any

from proctor import Scorer, Submission, Task, Verdict
from proctor.toolkit import calls_in, strip_reasoning

from .replies import brief


class ToolCalls(Scorer):
    name = "tool_calls"
    needs_reference = True

    def refuses(self, task: Task) -> str | None:
        if all(one.strip() == "[]" or calls_in(one) for one in task.references):
            return None
        return 'The reference is no tool call. Write it like {"name": "f", "arguments": {"a": 1}}.'

    async def score(self, submission: Submission) -> Verdict:
        made = calls_in(strip_reasoning(submission.response)) or submission.tool_calls
        fits = _is_allowed if submission.rubric.get("alternatives") else _is_equal

        def pairs_up(wanted: list[dict[str, Any]], left: list[dict[str, Any]]) -> bool:
            return not wanted or any(
                call["name"] == wanted[0]["name"]
                and fits(call["arguments"], wanted[0]["arguments"])
                and pairs_up(wanted[1:], left[:at] + left[at + 1 :])
                for at, call in enumerate(left)
                if call not in left[:at]
            )

        expected = list(map(calls_in, submission.references))
        right = any(len(one) == len(made) and pairs_up(one, made) for one in expected)
        shown = json.dumps(made, ensure_ascii=False)[:1000]
        reason = f"the calls {brief(shown, 200)} are {'' if right else 'not '}those expected"
        return Verdict(right if expected else None, shown, self.name, reason)


class Called(Scorer):
    """The reference is a tool's name, or a call whose arguments must be among those given."""

    name, wanted = "called", True
    needs_reference = True

    async def score(self, submission: Submission) -> Verdict:
        reference = (submission.reference or "").strip()
        call = (calls_in(reference) or [{"name": reference, "arguments": {}}])[0]
        made = [one["arguments"] for one in submission.tool_calls if one["name"] == call["name"]]
        found = any(_is_equal(one, one | call["arguments"]) for one in made)
        reason = f"{brief(reference)} was {'' if found else 'not '}called"
        return Verdict(found == self.wanted, method=self.name, reason=reason)


class NotCalled(Called):
    name, wanted = "not_called", False


def _is_equal(given: Any, wanted: Any) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_is_equal(given[k], wanted[k]) for k in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_is_equal, given, wanted))
    return bool(given == wanted and isinstance(given, bool) == isinstance(wanted, bool))


def _is_allowed(given: Any, wanted: Any) -> bool:
    """BFCL lists the values of each argument, with "" for its absence. Texts match loosely."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        lists = {key: one if isinstance(one, list) else [one] for key, one in wanted.items()}
        return given.keys() <= lists.keys() and all(
            any(_is_allowed(given.get(key, ""), one) for one in lists[key]) for key in lists
        )
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_is_allowed, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        given, wanted = (t.lower().translate(dict.fromkeys(b" ,./-_*^")) for t in (given, wanted))
    return _is_equal(given, wanted)
