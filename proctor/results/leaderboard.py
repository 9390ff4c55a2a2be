"""Models and harnesses against benchmarks, ranked by paired tests. See docs/reports.md."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Literal

import msgspec

from proctor.core.files import digest
from proctor.core.summary import Mean, Scores, Summary
from proctor.results import stats
from proctor.results.compare import Results, is_balanced, least_gains, paired_tasks, settings_of
from proctor.results.figures import not_proven, rows_name, subset

Mark = Literal["errors", "second_tries", "sample_data", "subset", "unlike_settings", "not_proven"]

_TELL_ENTRIES_APART = ("model", "harness", "proctor_version")
"""Settings that are meant to differ, as do all that start with `harness_`."""


@dataclass
class SummarizedCell:
    """One cell's summary, beside what a paired test needs of its tasks."""

    summary: Summary
    results: Results

    @property
    def benchmark(self) -> str:
        return rows_name(self.summary)


class Score(msgspec.Struct, kw_only=True):
    """One entry's result on one benchmark."""

    run_id: str
    cell: str
    accuracy: float | None
    upper: float | None
    interval: list[float] | None
    rank: int | None = None
    """Among the entries that have this benchmark."""
    best_rank: int | None = None
    subset: str
    """Such as `30 of 12,032 rows`. Empty for the whole benchmark."""
    revision: str | None
    ended_by_budget: int
    not_proven: list[str]
    planned: int
    scored: int
    second_tries: int
    first_try_accuracy: float | None
    cost: float | None
    cost_is_partial: bool
    input_tokens: float | None
    output_tokens: float | None
    marks: list[Mark]
    unlike: dict[str, object] = {}
    """Its value of each setting in which it differs from most entries."""
    metrics: dict[str, Mean] = {}
    """The scorer's named metrics."""
    groups: dict[str, Scores] = {}
    """Its figures in each category, subject or level, if the board is split by one."""


class Entry(msgspec.Struct, kw_only=True):
    """One model with one harness. Without a score on every benchmark it has no rank or average."""

    rank: int | None = None
    """One more than the number of entries that are significantly better, or still may be."""
    best_rank: int | None = None
    """The same, but counting only those that are, whatever the unscored attempts get."""
    model: str
    harness: str
    run: str
    """Set where several runs have this model and harness on the same benchmark."""
    average: float | None = None
    upper: float | None = None
    interval: stats.Interval | None = None
    cost: float | None = None
    cost_is_partial: bool = False
    input_tokens: float | None = None
    output_tokens: float | None = None
    scores: dict[str, Score]


class Leaderboard(msgspec.Struct, kw_only=True):
    benchmarks: list[str]
    averaged: list[str]
    """Sample data counts only where there is nothing else."""
    entries: list[Entry]
    """Best first."""
    digests: dict[str, str]


def build(
    sources: Sequence[SummarizedCell], digests: Mapping[str, str], by: str = ""
) -> Leaderboard:
    benchmarks = sorted({source.benchmark for source in sources})
    real = sorted({source.benchmark for source in sources if not source.summary["is_sample"]})
    averaged = real or benchmarks
    entrants = _entrants(sources)
    rows = list(entrants.values())
    entries = [
        Entry(
            model=model, harness=harness, run=run, scores={n: _score(row[n]) for n in sorted(row)}
        )
        for (model, harness, run), row in entrants.items()
    ]
    for entry, row in zip(entries, rows, strict=True):
        for name, score in entry.scores.items():
            score.metrics = row[name].summary["row_metrics"]
            score.groups = row[name].summary["breakdowns"].get(by, {})
    for name in benchmarks:
        _mark_unlike(
            [(e.scores[name], r[name]) for e, r in zip(entries, rows, strict=True) if name in r]
        )
        for at, rank in _ranks_over([name], rows).items():
            entries[at].scores[name].best_rank, entries[at].scores[name].rank = rank
    for at, rank in _ranks_over(averaged, rows).items():
        entry = entries[at]
        entry.best_rank, entry.rank = rank
        entry.average, entry.interval = _average([rows[at][name] for name in averaged])
        entry.upper = math.fsum(entry.scores[n].upper or 0 for n in averaged) / len(averaged)
    for entry in entries:
        counted = [score for name, score in entry.scores.items() if name in averaged]
        entry.cost_is_partial = any(score.cost_is_partial for score in counted)
        for figure in ("cost", "input_tokens", "output_tokens"):
            # A sum over only some benchmarks would make the entry look cheap.
            if counted and None not in (parts := [getattr(score, figure) for score in counted]):
                setattr(entry, figure, sum(parts))
    entries.sort(key=_order)
    return Leaderboard(
        benchmarks=benchmarks, averaged=averaged, entries=entries, digests=dict(digests)
    )


def ranks(entrants: Sequence[Sequence[Results]]) -> list[tuple[int, int]]:
    """Each entrant's best and worst rank, from its results on the same benchmarks in order.

    Every pair is tested, and Holm's correction keeps the chance that any two equal entrants get
    different ranks at 5% or less. The two ranks differ only while attempts have no score.
    """
    pairs = list(combinations(range(len(entrants)), 2))
    sure, possible = [], []
    for a, b in pairs:
        even = all(map(is_balanced, entrants[a], entrants[b]))
        gains, losses = _least_gains(entrants[a], entrants[b])
        turned = [[-change for change in changes] for changes in (gains, losses)]
        sure.append([stats.p_value_of_gain(each, balanced=even) for each in (gains, losses)])
        possible.append(
            sure[-1]
            if turned[1] == gains
            else [stats.p_value_of_gain(each, balanced=even) for each in reversed(turned)]
        )

    def ranked(tests: Sequence[Sequence[float]]) -> list[int]:
        """From each pair's p-values: that its first is beaten, and that its second is."""
        rejected = sum(p <= stats.ALPHA for p in stats.holm([min(test) for test in tests]))
        level, found = stats.ALPHA / max(1, len(tests) - rejected), [1] * len(entrants)
        for pair, test in zip(pairs, tests, strict=True):
            for beaten, p_value in zip(pair, test, strict=True):
                found[beaten] += p_value <= level
        return found

    return list(zip(ranked(sure), ranked(possible), strict=True))


def _least_gains(first: Sequence[Results], second: Sequence[Results]) -> list[list[Fraction]]:
    """What each task adds at the least to the second's lead in the average, and to the first's."""
    shared = [
        (a, b, names) for a, b in zip(first, second, strict=True) if (names := paired_tasks(a, b))
    ]
    fewest = min((len(names) for _, _, names in shared), default=0)
    # Two settings of a benchmark may ask the same question, whose changes then go together.
    leads: list[dict[tuple[str, str], Fraction]] = [defaultdict(Fraction), defaultdict(Fraction)]
    for a, b, names in shared:
        weight = Fraction(fewest, len(names))
        for lead, sides in zip(leads, ((a, b), (b, a)), strict=True):
            for name, change in zip(names, least_gains(*sides, names), strict=True):
                lead[a.cell.manifest.benchmark_name, name] += change and change * weight
    return [list(lead.values()) for lead in leads]


def _ranks_over(
    names: Sequence[str], rows: Sequence[Mapping[str, SummarizedCell]]
) -> dict[int, tuple[int, int]]:
    """By position, the ranks of the rows that plan all these benchmarks."""
    whole = {
        at: [row[name].results for name in names]
        for at, row in enumerate(rows)
        if all(name in row and row[name].summary["planned"] for name in names)
    }
    return dict(zip(whole, ranks(list(whole.values())), strict=True))


def _entrants(
    sources: Sequence[SummarizedCell],
) -> dict[tuple[str, str, str], dict[str, SummarizedCell]]:
    """By model, harness and, only where that is needed to tell them apart, run."""

    def who(source: SummarizedCell) -> tuple[str, str]:
        return source.summary["model_name"], source.summary["harness"]

    times = Counter((who(source), source.benchmark) for source in sources)
    repeated = {entrant for (entrant, _), count in times.items() if count > 1}
    found: dict[tuple[str, str, str], dict[str, SummarizedCell]] = defaultdict(dict)
    for source in sources:
        run = source.summary["run_id"] if who(source) in repeated else ""
        if source.benchmark in found[(*who(source), run)]:
            run = f"{run}/{source.summary['cell']}"
        found[(*who(source), run)][source.benchmark] = source
    return found


def _score(source: SummarizedCell) -> Score:
    summary = source.summary
    marks: dict[Mark, object] = {
        "errors": summary["scored"] < summary["planned"],
        "second_tries": summary["second_tries"],
        "sample_data": summary["is_sample"],
        "subset": summary["is_subset"],
        "not_proven": summary["not_proven"],
    }
    return Score(
        run_id=summary["run_id"],
        cell=summary["cell"],
        accuracy=summary["accuracy"],
        upper=summary["accuracy_upper"],
        interval=summary["accuracy_interval"],
        subset=subset(summary),
        not_proven=not_proven(summary),
        revision=summary["dataset_revision"],
        ended_by_budget=sum(summary["ended_by_budget"].values()),
        planned=summary["planned"],
        scored=summary["scored"],
        second_tries=summary["second_tries"],
        first_try_accuracy=summary["first_try_accuracy"],
        cost=summary["cost"]["answers"],
        cost_is_partial=bool(marks["errors"] or summary["cost"]["unknown"]),
        input_tokens=summary["tokens"]["prompt_tokens"],
        output_tokens=summary["tokens"]["completion_tokens"],
        marks=[mark for mark, holds in marks.items() if holds],
    )


def _mark_unlike(column: Sequence[tuple[Score, SummarizedCell]]) -> None:
    """Mark the scores whose settings or rows are not the commonest on their benchmark."""
    described = [dict(_conditions(source)) for _, source in column]
    for name in sorted({name for conditions in described for name in conditions}):
        # A setting that a cell lacks belongs to another harness or scorer.
        having = [(s, c[name]) for (s, _), c in zip(column, described, strict=True) if name in c]
        usual = Counter(repr(value) for _, value in having).most_common(1)[0][0]
        for score, value in having:
            if repr(value) != usual:
                score.unlike[name] = value
    for score, source in column:
        for flag, values in source.summary["mixed_settings"].items():
            score.unlike[flag.lstrip("-").replace("-", "_")] = " and ".join(map(str, values))
        if score.unlike:
            score.marks.append("unlike_settings")


def _conditions(source: SummarizedCell) -> Iterator[tuple[str, object]]:
    manifest = source.results.cell.manifest
    for name, value in settings_of(manifest).items():
        idle = name.startswith("judge_") and not source.results.used_judge
        if not (name in _TELL_ENTRIES_APART or name.startswith("harness_") or idle):
            yield name, value
    ids = sorted(manifest.expected_task_ids)
    yield "rows", f"{len(ids):,} (set {digest(ids)[:6]})"


def _average(sources: Sequence[SummarizedCell]) -> tuple[float, stats.Interval]:
    """The mean of the accuracies. Its margins add in squares, as in Newcombe's interval.

    Those of settings that ask the same questions add up plainly, which holds however they covary.
    """
    shares = []
    margins: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for source in sources:
        shares.append(share := source.summary["accuracy"] or 0.0)
        low, high = source.summary["accuracy_interval"] or (share, share)
        manifest = source.results.cell.manifest
        margin = margins[manifest.benchmark_name, min(manifest.expected_task_ids)]
        margin[0] += share - low
        margin[1] += high - share
    below, above = (math.hypot(*side) / len(shares) for side in zip(*margins.values(), strict=True))
    average = math.fsum(shares) / len(shares)
    return average, (max(0.0, average - below), min(1.0, average + above))


def _order(entry: Entry) -> tuple[object, ...]:
    """By average. Entries that have none follow, by the mean of the scores that they do have."""
    known = [score.accuracy for score in entry.scores.values() if score.accuracy is not None]
    mean = math.fsum(known) / len(known) if known else -1.0
    best = mean if entry.average is None else entry.average
    return entry.average is None, -best, entry.model, entry.harness, entry.run
