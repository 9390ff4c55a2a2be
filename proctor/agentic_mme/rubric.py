"""What a task file tells the scorer. Field names are the dataset's, and others are ignored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from proctor import Json

OPERATIONS = ("crop", "rotate", "resize", "enhance", "flip")
"""What a verifier's name can ask for."""

Scalar = str | int | float | bool
Amount = Annotated[float, Meta(ge=0, le=1e300)]


class Target(Struct):
    value: Scalar = ""
    tolerance: Amount = 0.0


class AnswerCheck(Struct):
    match_type: str = "exact"
    target: Any = ""
    tolerance: Amount = 0.0
    keywords: list[Scalar] = []
    min_matches: int = 1
    targets: list[Target] = []


class CodeCheck(Struct):
    verifier: str = ""
    tool: Any = ""


class VisualCheck(Struct):
    question: str
    expected_answer: Scalar


class Checkpoint(Struct):
    id: str | int
    axis: str
    description: str = ""
    tools: list[str] | str = []
    code_check: CodeCheck | None = None
    visual_check: VisualCheck | None = None
    search_check: Any = None
    answer_check: AnswerCheck | None = None

    def __post_init__(self) -> None:
        self.axis = self.axis.strip().upper()

    @property
    def tool_names(self) -> list[str]:
        listed = [self.tools] if isinstance(self.tools, str) else self.tools
        return [name.strip().lower() for name in listed]

    @property
    def expected_finding(self) -> str:
        """What the description says that a search should find, if it does."""
        for pattern in (r"\({}:\s*([^)]+)\)", r"{}:\s*([^\n)]+)"):
            for cue in ("expected to find", "expected answer", "expected"):
                if found := re.search(pattern.format(cue), self.description, re.IGNORECASE):
                    return found[1].strip().rstrip(".,;:")
        return ""

    @property
    def kind(self) -> str:
        """The figure that it counts in: `S`, `V_tool` or `V_true`; else `answer` or `other`."""
        if self.axis == "S":
            return "S"
        if self.axis in ("V", "R") and self.answer_check:
            return "answer"
        if self.axis == "V":
            return "V_true" if self.visual_check else "V_tool"
        return "other"


class Ordering(Struct):
    sequence: list[str | int]
    id: str | int = ""
    max_gap: int = 0


class Efficiency(Struct):
    reference_tool_calls: Annotated[int, Meta(ge=0)] = 0
    max_tool_calls: int = 0
    penalty_per_extra_call: Amount = 0.0


class Process(Struct):
    checkpoints: list[Checkpoint] = []
    ordering_constraints: list[Ordering] = []
    efficiency: Efficiency = field(default_factory=Efficiency)


class Gold(Struct):
    value: Scalar | list[Any] | Json
    """A list holds the accepted variants."""
    match_type: str | None = None
    tolerance: Amount | None = None


class TaskRubric(Struct):
    golden_answer: Gold
    process_evaluation: Process = field(default_factory=Process)
    task_id: str | int = ""
    file: str = ""
    """The task file's name without `.json`."""

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> TaskRubric:
        """Raises msgspec.ValidationError, which names the field."""
        return msgspec.convert(dict(fields), cls, strict=False)

    @property
    def final_check(self) -> AnswerCheck | None:
        """Where the released tasks keep the answer's match type and tolerance."""
        checks = [point.answer_check for point in self.process_evaluation.checkpoints]
        return next(filter(None, reversed(checks)), None)
