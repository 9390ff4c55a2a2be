"""How a figure is written, wherever it is shown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, cast

from proctor.core.record import Json
from proctor.core.summary import Mean, Overall, Scores, Summary

if TYPE_CHECKING:
    from proctor.results.causes import Cause
    from proctor.results.compare import Comparison

COUNTS: Final = ("planned", "scored", "errored")
SAMPLE_NOTE = "Sample data checks the set-up. It is not the benchmark: do not quote its scores."


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{100 * share:.{digits}f}%"


def points(share: float | None, sign: str = "") -> str:
    return "-" if share is None else f"{100 * share:{sign}.1f}"


def span(interval: Sequence[float] | None, sign: str = "") -> str:
    return f"[{points(interval[0], sign)}, {points(interval[1], sign)}]" if interval else "-"


def estimate(share: float | None, interval: Sequence[float] | None) -> str:
    return "-" if share is None else f"{percent(share)} {span(interval)}"


def up_to(low: float | None, high: float | None) -> str:
    """A share, and how far attempts without a score could raise it."""
    return percent(low) + ("" if high == low else f", up to {percent(high)}")


def accuracy(scores: Scores) -> str:
    """With its interval or, while some attempts have no score, with its range."""
    if scores["scored"] == scores["planned"]:
        return estimate(scores["accuracy"], scores["accuracy_interval"])
    return f"{up_to(scores['accuracy'], scores['accuracy_upper'])} ({unscored(scores)})"


def unscored(scores: Scores) -> str:
    count = scores["planned"] - scores["scored"]
    return f"{count:,} of {scores['planned']:,} {'has' if count == 1 else 'have'} no score"


def mean(metric: Mean) -> str:
    """A named metric: one from 0 to 1 to two places, and any other in its own unit."""
    values = metric["range"] or [metric["mean"], *(metric["interval"] or ())]
    is_share = all(0 <= value <= 1 for value in values)
    first, *rest = (f"{value:.2f}" if is_share else number(value) for value in values)
    if metric["range"]:
        return f"{first}, up to {rest[0]}"
    return first + (f" [{', '.join(rest)}]" if rest else "")


def money(amount: float | None) -> str:
    """In the unit of the prices, which is the dollar for a provider's own figure."""
    if amount is None:
        return "-"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.{_places(amount)}f}"


def _places(amount: float) -> int:
    return 1 - math.floor(math.log10(amount))


def counts(summary: Summary) -> str:
    text = ", ".join(f"{summary[name]:,} {name}" for name in COUNTS)
    return f"{text}, {summary['pending']:,} pending" if summary["pending"] else text


def p_value(p: float | None) -> str:
    return "p = -" if p is None else "p < 0.0001" if p < 0.0001 else f"p = {p:.4f}".rstrip("0.")


def change(found: Comparison) -> str:
    if found.range and found.range[0] != found.range[1]:
        return f"from {points(found.range[0], '+')} to {points(found.range[1], '+')} points"
    difference = points(found.difference, "+")
    return f"{difference} points {span(found.interval, '+')}, {p_value(found.p_value)}"


def number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return f"[{', '.join(map(number, value))}]"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def rows_name(summary: Summary | Overall) -> str:
    """The benchmark with its setting or part, marked if the rows are only a sample."""
    setting = summary.get("setting") or summary["part"]
    words = [summary["benchmark_name"], setting, summary["is_sample"] and "(sample)"]
    return " ".join(str(word) for word in words if word)


def subset(summary: Summary) -> str:
    """How many of the benchmark's rows a cell has. Empty if it has all."""
    if not summary["is_subset"]:
        return ""
    known = summary["dataset_rows"]
    return f"{summary['tasks']:,} of {f'{known:,}' if known else 'its'} rows"


def title(summary: Summary | Overall) -> str:
    """What a figure is of."""
    some = subset(cast(Summary, summary)) if "is_subset" in summary else ""
    return rows_name(summary) + (f" ({some})" if some else "")


def not_proven(summary: Summary) -> list[str]:
    return [f"{why} ({count:,})" for why, count in summary["not_proven"].items()]


def sample_note(summaries: Sequence[Summary]) -> str:
    """What to say of sample data, naming it where other rows are real. Empty if there is none."""
    samples = list(dict.fromkeys(title(each) for each in summaries if each["is_sample"]))
    if all(each["is_sample"] for each in summaries):
        return SAMPLE_NOTE
    return f"{', '.join(samples)}: {SAMPLE_NOTE}" if samples else ""


def flattened(figures: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Nested figures by dotted name, without lists of anything but numbers."""
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, list) or all(isinstance(item, int | float) for item in value):
            yield prefix + str(name), value


def printable(text: object, limit: int = 0) -> str:
    """One line with no control characters, which a terminal or a CI log might obey."""
    line = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in str(text))
    return line if not limit or len(line) <= limit else line[: limit - 3] + "..."


def conclusion(found: Comparison, a: str, b: str) -> str:
    """The finding in a sentence, with `a` and `b` as the names of the sides."""
    missed = f"a true difference under {points(found.detectable)} points would often be missed"
    if found.detectable == 1:
        missed = "a true difference of any size would often be missed"
    return {
        "better": f"{b} is significantly better than {a}.",
        "worse": f"{b} is significantly worse than {a}.",
        "no_difference": f"No significant difference, though {missed}.",
        "too_small": f"Not significant, but the sample is too small to tell: {missed}.",
        "open": "The attempts without a score could decide it. Resume the run to score them.",
        "no_shared_rows": "No row is planned in both, so there is nothing to compare.",
    }[found.verdict]


def setting(before: object, after: object) -> str:
    """A changed setting. Two long texts are shown from near where they part."""
    texts = [
        "unset" if v is None else v if isinstance(v, str) else repr(v) for v in (before, after)
    ]
    parting = (at for at, (x, y) in enumerate(zip(*texts, strict=False)) if x != y)
    alike = next(parting, min(map(len, texts)))
    if alike > 30:
        texts = ["..." + text[alike - 12 :] for text in texts]
    return " -> ".join(printable(text or '""', 40) for text in texts)


def overall_figures(figures: Json) -> list[tuple[str, str]]:
    """A benchmark's figures over its settings. Beside an `interval`, they are accuracies."""
    if "interval" not in figures:
        return [(name, number(value)) for name, value in flattened(figures)]
    shown = {name: percent(v) for name, v in figures.items() if isinstance(v, int | float)}
    if shown.pop("upper", None):
        shown["overall"] = up_to(figures["overall"], figures["upper"])
    else:
        shown["overall"] = estimate(figures["overall"], figures["interval"])
    return [*shown.items(), *((name, v) for name, v in figures.items() if isinstance(v, str))]


def cause_rows(cause: Cause) -> str:
    return f"{cause.label}: {len(cause.lost):,} lost, {len(cause.gained):,} gained"


def why(found: Comparison) -> str:
    """The explanation of a gap in a few sentences, with no text of any row."""
    said = [f"{c.points:+.1f} points: {c.label}. {c.advice}" for c in found.causes if c.advice]
    if found.requests:
        said.append(
            f"The requests differ in their {', '.join(one.part for one in found.requests)}."
        )
    return " ".join([*said, *(finding.message for finding in found.server)])
