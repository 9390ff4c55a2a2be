"""`proctor compare`: is B better or worse than A, or is it noise?"""

import argparse
import sys
import textwrap
from collections.abc import Iterator, Sequence

from proctor.core.errors import ProctorError
from proctor.core.files import to_json
from proctor.report.text import WIDTH
from proctor.results import stats
from proctor.results.compare import (
    Comparison,
    FlippedTask,
    Results,
    Shift,
    between,
    compare,
    label,
    within,
)
from proctor.results.figures import (
    cause_rows,
    change,
    conclusion,
    estimate,
    number,
    p_value,
    points,
    printable,
    setting,
    span,
    up_to,
)
from proctor.store import open_cells

_FLIPS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a run or a cell: the baseline")
    parser.add_argument(
        "b",
        metavar="B",
        nargs="?",
        help="another run or cell; without it, A's own harnesses and models are compared",
    )
    parser.add_argument("--all", action="store_true", help="list every row that flipped")
    parser.add_argument("--json", action="store_true", help="print a JSON list instead of text")


def main(arguments: argparse.Namespace) -> int:
    cells = open_cells(arguments.a)
    if arguments.b is None:
        pairs = within(cells)
        if not pairs:
            raise ProctorError(
                f"{arguments.a} has no benchmark that ran with two harnesses or models. "
                "Give a second run or cell to compare it with."
            )
    else:
        others = open_cells(arguments.b)
        pairs = between(cells, others)
        cells += others
    found = [compare(Results.read(a), Results.read(b)) for a, b in pairs]
    paired = {cell.path for pair in pairs for cell in pair}
    if alone := [label(cell) for cell in cells if cell.path not in paired]:
        print(printable(f"Not compared, for want of a match: {', '.join(alone)}"), file=sys.stderr)
    if arguments.json:
        print(to_json(found).decode(), end="")
    else:
        blocks = ["\n".join(_lines(each, None if arguments.all else _FLIPS)) for each in found]
        print("\n\n\n".join([*blocks, *_caution(found)]))
    return 0 if any(each.paired for each in found) else 1


def _lines(found: Comparison, limit: int | None) -> Iterator[str]:
    size = max(len(found.a), len(found.b))
    for side, name, low, high, interval in (
        ("A", found.a, found.accuracy_a, found.upper_a, found.interval_a),
        ("B", found.b, found.accuracy_b, found.upper_b, found.interval_b),
    ):
        figure = estimate(low, interval) if low == high else up_to(low, high)
        yield printable(f"{side}  {name:<{size}}  {figure}")
    yield ""
    if found.paired:
        yield f"B - A: {change(found)}, over {found.paired:,} paired rows"
    for sentence in [conclusion(found, found.a, found.b), *found.notes]:
        yield from textwrap.wrap(printable(sentence), WIDTH, break_on_hyphens=False)
    yield from _explanation(found, limit)
    for heading, shifts in (("Metrics", found.metrics), ("An attempt's mean", found.usage)):
        if shifts:
            yield f"\n{heading} (A -> B):"
            yield from (_shift(name, shift, found) for name, shift in shifts.items())
    yield ""
    yield (
        "Settings that differ (A -> B):"
        if found.settings
        else "Proctor was given the same settings."
    )
    for name, values in found.settings.items():
        yield printable(f"  {name}: {setting(*values)}")
    for heading, flips in (("Lost in B", found.lost), ("Gained in B", found.gained)):
        if flips:
            yield f"\n{heading}: {len(flips):,}"
            yield from map(_flip, flips[:limit])
            if limit and len(flips) > limit:
                yield f"  and {len(flips) - limit:,} more; --all lists them"


def _explanation(found: Comparison, limit: int | None) -> Iterator[str]:
    def indented(text: str, by: int) -> list[str]:
        margin = " " * by
        return textwrap.wrap(
            printable(text), WIDTH, initial_indent=margin, subsequent_indent=margin
        )

    if found.causes:
        yield "\nThe gap by cause, in points:"
    for cause in found.causes:
        yield f"  {cause.points:>+6.1f}  {cause_rows(cause)}"
        rows = (cause.lost if cause.points < 0 else cause.gained)[: limit and 3]
        yield from indented(f"{cause.advice} See {', '.join(rows)}.", 10) if cause.advice else ()
    ranked = sorted(found.categories.items(), key=lambda pair: -abs(pair[1].b - pair[1].a))
    if ranked:
        yield "\nBy category, in points:"
    for name, shift in ranked[:limit]:
        sure = ", significant" * (shift.p_value is not None and shift.p_value <= stats.ALPHA)
        about = f"{printable(name)} {span(shift.interval, '+')}, {shift.paired:,} rows{sure}"
        yield f"  {points(shift.b - shift.a, '+'):>6}  {about}"
    for part in found.requests:
        rows_read = f"{part.rows} of {part.of_rows} rows read"
        task_id = printable(part.task_id)
        yield f"\nThe requests differ in their {part.part} ({rows_read}), as in {task_id}:"
        yield from (f"  {printable(line)}" for line in part.diff)
    if said := [finding.message for finding in found.server] + found.server_notes:
        yield "\nThe server:"
        yield from indented(" ".join(said), 2)


def _shift(name: str, shift: Shift, found: Comparison) -> str:
    text = f"  {name}: {number(shift.a)} -> {number(shift.b)}"
    if shift.a != shift.b and name in found.metrics:
        interval = f" {number(list(shift.interval))}" if shift.interval else ""
        text += f", by {number(shift.b - shift.a)}{interval}, {p_value(shift.p_value)}"
    elif shift.a != shift.b and shift.a:
        text += f" ({shift.b / shift.a - 1:+.0%})"
    return printable(
        text + (f", over {shift.paired:,} rows" if shift.paired < found.paired else "")
    )


def _flip(flip: FlippedTask) -> str:
    if any(
        c / (n or 1) != s for c, n, s in zip(flip.correct, flip.scored, flip.score, strict=True)
    ):
        before, after = map(number, flip.score)
    elif flip.scored == (1, 1):
        before, after = (printable(answer or "no answer", 22) for answer in flip.predicted)
    else:
        before, after = (f"{c}/{n}" for c, n in zip(flip.correct, flip.scored, strict=True))
    expected = f"  (expected {printable(flip.ground_truth, 22)})" if flip.ground_truth else ""
    return f"  {printable(flip.task_id)}  {before} -> {after}{expected}"


def _caution(found: Sequence[Comparison]) -> list[str]:
    """Among many comparisons, some look significant by chance."""
    tested = [(each.b, each.p_value) for each in found if each.p_value is not None]
    adjusted = stats.holm([p for _, p in tested])
    weak = [b for (b, p), q in zip(tested, adjusted, strict=True) if p <= stats.ALPHA < q]
    if not weak:
        return []
    words = f"Allowing for all {len(tested)} comparisons (Holm), these may be chance: "
    return [textwrap.fill(printable(words + ", ".join(weak)), WIDTH, break_on_hyphens=False)]
