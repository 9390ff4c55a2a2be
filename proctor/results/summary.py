"""A cell's figures, worked out from its records in one pass. See docs/reports.md."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.facts import ended_by
from proctor.core.files import write_json
from proctor.core.provenance import doubts
from proctor.core.record import FORMAT_VERSION, Json, Manifest, Record
from proctor.core.summary import Mean, Overall, Scores, Summary, SummaryHeading
from proctor.data.benchmark import Benchmark
from proctor.options.models import folder_name
from proctor.results import cost, stats
from proctor.results.agents import AgentTally
from proctor.results.causes import states_several
from proctor.results.spending import CellSpending
from proctor.store import SUMMARY, Cell
from proctor.store.wire_log import THIS_RUN

BREAKDOWNS = ("subject", "category", "level")
BROKEN_SEAL = "files were changed or lost after the run had ended"
_NOT_BUDGETS = (
    *("max_tokens", "endless_reply", "content_filter", "context_overflow"),
    *("empty_response", "partial_reasoning_only"),
)
"""The other ways to end without an answer. The first is counted as `truncated`."""


def summarize(
    cell: Cell,
    benchmark: Benchmark | None = None,
    each: Callable[[Record], None] | None = None,
    *,
    keep_metrics: bool = True,
) -> Summary:
    """The summary of a cell, finished or not. `each` sees every record on the way.

    The own figures of a benchmark that is not installed cannot be worked out again. The saved ones
    are kept, unless `keep_metrics` is false because verdicts have changed.
    """
    tally = _Tally(cell.manifest)

    def counted() -> Iterator[Record]:
        for record in cell.records():
            tally.add(record)
            if each:
                each(record)
            yield record

    records = counted()
    if benchmark := benchmark or _installed(cell.manifest.benchmark_name):
        metrics = _asked(benchmark.metrics, records)
    else:
        metrics = _saved_metrics(cell) if keep_metrics else {}
    for _ in records:  # Whatever the benchmark left unread.
        pass
    summary = tally.summary(metrics)
    if benchmark and metrics and "error" not in metrics and summary["scored"] < summary["planned"]:
        summary["metrics"] = _asked(benchmark.metrics_over_planned, summary)
    # Through JSON, so that a fresh summary equals one that was read back from its file.
    plain: Summary = msgspec.json.decode(msgspec.json.encode(summary))
    return plain


def write_summary(
    cell: Cell, benchmark: Benchmark | None = None, *, keep_metrics: bool = True
) -> Summary:
    summary = summarize(cell, benchmark, keep_metrics=keep_metrics)
    write_json(cell.path / SUMMARY, summary)
    return summary


def overall(summaries: Sequence[Summary]) -> list[Overall]:
    """Each benchmark's figures over its settings, for every model and harness that has some."""
    keys = tuple(SummaryHeading.__annotations__)
    groups: dict[tuple[Any, ...], list[Summary]] = defaultdict(list)
    for summary in summaries:
        groups[tuple(map(summary.get, keys))].append(summary)
    found = []
    for members in groups.values():
        benchmark = _installed(members[0]["benchmark_name"])
        if benchmark and (figures := _asked(benchmark.overall, members)):
            heading = cast(SummaryHeading, {key: members[0].get(key) for key in keys})
            found.append(Overall({**heading, "figures": figures}))
    return found


def harness_of(manifest: Manifest) -> str:
    """The harness, with the label that tells apart several tests of the same rows and harness."""
    parts = manifest.benchmark_name, manifest.setting, "sample" * manifest.dataset.is_sample
    start = "-".join(filter(None, parts)) + "-"
    name = manifest.cell.removesuffix(f"--{folder_name(manifest.model_name)}")
    labelled = name.startswith(f"{start}{manifest.agent_name}-")
    return name.removeprefix(start) if labelled else manifest.agent_name


def outcome(record: Record) -> str:
    """`correct`, `wrong` or `error`."""
    if not record.scored:
        return "error"
    return "correct" if record.correct else "wrong"


def credit(record: Record) -> float:
    """A scored record's score, from 0 to 1."""
    return float(bool(record.correct)) if record.score is None else record.score


def first_try(record: Record) -> float | None:
    """The score of the model's first answer if a later attempt replaced it. An error is 0."""
    answered = (earlier for earlier in record.earlier_attempts if earlier.answered)
    return next((earlier.score or 0.0 for earlier in answered), None)


def budget_that_ended(record: Record) -> str:
    """What a scored attempt ran out of, such as `timeout` or `max_requests`, if anything."""
    reason = ended_by(record.facts)
    return reason if record.scored and reason not in _NOT_BUDGETS else ""


def reused_replies(record: Record) -> int:
    """How many of the attempt's replies came from another run."""
    return sum(exchange.reused_from not in ("", THIS_RUN) for exchange in record.exchanges)


def confidence(record: Record) -> float | None:
    """The confidence that the reply stated, from 0 to 1. Records keep it as a percentage."""
    stated = record.score_metadata.get("confidence")
    return stated / 100 if isinstance(stated, int | float) and 0 <= stated <= 100 else None


def groups_of(record: Record) -> Iterator[tuple[str, str]]:
    """The record's subject, category and level, where it has them."""
    for name in BREAKDOWNS:
        if (value := record.task_metadata.get(name)) not in (None, ""):
            yield name, str(value)


def _installed(name: str) -> Benchmark | None:
    # Only a registered name: `module:attribute` in someone else's run must import nothing.
    if name not in registry.names("benchmarks"):
        return None
    try:
        found = registry.load("benchmarks", name)
    except ProctorError:
        return None
    found = found() if isinstance(found, type) else found
    return found if isinstance(found, Benchmark) else None


def _asked(method: Callable[[Any], Json], given: object) -> Json:
    """A benchmark's own figures. A bug in its code must not cost a long run its summary."""
    try:
        return msgspec.json.decode(msgspec.json.encode(method(given)), type=Json)
    except (ProctorError, OSError):
        raise
    except Exception as error:  # noqa: BLE001
        return {"error": f"{method.__qualname__} failed: {type(error).__name__}: {error}"}


def _saved_metrics(cell: Cell) -> Json:
    metrics = (cell.saved_summary() or {}).get("metrics")
    return metrics if isinstance(metrics, dict) else {}


@dataclass(slots=True)
class _TaskTally:
    groups: tuple[tuple[str, str], ...]
    errored: int = 0
    correct: int = 0
    votes: list[tuple[str | None, float]] = field(default_factory=list)
    """The answer and score of each scored sample."""
    first_tries: list[float] = field(default_factory=list)

    @property
    def counts(self) -> tuple[float, int]:
        return math.fsum(score for _, score in self.votes), len(self.votes)


class _Tally:
    """Keeps a few numbers for each task and none of its text. The order of records is no matter."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.tasks: dict[str, _TaskTally] = {}
        self.counts: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.budgets: Counter[str] = Counter()
        self.doubts: Counter[str] = Counter()
        if manifest.unsealed:
            self.doubts[BROKEN_SEAL] = len(manifest.unsealed)
        self.gates: dict[str, Counter[str]] = defaultdict(Counter)
        self.metrics: dict[str, dict[str, list[float]]] = defaultdict(dict)
        self.must_have_passed: set[str] = set()
        self.spending = CellSpending(manifest)
        self.agent = AgentTally()
        self.hosts: dict[str, Counter[str]] = defaultdict(Counter)
        self.seconds: list[float] = []
        self.entropies: list[float] = []

    def add(self, record: Record) -> None:
        task = self.tasks.setdefault(record.task_id, _TaskTally(tuple(groups_of(record))))
        self.statuses[record.score_status] += 1
        if record.scored:
            self._add_verdict(task, record)
        else:
            task.errored += 1
        first = first_try(record)
        self.counts["second_tries"] += first is not None
        if first is not None or record.scored:
            task.first_tries.append(credit(record) if first is None else first)
        self.counts["must_pass"] += record.must_pass
        if record.must_pass and outcome(record) != "correct":
            self.must_have_passed.add(record.task_id)
        self.counts["reused"] += reused_replies(record)
        if reason := record.facts.get("failure_reason"):
            self.reasons[str(reason)] += 1
        for name, gate in record.gates.items():
            self.gates[name][gate.status] += 1
        if record.token_entropy_stats.n_tokens:
            self.entropies.append(record.token_entropy_stats.mean)
        self.spending.add(record)
        self.agent.add(record)
        for one in record.connections:
            seen = self.hosts[f"{one.phase} {one.host}:{one.port}"]
            seen.update(
                allowed=+one.allowed, refused=1 - one.allowed, bytes=one.sent + one.received
            )

    def _add_verdict(self, task: _TaskTally, record: Record) -> None:
        score, answer = credit(record), "".join((record.predicted or "").split()).casefold()
        # An attempt counts as at most one of these three.
        if budget := budget_that_ended(record):
            self.budgets[budget] += 1
        elif record.finish_reason == "length":
            self.counts["truncated"] += 1
        else:
            self.counts["no_answer"] += not (record.correct or score or answer)
        self.counts["undecided"] += bool(record.score_metadata.get("undecided"))
        self.counts["several_answers"] += states_several(record)
        self.counts["partial"] += 0 < score < 1
        self.doubts.update(doubts(record))
        self.seconds.append(record.wall_time_sec)
        task.correct += bool(record.correct)
        task.votes.append((answer[:200] or None, score))
        for name, value in record.metrics.items():
            self.metrics[name].setdefault(record.task_id, []).append(value)

    def summary(self, metrics: Json) -> Summary:
        manifest, counts = self.manifest, self.counts
        samples = manifest.num_samples
        tasks = [self.tasks.get(name) or _TaskTally(()) for name in manifest.expected_task_ids]
        scores = _scores(tasks, samples)
        unscored = scores["planned"] - scores["scored"]
        first, first_interval = stats.accuracy((math.fsum(t.first_tries), samples) for t in tasks)
        votes = [stats.majority_range(task.votes, samples - len(task.votes)) for task in tasks]
        at_most = [task.correct + samples - len(task.votes) for task in tasks]
        return {
            "format_version": FORMAT_VERSION,
            "run_id": manifest.run_id,
            "cell": manifest.cell,
            "benchmark_name": manifest.benchmark_name,
            "setting": manifest.setting,
            "agent_name": manifest.agent_name,
            "harness": harness_of(manifest),
            "scorer_name": manifest.scorer_name,
            "model": manifest.model,
            "model_name": cost.name_of(manifest),
            "is_sample": manifest.dataset.is_sample,
            "part": manifest.dataset.part,
            "num_samples": samples,
            "tasks": len(tasks),
            "dataset_rows": manifest.dataset.rows,
            "is_subset": manifest.is_subset,
            "dataset_revision": manifest.dataset.revision,
            "pending": scores["planned"] - self.statuses.total(),
            **scores,
            "accuracy_total": scores["accuracy"],
            "accuracy_total_interval": scores["accuracy_interval"],
            "partial": counts["partial"],
            "row_metrics": {n: _metric(self.metrics[n], unscored) for n in sorted(self.metrics)},
            "second_tries": counts["second_tries"],
            "first_try_accuracy": first,
            "first_try_interval": list(first_interval) if first_interval else None,
            "must_pass": {"attempts": counts["must_pass"], "failed": sorted(self.must_have_passed)},
            "reused": counts["reused"],
            "mixed_settings": manifest.mixed_settings,
            "truncated": counts["truncated"],
            "no_answer": counts["no_answer"],
            "undecided": counts["undecided"],
            "not_proven": dict(sorted(self.doubts.items())),
            "ended_by_budget": dict(sorted(self.budgets.items())),
            "pass_at_k": _pass_at_k([task.correct for task in tasks], samples),
            "pass_at_k_upper": _pass_at_k(at_most, samples),
            "pass_all_k": _pass_all_k([task.correct for task in tasks], samples),
            "pass_all_k_upper": _pass_all_k(at_most, samples),
            "several_answers": counts["several_answers"],
            "hosts": {name: dict(sorted(self.hosts[name].items())) for name in sorted(self.hosts)},
            "agent": self.agent.figures(),
            "avg_at_k": scores["accuracy"],
            "majority_vote": _mean([low for low, _ in votes]),
            "majority_vote_upper": _mean([high for _, high in votes]),
            "statuses": dict(sorted(self.statuses.items())),
            "failure_reasons": dict(sorted(self.reasons.items())),
            "gates": {
                name: {status: gate[status] for status in ("passed", "failed", "not_applicable")}
                for name, gate in sorted(self.gates.items())
            },
            "breakdowns": self._breakdowns(),
            "tokens": self.spending.tokens(),
            "judge_tokens": self.spending.judge_tokens(),
            "cost": self.spending.cost(),
            "spending": self.spending.by_model(),
            "mean_entropy": _mean(self.entropies),
            "latency_sec": _spread(sorted(self.seconds)),
            "metrics": metrics,
        }

    def _breakdowns(self) -> dict[str, dict[str, Scores]]:
        members: dict[tuple[str, str], list[_TaskTally]] = defaultdict(list)
        for task in self.tasks.values():
            for group in task.groups:
                members[group].append(task)
        # Only a record names a row's groups, so a row without one may belong to any.
        unknown = [_TaskTally(())] * (len(self.manifest.expected_task_ids) - len(self.tasks))
        found: dict[str, dict[str, Scores]] = {}
        for (name, value), tasks in sorted(members.items()):
            found.setdefault(name, {})[value] = _scores(tasks + unknown, self.manifest.num_samples)
        return found


def _metric(by_task: dict[str, list[float]], unscored: int) -> Mean:
    mean, interval = stats.mean([by_task[name] for name in sorted(by_task)])
    values = [value for each in by_task.values() for value in each]
    reach = None
    if unscored and 0 <= min(values) <= max(values) <= 1:
        reach = [(math.fsum(values) + more) / (len(values) + unscored) for more in (0, unscored)]
    bounds = list(interval) if interval else None
    return {"mean": mean, "interval": bounds, "counted": len(values), "range": reach}


def _scores(tasks: Sequence[_TaskTally], samples: int) -> Scores:
    counts = [task.counts for task in tasks]
    low, high, interval = stats.accuracy_range([(got, samples - n) for got, n in counts], samples)
    scored = sum(n for _, n in counts)
    return {
        "planned": len(tasks) * samples,
        "scored": scored,
        "errored": sum(task.errored for task in tasks),
        "correct": sum(task.correct for task in tasks),
        "accuracy": low,
        "accuracy_upper": high,
        "accuracy_scored": math.fsum(got for got, _ in counts) / scored if scored else None,
        "accuracy_interval": list(interval) if interval else None,
    }


def _pass_at_k(correct: Sequence[int], samples: int) -> dict[str, float | None]:
    sizes = [k for k in range(1, samples + 1) if k.bit_count() == 1 or k in (5, 10, samples)]
    return {str(k): _mean([stats.pass_at_k(samples, right, k) for right in correct]) for k in sizes}


def _pass_all_k(correct: Sequence[int], samples: int) -> dict[str, float | None]:
    some_wrong = _pass_at_k([samples - right for right in correct], samples)
    return {k: None if chance is None else 1 - chance for k, chance in some_wrong.items()}


def _mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def _spread(ordered: Sequence[float]) -> dict[str, float | None] | None:
    if not ordered:
        return None
    marks = {f"p{q}": stats.percentile(ordered, q) for q in (50, 90, 99)}
    return {"mean": _mean(ordered), **marks, "max": ordered[-1]}


class RunGate(msgspec.Struct, frozen=True):
    """The result of a run-level gate on one cell, such as `--min-accuracy`."""

    name: str
    cell: str
    passed: bool
    message: str
    inconclusive: bool = False
    """There were too few rows for it to tell, so it excuses no wrong answer."""

    @property
    def result(self) -> str:
        return "FAILED" if not self.passed else "INCONCLUSIVE" if self.inconclusive else "passed"
