"""The `official` rules: what the benchmark's own scorer does, defects included."""

import re
from collections.abc import Callable

from proctor import Json
from proctor.agentic_mme.events import official_call_count, official_events
from proctor.agentic_mme.metrics import TaskResult
from proctor.agentic_mme.rubric import (
    OPERATIONS,
    AnswerCheck,
    Checkpoint,
    Gold,
    Process,
    VisualCheck,
)
from proctor.agentic_mme.toollog import LENS, SEARCH, ToolLog

from .judging import JudgeQuestions, brief, first_line_passes
from .process import CheckpointResult, GradedProcess, both

_RESULTS_SHOWN, _CHARACTERS_SHOWN = 3, 500
_TRANSFORMED = re.compile(r"transformed_image_\d+\.png", re.IGNORECASE)


def _close(one: object, other: object, tolerance: float) -> bool:
    try:
        return abs(float(str(one)) - float(str(other))) <= tolerance
    except ValueError:
        return False


def matches_gold(gold: Gold, answer: str) -> bool:
    value, answer = str(gold.value).strip(), answer.strip()
    if gold.match_type == "exact":
        return answer == value
    if gold.match_type == "numeric":
        return _close(answer, value, gold.tolerance or 0)
    is_short_number = len(value) <= 2 and re.sub(r"[.+-]", "", value).isdigit()
    if gold.match_type in (None, "contains") and is_short_number:
        return bool(re.search(rf"\b{re.escape(value)}\b", answer))
    return value.lower() in answer.lower()


def _passes_answer_check(check: AnswerCheck, answer: str) -> bool:
    target, lower = str(check.target), answer.lower()
    match check.match_type:
        case "exact" | "exact_match":
            return answer == target
        case "contains":
            return target in answer
        case "string":
            return target.lower() in lower or lower in target.lower()
        case "numeric":
            return _close(answer, target, check.tolerance)
        case "keyword_inclusion":
            return sum(str(word).lower() in lower for word in check.keywords) >= check.min_matches
        case "extraction_match":
            numbers = re.findall(r"[\d.]+", answer)
            return bool(check.targets) and all(
                any(_close(number, wanted.value, wanted.tolerance) for number in numbers)
                for wanted in check.targets
            )
    return bool(target) and target.lower() in lower


def _has_original(log: ToolLog) -> bool:
    """Whether the official runner would have left an `orig*.png` for its scorer to find."""
    return bool(log.inputs) and not (log.tagged and log.mode == "general")


def crashed(log: ToolLog) -> TaskResult:
    """An attempt that was cut off leaves the level tables; without `orig.png`, all of them."""
    counted = _has_original(log) and len(log.inputs) == 1
    return TaskResult(correct=False, in_overall=counted, in_level=False)


async def grade(
    process: Process, log: ToolLog, answer: str, questions: JudgeQuestions
) -> GradedProcess:
    grader = _OfficialGrader(log, answer, questions)
    findings = [await grader.check(point) for point in process.checkpoints]
    return GradedProcess(findings, official_call_count(log, grader.events))


class _OfficialGrader:
    """Takes the checkpoints in order, and keeps the events that they have consumed."""

    def __init__(self, log: ToolLog, answer: str, questions: JudgeQuestions) -> None:
        self.events = official_events(log)
        self._log = log
        self._answer = answer
        self._questions = questions
        self._consumed: set[int] = set()

    async def check(self, point: Checkpoint) -> CheckpointResult:
        if point.axis == "S":
            return await self._search(point)
        if point.axis == "R" and point.answer_check:
            passed = _passes_answer_check(point.answer_check, self._answer)
            return CheckpointResult(
                passed, f"{point.answer_check.match_type} match", len(self.events)
            )
        if point.axis != "V":
            return CheckpointResult(False, f"axis {point.axis} has no rule for this checkpoint")
        if point.answer_check:
            return CheckpointResult(None, "the final answer is scored as accuracy")
        tool = self._tool(point, point.code_check.verifier.strip()) if point.code_check else None
        return both(tool, await self._look(point.visual_check) if point.visual_check else None)

    def _unconsumed(self) -> list[Json]:
        return [event for event in self.events if event["index"] not in self._consumed]

    def _take(self, events: list[Json], fits: Callable[[Json], bool]) -> CheckpointResult | None:
        if event := next(filter(fits, events), None):
            self._consumed.add(event["index"])
            return CheckpointResult(
                True, f"{event['tool_name']} in {event['call_id']}", event["index"]
            )
        return None

    async def _search(self, point: Checkpoint) -> CheckpointResult:
        if SEARCH not in point.tool_names:
            if LENS not in point.tool_names:
                return CheckpointResult(False, "the checkpoint names no search tool")
            taken = self._take(self._unconsumed(), lambda event: event["tool_name"] == LENS)
            return taken or CheckpointResult(False, "no Lens call is left")
        searches = [
            event
            for event in self._unconsumed()
            if event["tool_name"] == SEARCH and event["arguments"].get("query")
        ]
        if not searches:
            return CheckpointResult(False, "no search is left")
        lines = [f"Query {n}: {event['arguments']['query']}" for n, event in enumerate(searches, 1)]
        lines += [
            f"Results of query {n}: {event['output'].get('context', '')[:_CHARACTERS_SHOWN]}"
            for n, event in enumerate(searches[:_RESULTS_SHOWN], 1)
        ]
        passed, words = await self._questions.search(
            point, "\n".join(lines), first_line_passes, detailed=False
        )
        if passed:
            self._consumed.add(searches[0]["index"])
        return CheckpointResult(passed, f"judge: {words}", searches[0]["index"] if passed else None)

    def _tool(self, point: Checkpoint, verifier: str) -> CheckpointResult:
        if not verifier:
            return CheckpointResult(True, "an empty verifier passes")
        kind, _, detail = verifier.partition(":")
        named = next((op for op in OPERATIONS if op in verifier.lower()), None)
        wanted = detail.strip().lower() if kind == "require_op" else None
        if named and verifier.startswith("verify_") and verifier.endswith("_ast"):
            wanted = named
        keys = self._log.metrics_keys
        if kind.startswith("require_images"):
            made = {i.name for i in self._log.images if _TRANSFORMED.fullmatch(i.name)}
            if len(made) >= (int(detail) if detail.strip().isdecimal() else 1):
                return self._first_event(f"{len(made)} transformed images")
        if (
            kind.startswith("require_metrics")
            and keys is not None
            and detail.strip() in ["", *keys]
        ):
            return self._first_event("metrics.json was written")
        tools = set(point.tool_names)
        return (
            self._take(self.events, lambda event: event["tool_name"] == wanted)
            or self._take(self._unconsumed(), lambda event: event["tool_name"] == named)
            or self._take(
                self._unconsumed(), lambda e: bool(tools & {e["tool_name"], e["raw_tool_name"]})
            )
            or CheckpointResult(False, f"nothing satisfies {verifier}")
        )

    def _first_event(self, evidence: str) -> CheckpointResult:
        self._consumed.add(0)
        return CheckpointResult(True, evidence, 0)

    async def _look(self, check: VisualCheck) -> CheckpointResult:
        # By name, as a file that the code overwrote is gone from the official folder.
        images = {
            image.name: image.path
            for image in self._log.images
            if image.name.lower().endswith((".png", ".jpg", ".jpeg"))
        }
        if not images:
            # A file of another format is found only through the operation that saved it.
            paths = {event["output"].get("output_path") for event in self.events}
            images = {i.name: i.path for i in self._log.images if i.exported_path in paths}
        if not images and _has_original(self._log):
            images = {"the original": self._log.inputs[0]}
        evidence = "there is no image to look at"
        for name, path in images.items():
            reply = await self._questions.look(check.question, path)
            evidence = f"in {name} the judge saw: {brief(reply)}"
            if str(check.expected_answer).strip().lower() in reply.lower():
                return CheckpointResult(True, evidence)
        return CheckpointResult(False, evidence)
