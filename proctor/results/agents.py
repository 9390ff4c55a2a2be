"""What an agent did, in figures: its steps, its calls by tool, and how its attempts ended."""

from collections import Counter

import msgspec

from proctor.core.record import Record
from proctor.core.summary import AgentFigures


def activity(record: Record) -> dict[str, int]:
    """One attempt's counts. Calls that came with the task, and a helper's, are left out."""
    own = [step for step in record.trajectory if not step.model]
    given = record.facts.get("calls_given", 0)
    calls = [step for step in own if step.type == "tool_call"][given:]
    results = [step for step in own if step.type == "tool_result"][given:]
    distinct = {(call.tool, msgspec.json.encode(call.arguments, order="sorted")) for call in calls}
    said = sum(step.role == "assistant" and step.type == "message" for step in own)
    said -= sum(turn["role"] == "assistant" for turn in record.earlier_turns)
    return {
        "steps": max(0, said) + len(calls),
        "requests": sum(one.completed and not one.helper for one in record.exchanges),
        "tool_calls": len(calls),
        "failed_calls": sum(step.failed is True for step in results),
        "unknown_calls": sum(step.failed is None for step in results),
        "invalid_calls": sum(call.invalid for call in calls),
        "repeated_calls": len(calls) - len(distinct),
    }


def calls_by_tool(record: Record) -> Counter[str]:
    tools = [step.tool for step in record.trajectory if step.type == "tool_call" and not step.model]
    return Counter(tools[record.facts.get("calls_given", 0) :])


def ending(record: Record) -> str:
    """`answered`, or else what ended the attempt, such as `timeout` or `cli_error`."""
    return record.facts.get("failure_reason") or record.facts.get("ran_out_of") or "answered"


class AgentTally:
    def __init__(self) -> None:
        self._totals, self._tools, self._endings = Counter[str](), Counter[str](), Counter[str]()
        self._is_agent = False

    def add(self, record: Record) -> None:
        counts = activity(record)
        self._is_agent |= counts["tool_calls"] > 0 or counts["requests"] > 1
        self._is_agent |= "sandbox_backend" in record.facts and not record.check
        self._totals.update(counts)
        self._tools += calls_by_tool(record)
        self._endings[ending(record)] += 1

    def figures(self) -> AgentFigures | None:
        """None where every attempt was one request."""
        if not self._is_agent:
            return None
        return {
            "attempts": self._endings.total(),
            "totals": dict(self._totals),
            "calls_by_tool": dict(sorted(self._tools.items())),
            "endings": dict(sorted(self._endings.items())),
        }
