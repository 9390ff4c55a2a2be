"""The `strict` rules: credit only for what really happened, and each event serves once."""

import re
from dataclasses import dataclass, field

from proctor.agentic_mme.events import CODE_TOOL
from proctor.agentic_mme.rubric import OPERATIONS, Checkpoint, Process, VisualCheck
from proctor.agentic_mme.toollog import FETCH, LENS, RETRIEVAL, SEARCH, LoggedCall, ToolLog

from .answers import matches
from .judging import JudgeQuestions, brief, stated_verdict
from .process import CheckpointResult, GradedProcess, both

# Each is a kind of `enhance`, and can also be asked for by its own name.
_ENHANCEMENTS = (
    *("autocontrast", "blur", "denoise", "edge_detect", "threshold", "grayscale", "sharpen"),
    *("invert", "equalize", "draw"),
)
_EVIDENCE_CHARACTERS = 100_000


@dataclass(eq=False)
class _Effort:
    """One unit of effort: a tool call, or an operation in a block of code."""

    index: int
    call: LoggedCall
    operation: str = ""
    pages: list[LoggedCall] = field(default_factory=list)
    """For a search, the pages that were read because of it."""


def _events(log: ToolLog) -> list[_Effort]:
    events: list[_Effort] = []
    for call in log.calls:
        for name in [operation.name for operation in call.operations] or [""]:
            events.append(_Effort(len(events), call, name))
        if call.tool == FETCH and _found_something(call):
            earlier = [e for e in events if e.call.tool in (SEARCH, LENS) and e.call.ok]
            url = str(call.arguments.get("url")).strip()
            for event in ([e for e in earlier if url in e.call.result] or earlier)[-1:]:
                event.pages.append(call)
    return events


def _found_something(call: LoggedCall) -> bool:
    return call.ok and not call.empty


def _wanted_operations(point: Checkpoint) -> set[str] | None:
    """The operations that satisfy a tool check: all of them if it names none.

    None if the check is about files rather than an event.
    """
    assert point.code_check
    verifier = point.code_check.verifier.strip().lower()
    if verifier.startswith(("require_images", "require_metrics")):
        return None
    known = {*OPERATIONS, *_ENHANCEMENTS}
    if verifier.startswith("require_op:"):
        named = {verifier.partition(":")[2].strip()}
    else:
        tools = " ".join(point.tool_names).replace(CODE_TOOL, "")
        texts = (verifier, str(point.code_check.tool).lower(), tools)
        named = next(filter(None, ({op for op in known if op in text} for text in texts)), known)
    return named | set(_ENHANCEMENTS) if "enhance" in named else named


async def grade(
    process: Process, log: ToolLog, correct: bool, questions: JudgeQuestions
) -> GradedProcess:
    grader = _StrictGrader(process.checkpoints, log, questions)
    for at in range(len(process.checkpoints)):
        await grader.assign(at, set())
    findings = [await grader.finding(at, correct) for at in range(len(process.checkpoints))]
    return GradedProcess(findings, len(grader.events))


class _StrictGrader:
    """Pairs checkpoints with events one to one, so that as many as possible are satisfied."""

    def __init__(self, points: list[Checkpoint], log: ToolLog, questions: JudgeQuestions) -> None:
        self.events = _events(log)
        self._points = points
        self._log = log
        self._questions = questions
        self._served: dict[_Effort, int] = {}
        self._judged: dict[tuple[int, _Effort], tuple[bool, str]] = {}

    async def assign(self, at: int, tried: set[_Effort]) -> bool:
        """Find a checkpoint its event. One that is taken is freed if its holder has another."""
        for event in sorted(self._candidates(at), key=lambda event: event in self._served):
            if event in tried or not await self._fits(at, event):
                continue
            tried.add(event)
            if event not in self._served or await self.assign(self._served[event], tried):
                self._served[event] = at
                return True
        return False

    def _candidates(self, at: int) -> list[_Effort]:
        point = self._points[at]
        if point.kind == "S":
            tools = [tool for tool in point.tool_names if tool in RETRIEVAL] or RETRIEVAL
            return [e for e in self.events if e.call.tool in tools and _found_something(e.call)]
        if point.kind in ("V_tool", "V_true") and point.code_check:
            wanted = _wanted_operations(point) or ()
            return [event for event in self.events if event.operation in wanted]
        return []

    async def _fits(self, at: int, event: _Effort) -> bool:
        if event.operation:
            return True
        if (at, event) not in self._judged:
            calls = [event.call, *event.pages]
            # An equal share each, so that a long page cannot push a later one out.
            share = _EVIDENCE_CHARACTERS // len(calls)
            shown = "\n\n".join(f"{c.tool}({c.arguments}):\n{c.result[:share]}" for c in calls)
            self._judged[at, event] = await self._questions.search(
                self._points[at], shown, stated_verdict, detailed=True
            )
        return self._judged[at, event][0]

    async def finding(self, at: int, correct: bool) -> CheckpointResult:
        point = self._points[at]
        event = next((event for event, holder in self._served.items() if holder == at), None)
        if point.kind == "answer":
            return CheckpointResult(correct, "the final answer", len(self.events))
        if point.kind == "S":
            return self._search(at, event)
        if point.kind == "other":
            return CheckpointResult(None, f"axis {point.axis} has no rule for this checkpoint")
        tool = self._tool(at, event) if point.code_check else None
        return both(tool, await self._look(point.visual_check) if point.visual_check else None)

    def _search(self, at: int, event: _Effort | None) -> CheckpointResult:
        if event:
            evidence = f"{event.call.tool} in {event.call.id}; judge: {self._judged[at, event][1]}"
            return CheckpointResult(True, evidence, event.index)
        verdicts = [verdict for (asker, _), verdict in self._judged.items() if asker == at]
        if not verdicts:
            return CheckpointResult(False, "no retrieval of the kind that it names found anything")
        if any(passed for passed, _ in verdicts):
            return CheckpointResult(False, "each retrieval that would do serves another checkpoint")
        return CheckpointResult(
            False, f"none of {len(verdicts)} retrievals; judge: {verdicts[-1][1]}"
        )

    def _tool(self, at: int, event: _Effort | None) -> CheckpointResult:
        point = self._points[at]
        assert point.code_check
        if event:
            return CheckpointResult(True, f"{event.operation} ran in {event.call.id}", event.index)
        kind, _, detail = (part.strip() for part in point.code_check.verifier.partition(":"))
        if kind.startswith("require_images"):
            count = sum(not image.untouched for image in self._log.images)
            enough = count >= (int(detail) if re.fullmatch(r"\d{1,9}", detail) else 1)
            return CheckpointResult(enough, f"{count} changed images were made")
        if kind.startswith("require_metrics"):
            keys = self._log.metrics_keys
            return CheckpointResult(
                keys is not None and detail in ["", *keys], f"metrics.json has {keys}"
            )
        if self._candidates(at):
            return CheckpointResult(False, "each operation that would do serves another checkpoint")
        return CheckpointResult(
            False, "no operation of the kind that it names ran and changed an image"
        )

    async def _look(self, check: VisualCheck) -> CheckpointResult:
        evidence = "no changed image was made, and the original does not count"
        last_events = {event.call.id: event for event in self.events}
        for call in self._log.calls:
            for image in (image for image in call.images if not image.untouched):
                reply = await self._questions.look(check.question, image.path)
                evidence = f"in image {image.index} the judge saw: {brief(reply)}"
                if matches(str(check.expected_answer), reply, check.question).correct:
                    return CheckpointResult(True, evidence, last_events[call.id].index)
        return CheckpointResult(False, evidence)
