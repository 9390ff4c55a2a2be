"""Splitting the gap between two cells by what their records show of each row."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import msgspec

from proctor.core.facts import ended_by
from proctor.core.record import Record
from proctor.results import stats


class _Kind(NamedTuple):
    label: str
    advice: str
    decides: bool = True
    """Whether it settles a row's score. Any other may only happen to be there."""


KINDS = {
    "unscored": _Kind("no score", "Resume the run, since these rows ended in an error."),
    "cut_off": _Kind(
        "cut off at the token limit", "Raise --max-tokens, or ask for less reasoning."
    ),
    "budget": _Kind(
        "out of time, requests, steps or tokens",
        "Raise that budget, such as --task-timeout, and resume.",
    ),
    "context": _Kind("a full context", "Serve the model with a larger context."),
    "blocked": _Kind("blocked by the provider", "Try a provider that has no such filter."),
    "empty": _Kind("an empty reply", "Check the server's reasoning parser and stop sequences."),
    "no_answer": _Kind("no answer found", "Read a few replies, and ask for the form `Answer: X`."),
    "undecided": _Kind("answers that rules cannot settle", "Give --judge-model.", False),
    "bad_tool_call": _Kind(
        "an invalid tool call", "Check the server's tool parser and chat template.", False
    ),
    "tool_failed": _Kind(
        "a tool failed", "Read the tool's errors, and put what it lacks in the image.", False
    ),
    "repeated_call": _Kind(
        "a repeated tool call", "The agent loops: check that it sees its tools' results.", False
    ),
    "several_answers": _Kind(
        "several answers in one reply", "Set a stop sequence, or ask for one answer.", False
    ),
    "image_changed": _Kind(
        "an image arrived altered", "Raise the limits on images, or turn off resizing.", False
    ),
    "different_answer": _Kind(
        "another answer", "Nothing broke. Look at what differs in the requests and the server."
    ),
}
"""In the order in which they claim a row."""

_ENDINGS = {
    **dict.fromkeys(("max_tokens", "endless_reply"), "cut_off"),
    **dict.fromkeys(("empty_response", "partial_reasoning_only"), "empty"),
    "context_overflow": "context",
    "content_filter": "blocked",
}
_STATED_LETTER = re.compile(r"(?i:answer)(?: is|:)[ *:]*\(?([A-Z])\b(?! [a-z])(?!')")
_SEVERAL = "the reply names several options"
_ENOUGH_TO_COMPARE = 20


class Cause(msgspec.Struct):
    """One part of the gap. The parts add up to B's accuracy less A's."""

    cause: str
    label: str
    points: float
    """In percentage points."""
    rows: list[str]
    lost: list[str]
    gained: list[str]
    advice: str = ""


def states_several(record: Record) -> bool:
    """Whether the reply to a row with options gives different letters as its answer."""
    if not record.options:
        return False
    # A base model may go on to a question of its own, whose answer is none of this row's.
    own = re.split(r"\n(?:Question|Q):", record.raw_output[-20_000:], maxsplit=1)[0]
    return len(set(_STATED_LETTER.findall(own))) > 1 or record.rationale == _SEVERAL


def marks_of(record: Record, activity: Mapping[str, int]) -> Iterator[str]:
    """Each of `KINDS` that an attempt shows, whether it was right or not."""
    if not record.scored:
        return
    if ended := ended_by(record.facts):
        yield _ENDINGS.get(ended, "budget")
    proofs = record.facts.get("image_proof") or ()
    shown = {
        "several_answers": states_several(record),
        "no_answer": record.predicted is None
        and not (ended or record.score or record.rationale == _SEVERAL),
        "undecided": record.score_metadata.get("undecided"),
        "bad_tool_call": activity["invalid_calls"],
        "tool_failed": activity["failed_calls"],
        "repeated_call": activity["repeated_calls"] > 1,
        "image_changed": any(proof.get("status") == "transformed" for proof in proofs),
    }
    yield from (name for name, holds in shown.items() if holds)


class Change(NamedTuple):
    """One task's part in the gap."""

    task_id: str
    score: Fraction
    marks: tuple[Mapping[str, Fraction], Mapping[str, Fraction]]
    """On each side, the share of its samples that show each mark."""


def split(changes: Sequence[Change], *, balanced: bool = True) -> list[Cause]:
    """The causes that stand above noise, largest first, and then `noise` with all the rest.

    A task goes to the first mark in which its two sides differ, whichever side did better. So a
    mark that is harmless collects as many gains as losses.
    """
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        a, b = change.marks
        differing = (name for name in KINDS if (a or b) and a.get(name) != b.get(name))
        groups[next(differing, "different_answer")].append(change)
    plain = [float(change.score) for change in groups["different_answer"]]
    for name in [name for name in groups if not KINDS[name].decides]:
        if not _stands_out([float(change.score) for change in groups[name]], plain):
            groups["different_answer"] += groups.pop(name)
    groups = {name: group for name, group in groups.items() if any(one.score for one in group)}
    p_values = [
        stats.paired_p_value([c.score for c in g], balanced=balanced) for g in groups.values()
    ]
    blamed, noise = [], []
    for (name, group), p_value in zip(groups.items(), stats.holm(p_values), strict=True):
        if p_value <= stats.ALPHA:
            blamed.append(_cause(name, KINDS[name], group, len(changes)))
        else:
            noise += group
    blamed.sort(key=lambda cause: -abs(cause.points))
    rest = [_cause("noise", _Kind("within noise", ""), noise, len(changes))] if noise else []
    return blamed + rest


def _stands_out(marked: list[float], plain: list[float]) -> bool:
    """Whether the marked rows moved further than the others, if there are enough of those."""
    if len(plain) < _ENOUGH_TO_COMPARE:
        return True
    centre, spread = statistics.fmean(marked), statistics.pvariance([*marked, *plain])
    beyond = math.copysign(1, centre) * (centre - statistics.fmean(plain))
    return beyond > 1.96 * math.sqrt(spread / len(marked) + spread / len(plain))


def _cause(name: str, kind: _Kind, group: Sequence[Change], tasks: int) -> Cause:
    lost, gained = ([c.task_id for c in group if sign * c.score > 0] for sign in (-1, 1))
    points = float(100 * sum(c.score for c in group) / tasks)
    return Cause(name, kind.label, points, lost + gained, lost, gained, kind.advice)


def shares(marks: Counter[str], scored: int, samples: int) -> dict[str, Fraction]:
    """For `Change.marks`. A sample that has no record has no score either."""
    counts = {**marks, "unscored": samples - scored}
    return {name: Fraction(count, samples) for name, count in counts.items() if count}
