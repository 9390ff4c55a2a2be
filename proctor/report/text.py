"""Summaries as text: a short table for the terminal, and Markdown."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from proctor.core.summary import Overall, Summary
from proctor.report.summary_tables import leads, metrics, scores, spending
from proctor.results.figures import (
    COUNTS,
    accuracy,
    estimate,
    flattened,
    mean,
    money,
    not_proven,
    number,
    overall_figures,
    percent,
    points,
    printable,
    sample_note,
    span,
    title,
    unscored,
    up_to,
)
from proctor.results.summary import RunGate, overall

WIDTH = 100
_BRIEF = 8
"""How many of a benchmark's own figures the terminal shows for a cell."""


def terminal(summaries: Sequence[Summary]) -> list[str]:
    if not summaries:
        return []
    heads = ["accuracy", "95% interval", *COUNTS]
    rows = [
        [
            up_to(s["accuracy"], s["accuracy_upper"]),
            span(s["accuracy_interval"]),
            *(f"{s[name]:,}" for name in COUNTS),
        ]
        for s in summaries
    ]
    sizes = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]

    def right(row: list[str]) -> str:
        return "".join(f"  {text:>{size}}" for text, size in zip(row, sizes, strict=True))

    names = [printable(_name(summary, summaries), WIDTH) for summary in summaries]
    room = min(max(map(len, ["cell", *names])), WIDTH - len(right(heads)))
    lines = ["cell".ljust(room) + right(heads)]
    for name, row, summary in zip(names, rows, summaries, strict=True):
        lines += (
            [name, " " * room + right(row)] if len(name) > room else [name.ljust(room) + right(row)]
        )
        lines += _wrapped("  ", [*remarks(summary), *_brief(summary)])
    for entry in overall(summaries):
        figures = [" ".join(pair) for pair in overall_figures(entry["figures"])]
        lines += _wrapped(f"{_name(entry, summaries)}, all settings: ", figures)
    return lines + textwrap.wrap(printable(sample_note(summaries)), WIDTH)


def remarks(summary: Summary) -> list[str]:
    """What a reader must know beside the accuracy."""
    counts = {
        "pending": summary["pending"],
        "truncated": summary["truncated"],
        "with no answer": summary["no_answer"],
        "undecided": summary["undecided"],
        "with several answers": summary["several_answers"],
    }
    found = [unscored(summary)] if summary["scored"] < summary["planned"] else []
    found += [f"NOT PROVEN: {why}" for why in not_proven(summary)]
    found += [f"{n:,} {words}" for words, n in counts.items() if n]
    found += [f"{n:,} ended by a budget ({name})" for name, n in summary["ended_by_budget"].items()]
    found += [f"{n:,} {name}" for name, n in summary["statuses"].items() if name != "valid_scored"]
    if summary["partial"]:
        found.append(f"{summary['partial']:,} with partial credit, so accuracy is the mean score")
        found.append(f"{summary['correct']:,} correct")
    if tries := summary["second_tries"]:
        found.append(f"{tries:,} second {'try' if tries == 1 else 'tries'}")
        first = estimate(summary["first_try_accuracy"], summary["first_try_interval"])
        found.append(f"first-try accuracy {first}")
    if (k := summary["num_samples"]) > 1 and summary["scored"]:
        passes = summary["pass_at_k"][str(k)], summary["pass_at_k_upper"][str(k)]
        votes = summary["majority_vote"], summary["majority_vote_upper"]
        found.append(f"pass@{k} {up_to(*passes)}")
        always = summary["pass_all_k"][str(k)], summary["pass_all_k_upper"][str(k)]
        found.append(f"pass^{k} {up_to(*always)}")
        found.append(f"avg@{k} {up_to(summary['avg_at_k'], summary['accuracy_upper'])}")
        found.append(f"majority vote {up_to(*votes)}")
    found += [f"{name} {mean(metric)}" for name, metric in summary["row_metrics"].items()]
    if agent := summary["agent"]:
        totals = agent["totals"]
        found.append(f"{totals['requests'] / agent['attempts']:.1f} requests an attempt")
        kinds = ("tool", "failed", "invalid", "repeated")
        found += [f"{n:,} {kind} calls" for kind in kinds if (n := totals[f"{kind}_calls"])]
    for kind, verb in (("allowed", "reached"), ("refused", "was refused")):
        places = [name.split() for name, seen in summary["hosts"].items() if seen[kind]]
        found += [f"the {phase} {verb} {place}" for phase, place in places[:8]]
        found += [f"and {len(places) - 8:,} more hosts"] * (len(places) > 8)
    if reused := summary["reused"]:
        found.append(f"{reused:,} {'reply' if reused == 1 else 'replies'} reused")
    if summary["mixed_settings"]:
        found.append(f"rows differ in {', '.join(summary['mixed_settings'])}")
    if (paid := summary["cost"]["with_judge"]) is not None:
        judge = summary["cost"]["judge"]
        least = "at least " * bool(summary["cost"]["unknown"])
        found.append(f"cost {least}{money(paid)}" + (f" (judge {money(judge)})" if judge else ""))
        found += [f"unknown cost of {what}" for what in summary["cost"]["unknown"]]
    if revision := summary["dataset_revision"]:
        found.append(f"data revision {revision[:12]}")
    return found


def _name(summary: Summary | Overall, among: Sequence[Summary]) -> str:
    run = f"{summary['run_id']}: " if len({other["run_id"] for other in among}) > 1 else ""
    models = {other["model_name"] for other in among if other["run_id"] == summary["run_id"]}
    model = f" / {summary['model_name']}" if len(models) > 1 else ""
    return f"{run}{title(summary)} / {summary['harness']}{model}"


def _brief(summary: Summary) -> list[str]:
    """The benchmark's leading figures: overall ones first, and the first few of each group."""
    if summary["scored"] < summary["planned"]:
        return []  # They would be of the scored rows alone.
    known = {name: value for name, value in flattened(summary["metrics"]) if value is not None}
    if (theirs := known.get("authors_accuracy")) is not None and isinstance(theirs, float):
        parts = summary["metrics"]["authors_less_ours"].items()
        why = [
            f"{points(gap, '+')} {name.replace('_', ' ')}"
            for name, gap in parts
            if abs(gap) >= 5e-4
        ]
        return [f"by the authors' rule {percent(theirs)}" + f" ({', '.join(why)})" * bool(why)]
    taken, ranks = Counter[str](), {}
    for name, value in known.items():
        group = name.rpartition(".")[0]
        ranks[name] = (
            not isinstance(value, int | float),
            not leads(group),
            taken[group],
        )
        taken[group] += 1
    chosen = sorted(known, key=ranks.__getitem__)
    if len(chosen) > _BRIEF:
        chosen = [name for name in chosen[:_BRIEF] if ranks[name][:2] == ranks[chosen[0]][:2]]
    more = [f"and {len(known) - len(chosen)} more in the report"] if len(known) > _BRIEF else []
    return [f"{name} {number(value)}" for name, value in known.items() if name in chosen] + more


def _wrapped(start: str, phrases: Sequence[str]) -> list[str]:
    """Lines that break only between phrases."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1]) + len(phrase) + 2 <= WIDTH:
            lines[-1] += f"; {phrase}"
        else:
            lines.append(f"{'  ' if lines else start}{phrase}")
    return [printable(line, WIDTH) for line in lines]


def markdown(
    summaries: Sequence[Summary],
    gates: Sequence[RunGate] = (),
    digests: Mapping[str, str] | None = None,
) -> str:
    """The summaries and gates, with each run's digest by its id."""
    runs = ", ".join(dict.fromkeys(summary["run_id"] for summary in summaries))
    parts = [f"## Proctor: {escaped(runs)}"]
    parts += markdown_table(
        ["Cell", "Model", "Accuracy [95% interval]", "Planned", "Scored", "Errored", "Notes"],
        (
            [
                _name(s, summaries),
                s["model_name"],
                accuracy(s),
                *(f"{s[name]:,}" for name in COUNTS),
                "; ".join(remarks(s)),
            ]
            for s in summaries
        ),
    )
    if note := sample_note(summaries):
        parts.append(f"> {escaped(note)}")
    parts += [f"Digest of {escaped(run)}: `{digest}`" for run, digest in (digests or {}).items()]
    parts += markdown_table(
        ["Gate", "Cell", "Result", "Why"],
        ([g.name, g.cell, g.result, g.message] for g in gates),
    )
    parts += markdown_table(
        ["Over all settings", "Figure", "Value"],
        (
            [_name(entry, summaries), name, value]
            for entry in overall(summaries)
            for name, value in overall_figures(entry["figures"])
        ),
    )
    for summary in summaries:
        parts += [f"<details><summary>{_html(_name(summary, summaries))}</summary>"]
        parts += [*_details(summary), "</details>"]
    return "\n\n".join(parts) + "\n"


def _details(summary: Summary) -> list[str]:
    figures = scores(summary) + metrics(summary) + spending(summary)
    parts = markdown_table(["Figure", "Value"], figures)
    for name, groups in summary["breakdowns"].items():
        parts += markdown_table(
            [name.capitalize(), "Accuracy [95% interval]", "Scored", "Errored"],
            ([value, accuracy(g), g["scored"], g["errored"]] for value, g in groups.items()),
        )
    return parts


def markdown_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """One Markdown table, or none if there are no rows."""
    body = [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    return (
        ["\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *body])] if body else []
    )


def _html(text: object) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escaped(text: object) -> str:
    # Brackets are harmless unless they open a link, and so is an underscore inside a word.
    return re.sub(r"[\\`*|~$]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _html(text))
