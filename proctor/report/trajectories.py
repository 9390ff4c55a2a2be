"""An attempt's steps in the order in which they happened."""

import re
from collections.abc import Sequence
from itertools import groupby

from proctor.core.record import Record, Step


def conversations(record: Record) -> list[list[Step]]:
    """Each of the attempt's conversations, with the model's reasoning where it belongs."""
    ordered = sorted(record.trajectory, key=lambda step: step.conversation)
    found = [list(steps) for _, steps in groupby(ordered, key=lambda step: step.conversation)]
    thoughts = record.reasoning_trajectory
    if thoughts and not any(step.type == "reasoning" for step in ordered):
        if (own := next((steps for steps in found if not steps[0].model), None)) is None:
            return [list(thoughts), *found]
        asked = question_at(own, record)
        starts = [at for at in turn_starts(own) if at > asked]
        if len(starts) == len(thoughts):
            for at, thought in reversed(list(zip(starts, thoughts, strict=True))):
                own.insert(at, thought)
        else:
            # Which turn each thought led to is not known.
            own[asked + 1 : asked + 1] = thoughts
    return found


def turn_starts(steps: Sequence[Step]) -> list[int]:
    """Where each of the model's replies begins."""
    roles = ["", *(step.role for step in steps)]
    return [at for at in range(len(steps)) if roles[at + 1] == "assistant" != roles[at]]


def question_at(steps: Sequence[Step], record: Record) -> int:
    """The position of the message that puts the task's question, or -1."""
    earlier = [turn.get("content") for turn in record.earlier_turns]
    past = len(earlier) if [step.content for step in steps[: len(earlier)]] == earlier else 0
    return past if past < len(steps) and steps[past].role == "user" else -1


def repeats_question(step: Step, record: Record) -> bool:
    """Whether the message is the task's question, with no more than a label for each image."""
    labels = rf"(\n[^\n]{{1,60}}:){{0,{len(step.images)}}}\s*"
    rest = step.content.removeprefix(record.problem)
    return step.content.startswith(record.problem) and bool(re.fullmatch(labels, rest))
