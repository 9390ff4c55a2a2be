"""A cell's figures under both rule sets, from the `score_metadata` of its records."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import msgspec

from proctor import Json, Record, Summary
from proctor.agentic_mme.toollog import KEY, RETRIEVAL

RULES = ("strict", "official")
LEVELS = ("L1", "L2", "L3")
_NOT_DECODING = {"model", "stream", "stream_options", "logprobs", "top_logprobs", "tool_choice"}


class TaskResult(msgspec.Struct, kw_only=True):
    """One task under one rule set: `score_metadata.strict` or `score_metadata.official`."""

    correct: bool
    answer: str = ""
    in_overall: bool = True
    in_level: bool = True
    """The official code leaves a task that crashed out of some tables."""

    # Track A alone has the rest.
    S: float | None = None
    V: float | None = None
    checkpoints: dict[str, tuple[int, int]] = {}
    """Passed and total, by kind."""
    orderings: list[Json] = []
    calls: int | None = None
    reference_calls: int = 0
    penalty: float = 0.0
    overthink: float | None = None
    process_quality: float | None = None


def summarize(records: Iterable[Record]) -> Json:
    outcomes: dict[str, list[tuple[str, TaskResult]]] = {rules: [] for rules in RULES}
    tracks, models = set[str](), set[str]()
    decoding: Json = {}
    retrievals = Counter[bool]()
    for record in records:
        if not record.scored or "track" not in record.score_metadata:
            continue
        tracks.add(record.score_metadata["track"])
        models.add(record.model)
        if accepted := next((e for e in record.exchanges if e.accepted), None):
            for name in accepted.parameters.keys() - _NOT_DECODING:
                sent = accepted.parameters[name]
                decoding[name] = sent if decoding.get(name, sent) == sent else "varies"
        calls = record.metadata.get(KEY, {}).get("calls", ())
        retrievals.update(call["ok"] for call in calls if call["tool"] in RETRIEVAL)
        for rules in RULES:
            outcome = msgspec.convert(record.score_metadata[rules], TaskResult)
            outcomes[rules].append((record.task_metadata.get("level", ""), outcome))
    if not tracks:
        return {}
    found: Json = {
        # Process figures over only some of the tasks would mislead.
        "track": "A" if tracks == {"A"} else "B",
        "model": ", ".join(sorted(models)),
        "decoding": dict(sorted(decoding.items())),
    }
    found |= {rules: _tables(outcomes[rules], process=tracks == {"A"}) for rules in RULES}
    if retrievals:
        found["retrieval"] = {"calls": retrievals.total(), "failed": retrievals[False]}
    return found


def over_planned(summary: Summary) -> Json:
    """The figures, with each accuracy as the range that the attempts with no score open."""
    groups = {"overall": summary, **summary["breakdowns"].get("level", {})}

    def widened(name: str, table: Json) -> Json:
        unscored = groups[name]["planned"] - groups[name]["scored"]
        right, tasks = table["accuracy"] * table["tasks"], table["tasks"] + unscored
        return table | {"accuracy": right / tasks, "accuracy_upper": (right + unscored) / tasks}

    found = summary["metrics"]
    return found | {
        rules: {name: widened(name, table) for name, table in found[rules].items()}
        for rules in RULES
    }


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _tables(outcomes: Sequence[tuple[str, TaskResult]], *, process: bool) -> Json:
    tables: Json = {}
    for name in ("overall", *LEVELS):
        own = [outcome for level, outcome in outcomes if name in ("overall", level)]
        # The script that gives V-tool and V-true keeps a crashed task in its level.
        pool = [outcome for outcome in own if outcome.in_overall]
        if members := pool if name == "overall" else [o for o in own if o.in_level]:
            accuracy = {"tasks": len(members), "accuracy": mean(o.correct for o in members)}
            tables[name] = accuracy | (_process(members, pool) if process else {})
    return tables


def _process(outcomes: Sequence[TaskResult], pool: Sequence[TaskResult]) -> Json:
    def pooled(kind: str) -> float | None:
        counts = [outcome.checkpoints.get(kind, (0, 0)) for outcome in pool]
        total = sum(total for _, total in counts)
        return sum(passed for passed, _ in counts) / total if total else None

    calls = fmean(outcome.calls or 0 for outcome in outcomes)
    human = fmean(outcome.reference_calls for outcome in outcomes)
    return {
        "S": mean(outcome.S for outcome in outcomes),
        "V": mean(outcome.V for outcome in outcomes),
        "V_tool": pooled("V_tool"),
        "V_true": pooled("V_true"),
        "ordering": mean(order["passed"] for outcome in outcomes for order in outcome.orderings),
        "calls": calls,
        "reference_calls": human,
        "penalty": mean(outcome.penalty for outcome in outcomes),
        "process_quality": mean(outcome.process_quality for outcome in outcomes),
        "overthink_excess": overthink(calls, human),
        "overthink_ratio": calls / human if human else None,
        "overthink_excess_per_task": mean(outcome.overthink for outcome in outcomes),
        "overthink_ratio_per_task": mean(
            (outcome.calls or 0) / outcome.reference_calls
            for outcome in outcomes
            if outcome.reference_calls > 0
        ),
    }


def overthink(calls: float, human: float) -> float:
    """The paper's formula."""
    return max(0.0, calls - human) / (human + 1)
