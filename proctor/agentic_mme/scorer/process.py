"""From checkpoint verdicts to a task's figures. Both rule sets share this arithmetic."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from proctor import Json
from proctor.agentic_mme.metrics import TaskResult, mean, overthink
from proctor.agentic_mme.rubric import Ordering, Process


@dataclass(frozen=True)
class CheckpointResult:
    passed: bool | None
    """None for a checkpoint that the rules do not grade."""
    evidence: str
    event: int | None = None
    """The index of the event that earned it."""


@dataclass(frozen=True)
class GradedProcess:
    findings: list[CheckpointResult]
    """One for each checkpoint, in order."""
    calls: int


def both(tool: CheckpointResult | None, seen: CheckpointResult | None) -> CheckpointResult:
    """A V checkpoint's verdict from those of its tool check and its visual check."""
    made = [finding for finding in (tool, seen) if finding]
    if not made:
        return CheckpointResult(False, "the checkpoint has neither a code_check nor a visual_check")
    event = next((finding.event for finding in made if finding.event is not None), None)
    return CheckpointResult(all(f.passed for f in made), "; ".join(f.evidence for f in made), event)


def fill_in(outcome: TaskResult, process: Process, graded: GradedProcess) -> None:
    pairs = list(zip(process.checkpoints, graded.findings, strict=True))

    def verdicts(*kinds: str) -> list[bool]:
        return [bool(finding.passed) for point, finding in pairs if point.kind in kinds]

    outcome.S, outcome.V = mean(verdicts("S")), mean(verdicts("V_tool", "V_true"))
    outcome.checkpoints = {
        kind: (sum(verdicts(kind)), len(verdicts(kind))) for kind in ("S", "V_tool", "V_true")
    }
    by_id = {str(point.id): finding for point, finding in pairs}
    outcome.orderings = [_ordering(order, by_id) for order in process.ordering_constraints]
    limits = process.efficiency
    outcome.calls, outcome.reference_calls = graded.calls, limits.reference_tool_calls
    excess = max(0, graded.calls - limits.reference_tool_calls)
    over_limit = 0 < limits.max_tool_calls < graded.calls
    outcome.penalty = 1.0 if over_limit else min(1.0, excess * limits.penalty_per_extra_call)
    outcome.overthink = overthink(graded.calls, limits.reference_tool_calls)
    outcome.process_quality = (mean([outcome.S, outcome.V]) or 0.0) * (1 - outcome.penalty)


def _ordering(order: Ordering, findings: Mapping[str, CheckpointResult]) -> Json:
    found = [findings.get(str(name)) for name in order.sequence]
    events = [f.event for f in found if f and f.passed and f.event is not None]
    passed = len(events) == len(found) and all(
        0 <= later - earlier <= order.max_gap + 1 for earlier, later in itertools.pairwise(events)
    )
    return {"id": str(order.id), "passed": passed, "events": events}


def checkpoint_rows(process: Process, graded: Mapping[str, GradedProcess]) -> list[Json]:
    rows = []
    for at, point in enumerate(process.checkpoints):
        asked = point.visual_check.question if point.visual_check else ""
        row: Json = {"id": str(point.id), "axis": point.axis, "kind": point.kind}
        row["description"] = point.description or asked
        for rules in ("strict", "official"):
            cut_off = CheckpointResult(None, "the attempt was cut off")
            finding = graded[rules].findings[at] if rules in graded else cut_off
            row |= {
                rules: finding.passed,
                f"{rules}_evidence": finding.evidence,
                f"{rules}_event": finding.event,
            }
        rows.append(row)
    return rows
