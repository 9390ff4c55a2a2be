"""Comparing two cells task by task."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from typing import Any, Literal

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.record import Json, Manifest, Record
from proctor.results import agents, cost, stats
from proctor.results.causes import Cause, Change, marks_of, shares, split
from proctor.results.requests import RequestDifference, read_differences
from proctor.results.summary import credit, groups_of, harness_of
from proctor.store import Cell, settings
from proctor.witness.server_signs import ServerFinding

FEWEST_TASKS = 6
"""With fewer, even every task flipping the same way is no evidence: 2 / 2**5 exceeds 0.05."""
COARSE = 0.10
"""A comparison that would often miss a difference of this size is too small to tell."""
_OF_ANY_ATTEMPT = ("cost", "input_tokens", "output_tokens", "seconds")
_UNSET: tuple[object, ...] = (None, "", [], {})


@dataclass(slots=True)
class TaskScores:
    samples: int
    reference: str | None = None
    predicted: str | None = None
    correct: int = 0
    scored: int = 0
    credit: Fraction = Fraction(0)
    references: set[str | None] = field(default_factory=set)
    questions: set[int] = field(default_factory=set)
    """A hash of each sample's question, since a benchmark may shuffle it by sample."""
    images: set[int] = field(default_factory=set)
    metrics: dict[str, list[float]] = field(default_factory=dict)
    usage: dict[str, list[float]] = field(default_factory=dict)
    marks: Counter[str] = field(default_factory=Counter)
    groups: tuple[tuple[str, str], ...] = ()

    @property
    def low(self) -> Fraction:
        """The mean of its samples' scores, with 0 for each that has none."""
        return self.credit / self.samples

    @property
    def high(self) -> Fraction:
        return (self.credit + self.samples - self.scored) / self.samples

    def shares(self) -> dict[str, Fraction]:
        return shares(self.marks, self.scored, self.samples)


@dataclass
class Results:
    """What a comparison needs of one cell: a few values for each planned task."""

    cell: Cell
    tasks: dict[str, TaskScores] = field(init=False)
    used_judge: bool = False

    def __post_init__(self) -> None:
        manifest = self.cell.manifest
        self.tasks = {name: TaskScores(manifest.num_samples) for name in manifest.expected_task_ids}

    @classmethod
    def read(cls, cell: Cell) -> Results:
        results = cls(cell)
        for record in cell.records():
            results.add(record)
        return results

    def add(self, record: Record) -> None:
        self.used_judge |= bool(record.judge_calls)
        result = self.tasks[record.task_id]
        result.references.add(record.ground_truth)
        result.questions.add(_hash([record.problem, record.options, record.earlier_turns]))
        if images := [entry.get("sha256") for entry in record.facts.get("image_proof") or ()]:
            result.images.add(_hash(images))
        if not result.scored:
            result.reference, result.predicted = record.ground_truth, record.predicted
        result.groups = tuple(groups_of(record))
        if not record.scored:
            return
        activity = agents.activity(record)
        result.marks.update(marks_of(record, activity))
        result.scored += 1
        result.correct += bool(record.correct)
        result.credit += stats.exact(credit(record))
        usage = {
            "cost": cost.answer_cost(record, self.cell.manifest),
            "input_tokens": record.token_usage.prompt_tokens,
            "output_tokens": record.token_usage.output_tokens,
            # A reused reply arrives at once, which says nothing of the model.
            "seconds": None
            if any(exchange.reused_from for exchange in record.exchanges)
            else record.wall_time_sec or None,
            **activity,
        }
        for kept, values in ((result.metrics, record.metrics), (result.usage, usage)):
            for name, value in values.items():
                if value is not None:
                    kept.setdefault(name, []).append(value)


def _hash(value: object) -> int:
    return hash(msgspec.json.encode(value, order="sorted"))


class FlippedTask(msgspec.Struct):
    """A task whose mean score changed. Each pair is for A, then B."""

    task_id: str
    correct: tuple[int, int]
    scored: tuple[int, int]
    predicted: tuple[str | None, str | None]
    ground_truth: str | None
    score: tuple[float, float]


class Shift(msgspec.Struct):
    """A further figure's mean on each side, over the paired tasks that have it on both."""

    a: float
    b: float
    paired: int
    interval: stats.Interval | None
    """Of B's mean less A's."""
    p_value: float | None
    """Only a named metric is tested."""


class Comparison(msgspec.Struct, kw_only=True):
    """B against A, over the tasks that both plan. An attempt without a score counts as 0."""

    a: str
    b: str
    verdict: Literal["better", "worse", "no_difference", "too_small", "open", "no_shared_rows"]
    """It holds whatever the attempts without a score turn out to be. If none does, it is `open`."""
    paired: int
    planned_in_both: int
    accuracy_a: float | None = None
    accuracy_b: float | None = None
    upper_a: float | None = None
    upper_b: float | None = None
    interval_a: stats.Interval | None = None
    interval_b: stats.Interval | None = None
    difference: float | None = None
    range: stats.Interval | None = None
    """The least and the most that the difference can be, once every attempt has a score."""
    interval: stats.Interval | None = None
    """Covers the 95% intervals of all of that range."""
    p_value: float | None = None
    """The largest over that range."""
    detectable: float | None = None
    gained: list[FlippedTask] = []
    lost: list[FlippedTask] = []
    metrics: dict[str, Shift] = {}
    """The scorer's named metrics."""
    usage: dict[str, Shift] = {}
    """An attempt's `cost`, `input_tokens`, `output_tokens`, `seconds`, and an agent's counts."""
    causes: list[Cause] = []
    """What `difference` is made of."""
    categories: dict[str, Shift] = {}
    """The accuracy in each category, or else subject or level. Holm's correction is in its p."""
    requests: list[RequestDifference] = []
    server: list[ServerFinding] = []
    server_notes: list[str] = []
    """Where there is no finding, what that rests on."""
    settings: dict[str, tuple[object, object]] = {}
    notes: list[str] = []


def compare(
    a: Results, b: Results, *, further: bool = True, sides: tuple[str, str] = ("A", "B")
) -> Comparison:
    """B against A, which the notes call `sides`. `further` adds all that explains it."""
    names = paired_tasks(a, b)
    planned = set(a.cell.manifest.expected_task_ids) & set(b.cell.manifest.expected_task_ids)
    found = Comparison(
        a=label(a.cell),
        b=label(b.cell),
        verdict="no_shared_rows",
        paired=len(names),
        planned_in_both=len(planned),
        settings=changed_settings(a.cell.manifest, b.cell.manifest),
        notes=_notes(a, b, planned, len(names), sides),
    )
    if not names:
        return found
    pairs = [(a.tasks[name], b.tasks[name]) for name in names]
    for name, (x, y) in zip(names, pairs, strict=True):
        if y.low > x.high or y.high < x.low:
            counts = (x.correct, y.correct), (x.scored, y.scored), (x.predicted, y.predicted)
            flip = FlippedTask(name, *counts, y.reference, (float(x.low), float(y.low)))
            (found.gained if y.low > x.high else found.lost).append(flip)
    found.accuracy_a, found.upper_a, found.interval_a = _accuracy([x for x, _ in pairs])
    found.accuracy_b, found.upper_b, found.interval_b = _accuracy([y for _, y in pairs])
    if further:
        found.metrics = _shifts([(x.metrics, y.metrics) for x, y in pairs], scores=True)
        found.usage = _shifts([(x.usage, y.usage) for x, y in pairs], scores=False)
        counted = [found.usage.get(name) for name in ("tool_calls", "requests")]
        if not any(one and max(one.a, one.b) > most for most, one in enumerate(counted)):
            found.usage = {n: one for n, one in found.usage.items() if n in _OF_ANY_ATTEMPT}
        changes = [
            Change(name, y.low - x.low, (x.shares(), y.shares()))
            for name, (x, y) in zip(names, pairs, strict=True)
        ]
        found.causes = split(changes, balanced=is_balanced(a, b))
        found.categories = _by_category(pairs, is_balanced(a, b))
        found.requests, found.server, found.server_notes = read_differences(a.cell, b.cell, names)
    found.difference = float(sum(y.low - x.low for x, y in pairs) / len(pairs))
    _test(found, least_gains(a, b, names), least_gains(b, a, names), is_balanced(a, b))
    return found


def _test(found: Comparison, gains: list[Fraction], losses: list[Fraction], even: bool) -> None:
    """Give the verdict, from the least that B gained on each task and the least that it lost."""
    most = [-loss for loss in losses]
    found.range = float(sum(gains) / len(gains)), float(sum(most) / len(most))
    found.interval = stats.paired_interval(gains)[0], stats.paired_interval(most)[1]
    found.detectable = stats.detectable(found.interval, len(gains))
    p_better, p_worse = (stats.p_value_of_gain(each, balanced=even) for each in (gains, losses))
    found.p_value = min(p_better, p_worse)
    extremes = () if gains == most else (most, [-gain for gain in gains])
    if found.p_value <= stats.ALPHA:
        found.verdict = "better" if p_better < p_worse else "worse"
    elif any(stats.p_value_of_gain(each, balanced=even) <= stats.ALPHA for each in extremes):
        found.verdict = "open"
    else:
        found.verdict = "too_small" if found.detectable > COARSE else "no_difference"


def paired_tasks(a: Results, b: Results) -> list[str]:
    """The tasks that both plan. The same id with another reference or question is another task.

    The wording may differ where the rows come from one dataset, or from two settings of one
    benchmark, so that prompts can be compared.
    """
    first, second = a.cell.manifest, b.cell.manifest
    same_rows = first.dataset.fingerprint == second.dataset.fingerprint != "" or (
        first.benchmark_name == second.benchmark_name and first.setting != second.setting
    )

    def agree(ours: set[Any], theirs: set[Any]) -> bool:
        return not (ours and theirs and ours.isdisjoint(theirs))

    return [
        name
        for name, y in b.tasks.items()
        if (x := a.tasks.get(name))
        and agree(x.references, y.references)
        and (same_rows or (agree(x.questions, y.questions) and agree(x.images, y.images)))
    ]


def least_gains(a: Results, b: Results, names: Sequence[str]) -> list[Fraction]:
    """Each task's score in B less that in A, if what is unscored is wrong in B and right in A."""
    return [b.tasks[name].low - a.tasks[name].high for name in names]


def is_balanced(a: Results, b: Results) -> bool:
    return a.cell.manifest.num_samples == b.cell.manifest.num_samples


def _accuracy(tasks: Sequence[TaskScores]) -> tuple[Any, Any, Any]:
    counts = [(float(task.credit), task.samples - task.scored) for task in tasks]
    return stats.accuracy_range(counts, tasks[0].samples)


_Figures = dict[str, list[float]]


def _shifts(pairs: Sequence[tuple[_Figures, _Figures]], *, scores: bool) -> dict[str, Shift]:
    """With `scores` they are tested, and one that stays from 0 to 1 gets a score's interval."""
    found = {}
    for name in sorted({name for x, y in pairs for name in x.keys() & y.keys()}):
        both = [(x[name], y[name]) for x, y in pairs if name in x and name in y]
        before, after = ([math.fsum(v) / len(v) for v in side] for side in zip(*both, strict=True))
        changes = [stats.exact(y) - stats.exact(x) for x, y in zip(before, after, strict=True)]
        count = len(both)
        a, b = math.fsum(before) / count, math.fsum(after) / count
        if scores and all(0 <= value <= 1 for value in (*before, *after)):
            interval: stats.Interval | None = stats.paired_interval(changes)
        else:
            interval = stats.student(b - a, [(float(c) - (b - a)) / count for c in changes])
        balanced = all(len(x) == len(y) for x, y in both)
        p_value = stats.paired_p_value(changes, balanced=balanced) if scores else None
        found[name] = Shift(a, b, count, interval, p_value)
    return found


def _by_category(pairs: Sequence[tuple[TaskScores, TaskScores]], even: bool) -> dict[str, Shift]:
    members: dict[str, dict[str, list[tuple[Fraction, Fraction]]]] = defaultdict(dict)
    for x, y in pairs:
        for kind, value in y.groups or x.groups:
            members[kind].setdefault(value, []).append((x.low, y.low))
    kinds = (members[kind] for kind in ("category", "subject", "level"))
    found = {}
    for value, both in sorted(next((kind for kind in kinds if len(kind) > 1), {}).items()):
        changes = [y - x for x, y in both]
        before, after = (float(sum(side) / len(both)) for side in zip(*both, strict=True))
        p_value = stats.paired_p_value(changes, balanced=even)
        found[value] = Shift(before, after, len(both), stats.paired_interval(changes), p_value)
    adjusted = stats.holm([shift.p_value or 0.0 for shift in found.values()])
    for shift, p_value in zip(found.values(), adjusted, strict=True):
        shift.p_value = p_value
    return found


def label(cell: Cell) -> str:
    return f"{cell.run_dir.resolve().name}/{cell.name}"


def _notes(
    a: Results, b: Results, planned: set[str], paired: int, sides: tuple[str, str]
) -> list[str]:
    first, second = a.cell.manifest, b.cell.manifest
    notes = []
    only = [len(manifest.expected_task_ids) - len(planned) for manifest in (first, second)]
    if any(only):
        notes.append(
            f"The row sets differ: {only[0]:,} planned only in {sides[0]}, {only[1]:,} only in "
            f"{sides[1]}, {len(planned):,} in both."
        )
    unscored = [sum(s.tasks[n].samples - s.tasks[n].scored for n in planned) for s in (a, b)]
    if any(unscored):
        notes.append(
            f"Attempts without a score: {unscored[0]:,} in {sides[0]} and {unscored[1]:,} in "
            f"{sides[1]}. The finding allows for any score that they may get."
        )
    if (total := second.dataset.rows) and paired < total:
        notes.append(f"This is {paired:,} of {total:,} rows.")
    if moved := len(planned) - paired:
        notes.append(
            f"Rows with the same id but another reference or question are left out: {moved:,}."
        )
    if first.dataset.fingerprint != second.dataset.fingerprint:
        notes.append("The datasets differ.")
    if first.dataset.is_sample or second.dataset.is_sample:
        notes.append("This is sample data, not the benchmark.")
    return notes


def changed_settings(a: Manifest, b: Manifest) -> dict[str, tuple[object, object]]:
    first, second = settings_of(a), settings_of(b)
    return {
        name: (first.get(name), second.get(name))
        for name in first | second
        if first.get(name) != second.get(name)
        and not (first.get(name) in _UNSET and second.get(name) in _UNSET)
        # Each run fingerprints the prompt of its own first row, and the rows may differ.
        and not (name.startswith("prompt_text_of_") and (name in first) != (name in second))
    }


def settings_of(manifest: Manifest) -> Json:
    found: Json = {
        "model": manifest.model,
        "harness": harness_of(manifest),
        "harness_version": ", ".join(manifest.agent_versions),
        "benchmark": manifest.benchmark_name,
        "setting": manifest.setting,
        "scorer": manifest.scorer_name,
        "num_samples": manifest.num_samples,
    }
    shaping = settings.affecting(manifest, "answer", "scoring")
    for name, value in (*manifest.identity.items(), *shaping.items()):
        found.setdefault(name.lstrip("-").replace("-", "_").replace(" ", "_"), value)
    return found | {"proctor_version": manifest.proctor_version}


def rows_of(cell: Cell) -> tuple[str, str, bool]:
    """Cells that agree in this were asked the same questions."""
    manifest = cell.manifest
    return manifest.benchmark_name, manifest.setting, manifest.dataset.is_sample


def counterparts(cell: Cell, others: Sequence[Cell], *, any_harness: bool) -> list[Cell]:
    """Those of `others` with the cell's rows, and if any has them, its harness and its model."""
    alike = [other for other in others if rows_of(other) == rows_of(cell)]
    same = [other for other in alike if harness_of(other.manifest) == harness_of(cell.manifest)]
    # The test may have been renamed, which changes only the label of its cell.
    same = same or [one for one in alike if one.manifest.agent_name == cell.manifest.agent_name]
    found = same or (alike if any_harness else [])
    model = cost.name_of(cell.manifest)
    return [other for other in found if cost.name_of(other.manifest) == model] or found


def matching(first: Sequence[Cell], second: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """Pair two runs' cells by harness and model, or across them where that leaves no choice."""
    pairs = []
    for b in second:
        found = counterparts(b, first, any_harness=True)
        if len(found) == 1 or len(second) == 1:
            pairs += [(a, b) for a in found]
    return pairs


def between(first: Sequence[Cell], second: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """The pairs that a user means by A and B. Two single cells are a pair, whatever they are."""
    pairs = [(first[0], second[0])] if len(first) == len(second) == 1 else matching(first, second)
    if not pairs:
        raise ProctorError(
            f"The runs have no cell in common: A has {_names(first)}, and B has {_names(second)}. "
            "To compare two of these anyway, give their folders."
        )
    return pairs


def within(cells: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """Pair each harness of one run with the bare model, and its models with each other.

    Of two models, the one that was named first is A.
    """
    by_model: dict[object, list[Cell]] = defaultdict(list)
    by_harness: dict[object, list[Cell]] = defaultdict(list)

    def order(cell: Cell) -> tuple[bool, int]:
        return harness_of(cell.manifest) != "direct_llm", cell.manifest.model_position

    for cell in sorted(cells, key=order):
        by_model[rows_of(cell), cost.name_of(cell.manifest)].append(cell)
        by_harness[cell.manifest.benchmark_name, harness_of(cell.manifest)].append(cell)
    pairs = [(base, other) for base, *others in by_model.values() for other in others]
    for group in by_harness.values():
        # Entries of --models that set the prompt's style have one cell each, of other settings.
        one_each = len({cost.name_of(cell.manifest) for cell in group}) == len(group)
        pairs += [(a, b) for a, b in combinations(group, 2) if one_each or rows_of(a) == rows_of(b)]
    return pairs


def _names(cells: Sequence[Cell]) -> str:
    return ", ".join(cell.name for cell in cells)
