"""A summary as lists of (name, text), for the tables of the page and of Markdown."""

from collections.abc import Sequence
from typing import Final

from proctor.core.record import Manifest
from proctor.core.summary import Summary
from proctor.results.compare import settings_of
from proctor.results.figures import (
    accuracy,
    estimate,
    flattened,
    mean,
    money,
    number,
    printable,
    subset,
    up_to,
)

Pairs = list[tuple[str, str]]
_COUNTS: Final = ("planned", "scored", "correct", "errored", "truncated", "no_answer", "undecided")


def scores(summary: Summary) -> Pairs:
    found = [("Accuracy", accuracy(summary)), ("Rows", subset(summary) or "all")]
    if summary["second_tries"]:
        first = estimate(summary["first_try_accuracy"], summary["first_try_interval"])
        found += [("First-try accuracy", first), ("Second tries", number(summary["second_tries"]))]
    found += [(f"Metric: {name}", mean(each)) for name, each in summary["row_metrics"].items()]
    if (samples := summary["num_samples"]) > 1:
        uppers = summary["pass_at_k_upper"]
        found += [(f"pass@{k}", up_to(low, uppers[k])) for k, low in summary["pass_at_k"].items()]
        always = summary["pass_all_k"][str(samples)], summary["pass_all_k_upper"][str(samples)]
        found.append((f"pass^{samples}", up_to(*always)))
        found.append((f"avg@{samples}", up_to(summary["avg_at_k"], summary["accuracy_upper"])))
        votes = summary["majority_vote"], summary["majority_vote_upper"]
        found.append(("Majority vote", up_to(*votes)))
    found += [(key.replace("_", " ").capitalize(), number(summary[key])) for key in _COUNTS]
    rarer = {"With partial credit": summary["partial"], "Pending": summary["pending"]}
    rarer["With several answers"] = summary["several_answers"]
    rarer |= {f"Ended by a budget: {name}": n for name, n in summary["ended_by_budget"].items()}
    found += [(name, number(count)) for name, count in rarer.items() if count]
    return found + [
        (f"Reason: {name}", number(n)) for name, n in summary["failure_reasons"].items()
    ]


def metrics(summary: Summary) -> Pairs:
    """The benchmark's own figures. While attempts lack a score, each has a range or says so."""
    figures = dict(flattened(summary["metrics"]))
    if summary["scored"] == summary["planned"]:
        return [(name, number(value)) for name, value in figures.items()]
    uppers = {name: f"{name}_upper" for name in figures if f"{name}_upper" in figures}
    return [
        (name, f"{number(value)}, up to {number(figures[uppers[name]])}")
        if name in uppers
        else (name, f"{number(value)} (of {summary['scored']:,} scored)")
        for name, value in figures.items()
        if name not in uppers.values()
    ]


def agent(summary: Summary) -> Pairs:
    if not (figures := summary["agent"]):
        return []
    found = {name.replace("_", " ").capitalize(): n for name, n in figures["totals"].items()}
    found |= {f"Calls to {tool}": n for tool, n in figures["calls_by_tool"].items()}
    found |= {f"Ended: {how}": n for how, n in figures["endings"].items()}
    return [(name, number(count)) for name, count in found.items()]


def hosts(summary: Summary) -> Pairs:
    return [
        (name, f"{seen['allowed']:,} allowed, {seen['refused']:,} refused, {seen['bytes']:,} bytes")
        for name, seen in summary["hosts"].items()
    ]


def leads(group: str) -> bool:
    """Whether a group of a benchmark's figures, such as `strict.overall`, is shown first."""
    return group.rpartition(".")[2] in ("", "overall")


def metric_groups(summaries: Sequence[Summary]) -> dict[str, list[Pairs]]:
    """Each cell's metrics, split by the group that holds them."""
    groups: dict[str, list[Pairs]] = {}
    for position, summary in enumerate(summaries):
        for dotted, text in metrics(summary):
            group, _, name = dotted.rpartition(".")
            groups.setdefault(group, [[] for _ in summaries])[position].append((name, text))
    return groups


def spending(summary: Summary) -> Pairs:
    tokens, cost, latency = summary["tokens"], summary["cost"], summary["latency_sec"] or {}
    covered, alike = cost["attempts_counted"], number(cost["answers"]) == number(cost["total"])
    helpers = [spent for spent in summary["spending"] if spent["role"] in ("app", "helper")]

    def paid(amount: float | None) -> str | None:
        return None if amount is None else "at least " * bool(cost["unknown"]) + money(amount)

    figures = [
        ("Input tokens", tokens["prompt_tokens"]),
        ("Of those, cached", tokens["cached_tokens"] or None),
        ("Output tokens", tokens["completion_tokens"]),
        ("Reasoning tokens", tokens["reasoning_tokens"]),
        ("Output tokens an attempt", tokens["mean_completion_tokens"]),
        ("Judge's tokens", summary["judge_tokens"]["total_tokens"]),
        ("Replies reused", summary["reused"] or None),
        ("Cost", paid(cost["total"])),
        *((f"Of that, {s['role']} {s['model']}", paid(s["cost"])) for s in helpers),
        ("Of that, the preflight and probes", paid(cost["overhead"])),
        ("Not in the cost", "; ".join(cost["unknown"]) if paid(cost["total"]) else None),
        ("Cost of the attempts that count", None if alike else paid(cost["answers"])),
        ("Attempts that the cost covers", covered if 0 < covered < summary["scored"] else None),
        ("Judge's cost", paid(cost["judge"])),
        *((f"Seconds an attempt, {mark}", latency.get(mark)) for mark in ("p50", "p90", "p99")),
        ("Mean entropy, nats", summary["mean_entropy"]),
    ]
    return [(name, number(value)) for name, value in figures if value not in (None, "")]


def settings(manifest: Manifest) -> Pairs:
    dataset = {"dataset": manifest.dataset.source, "dataset_revision": manifest.dataset.revision}
    return [
        (name, printable(value, 300))
        for name, value in (settings_of(manifest) | dataset).items()
        if value not in (None, "", [], {})
    ]
