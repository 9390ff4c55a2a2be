"""A leaderboard as Markdown, LaTeX, CSV or JSON. In each, a name stays text."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from proctor.core.files import to_json
from proctor.report.exports import inert
from proctor.report.text import escaped
from proctor.results.figures import (
    SAMPLE_NOTE,
    mean,
    money,
    number,
    percent,
    points,
    printable,
    span,
)
from proctor.results.leaderboard import Entry, Leaderboard, Mark, Score

SIGNS: dict[Mark, str] = {
    "errors": "†",
    "second_tries": "‡",
    "sample_data": "§",
    "unlike_settings": "¶",
    "not_proven": "?",
}
"""A subset has no sign, since it is written out."""

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "-[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


class Field(NamedTuple):
    """One cell of the table."""

    text: str
    interval: str = ""
    signs: str = ""
    leads: bool = False
    score: Score | None = None


class Grid(NamedTuple):
    """What every format that people read shows. The first `names` columns hold no figure."""

    heads: list[str]
    rows: list[list[Field]]
    names: int
    notes: list[str]


def table(board: Leaderboard) -> Grid:
    entries = board.entries
    names = ["model", "harness", *["run"] * any(entry.run for entry in entries)]
    columns = {"Rank": [Field(_rank(entry)) for entry in entries]}
    columns |= {name.title(): [Field(getattr(e, name)) for e in entries] for name in names}
    figures = []
    for name in board.benchmarks:
        scores = [entry.scores.get(name) for entry in entries]
        figures += [
            _column(name, scores),
            *_further(f"{name}: " * bool(board.benchmarks[1:]), scores),
        ]
    if len(board.benchmarks) > 1:
        figures.append(("Average", [_average(entry, board) for entry in entries]))
    for name in ("cost", "input_tokens", "output_tokens"):
        if any(getattr(entry, name) is not None for entry in entries):
            fields = [_amount(entry, name) for entry in entries]
            figures.append((name.replace("_", " ").capitalize(), fields))
    heads, fields_by_column = zip(*columns.items(), *figures, strict=True)
    rows = [list(row) for row in zip(*fields_by_column, strict=True)]
    return Grid(list(heads), rows, len(columns), list(_notes(board)))


def name_of(entry: Entry, board: Leaderboard) -> str:
    """The shortest name that tells the entry from the others."""
    harnesses = {other.harness for other in board.entries}
    models = {other.model for other in board.entries}
    parts = (
        entry.model * (len(models) > 1 or len(harnesses) == 1),
        entry.harness * (len(harnesses) > 1),
    )
    return " / ".join(filter(None, (*parts, entry.run)))


def _rank(entry: Entry) -> str:
    return (
        number(entry.rank) if entry.rank == entry.best_rank else f"{entry.best_rank}-{entry.rank}"
    )


def _figure(low: float | None, high: float | None) -> str:
    return points(low) + ("" if high == low else f", up to {points(high)}")


def _column(name: str, scores: list[Score | None]) -> tuple[str, list[Field]]:
    """A benchmark's head and fields. A subset is named in the head if all have the same."""
    parted = any(score and (score.rank or 1) > 1 for score in scores)
    subsets = {score.subset for score in scores if score}
    common = min(subsets) if len(subsets) == 1 else ""

    def field(score: Score) -> Field:
        some = f" ({score.subset})" if score.subset != common and score.subset else ""
        return Field(
            _figure(score.accuracy, score.upper) + some,
            span(score.interval) if score.interval and score.accuracy == score.upper else "",
            "".join(SIGNS.get(mark, "") for mark in score.marks),
            parted and score.rank == 1,
            score,
        )

    return name + f" ({common})" * bool(common), [field(s) if s else Field("-") for s in scores]


def _further(start: str, scores: list[Score | None]) -> Iterator[tuple[str, list[Field]]]:
    """A column for each of a benchmark's groups, and for each of its named metrics."""
    groups = [score.groups if score else {} for score in scores]
    for name in sorted({name for each in groups for name in each}):
        found = (each.get(name) for each in groups)
        texts = (_figure(g["accuracy"], g["accuracy_upper"]) if g else "-" for g in found)
        yield start + name, list(map(Field, texts))
    metrics = [score.metrics if score else {} for score in scores]
    for name in sorted({name for each in metrics for name in each}):
        yield start + name, [Field(mean(each[name]) if name in each else "-") for each in metrics]


def _average(entry: Entry, board: Leaderboard) -> Field:
    if entry.average is None:
        return Field("-")
    marks = {mark for name in board.averaged for mark in entry.scores[name].marks}
    signs = "".join(sign for mark, sign in SIGNS.items() if mark in marks)
    parted = any((other.rank or 1) > 1 for other in board.entries)
    is_open = "errors" in marks
    text = _figure(entry.average, entry.upper if is_open else entry.average)
    return Field(text, "" if is_open else span(entry.interval), signs, parted and entry.rank == 1)


def _amount(entry: Entry, name: str) -> Field:
    value = getattr(entry, name)
    text = money(value) if name == "cost" else _short(value)
    return Field(f"at least {text}" if entry.cost_is_partial and value is not None else text)


def _short(value: float | None) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if isinstance(value, int) and value >= size:
            return f"{value / size:.1f}{suffix}"
    return number(value)


def _outcome(board: Leaderboard) -> str:
    """Who leads, in a sentence."""
    first = [name_of(entry, board) for entry in board.entries if entry.best_rank == 1]
    if any(entry.best_rank == 1 != entry.rank for entry in board.entries):
        return f"Attempts without a score leave it open which of {', '.join(first)} leads."
    if len(first) == 1:
        return f"{first[0]} leads: every other entry is significantly worse than some entry."
    return f"{', '.join(first[:-1])} and {first[-1]} tie: none is significantly beaten."


def _notes(board: Leaderboard) -> Iterator[str]:
    if sum(entry.rank is not None for entry in board.entries) > 1:
        yield _outcome(board)
    yield (
        "Accuracy in percent, with its 95% interval. A rank is one more than the number of entries "
        "that are significantly better, by paired tests with Holm's correction. Where a column "
        "tells entries apart, those that none beats are in bold."
    )
    if any(entry.rank is None for entry in board.entries):
        yield "An entry without a score on every benchmark has no rank or average."
    said: dict[Mark, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in board.entries:
        for benchmark, score in entry.scores.items():
            for mark, words in _remarks(score):
                said[mark][f"{name_of(entry, board)}: {words}"].append(benchmark)
    leads: dict[Mark, str] = {
        "errors": "Attempts without a score count as wrong, and as right in the upper figure.",
        "second_tries": "Rows were asked again after the model had answered.",
        "unlike_settings": "Unlike the other entries, or not the same in all rows.",
        "not_proven": "Not proven.",
    }
    for mark, lead in leads.items():
        cases = [
            words if len(where) == len(board.benchmarks) else f"{words} on {', '.join(where)}"
            for words, where in said[mark].items()
        ]
        if cases:
            yield f"{SIGNS[mark]} {lead} {'; '.join(cases)}."
    named = [(name_of(e, board), *pair) for e in board.entries for pair in e.scores.items()]
    if ended := [
        f"{who}: {s.ended_by_budget:,} on {on}" for who, on, s in named if s.ended_by_budget
    ]:
        yield f"Attempts that a budget ended. {'; '.join(ended)}."
    if revisions := {f"{on} {s.revision[:12]}": 0 for _, on, s in named if s.revision}:
        yield f"Revisions of the data: {', '.join(revisions)}."
    if any("sample_data" in s.marks for entry in board.entries for s in entry.scores.values()):
        apart = " It is not in the average." if board.averaged != board.benchmarks else ""
        yield f"{SIGNS['sample_data']} {SAMPLE_NOTE}{apart}"


def _remarks(score: Score) -> Iterator[tuple[Mark, str]]:
    if "errors" in score.marks:
        yield "errors", f"{score.planned - score.scored:,} of {score.planned:,}"
    if score.second_tries:
        first = percent(score.first_try_accuracy)
        yield "second_tries", f"{score.second_tries:,} of {score.planned:,} (first try {first})"
    if score.not_proven:
        yield "not_proven", ", ".join(score.not_proven)
    if score.unlike:
        shown = {
            n: "unset" if v in (None, "") else printable(v, 40) for n, v in score.unlike.items()
        }
        yield "unlike_settings", ", ".join(f"{name} {value}" for name, value in shown.items())


def markdown(board: Leaderboard) -> str:
    heads, rows, names, notes = table(board)

    def shown(field: Field) -> str:
        text = f"**{escaped(field.text)}**" if field.leads else escaped(field.text)
        return " ".join(filter(None, (text, field.interval, field.signs)))

    lines = [[escaped(head) for head in heads], *([shown(field) for field in row] for row in rows)]
    sizes = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (size - 1) + "-:"[at >= names] for at, size in enumerate(sizes)])
    padded = [
        " | ".join(
            text.ljust(size) if at < names else text.rjust(size)
            for at, (text, size) in enumerate(zip(line, sizes, strict=True))
        )
        for line in lines
    ]
    digests = [f"Digest of {escaped(run)}: `{digest}`" for run, digest in board.digests.items()]
    grid = "\n".join(f"| {line} |" for line in padded)
    return "\n\n".join([grid, *map(escaped, notes), *digests]) + "\n"


def latex(board: Leaderboard) -> str:
    heads, rows, names, notes = table(board)

    def figure(field: Field) -> str:
        text = rf"\textbf{{{_latex(field.text)}}}" if field.leads else _latex(field.text)
        return text + (rf"\textsuperscript{{{_latex(field.signs)}}}" if field.signs else "")

    body = []
    for row in rows:
        body.append(" & ".join(map(figure, row)) + r" \\")
        intervals = [f.interval and rf"{{\scriptsize {f.interval}}}" for f in row]
        body.append(" & ".join(intervals) + r" \\")
    digests = [
        rf"Digest of {_latex(run)}: {{\scriptsize\texttt{{{digest}}}}}"
        for run, digest in board.digests.items()
    ]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\begin{{tabular}}{{{'l' * names}{'c' * (len(heads) - names)}}}",
        r"\toprule",
        " & ".join(map(_latex, heads)) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\par\smallskip\footnotesize\raggedright",
        *(rf"{note}\par" for note in (*map(_latex, notes), *digests)),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    line = unicodedata.normalize("NFC", printable(text))
    # A lone hyphen is harmless. Only two in a row would become a dash.
    return "".join(
        char if char == "-" and line[at + 1 : at + 2] != "-" else _latex_character(char)
        for at, char in enumerate(line)
    )


def _latex_character(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdfLaTeX stops at a character that it does not know. XeLaTeX and LuaLaTeX do not.
    return rf"\ifdefined\Umathchar {char}\else{{[U+{ord(char):04X}]}}\fi{{}}"


def as_csv(board: Leaderboard) -> str:
    heads = ["rank", "model", "harness", "run", "average", "average_low", "average_high"]
    heads += ["cost", "input_tokens", "output_tokens"]
    parts = ("", " low", " high", " rank", " marks", " upper", " rows", " revision")
    heads += [name + part for name in board.benchmarks for part in parts]
    heads += ["best_rank", "average_upper", "cost_is_partial"]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(inert(printable(head)) for head in [*heads, "digests"])
    for entry in board.entries:
        row: list[object] = [entry.rank, *map(printable, (entry.model, entry.harness, entry.run))]
        row += [entry.average, *(entry.interval or (None, None))]
        row += [entry.cost, entry.input_tokens, entry.output_tokens]
        for name in board.benchmarks:
            if score := entry.scores.get(name):
                bounds = score.interval or (None, None)
                row += [score.accuracy, *bounds, score.rank, " ".join(score.marks)]
                row += [score.upper, score.subset or "all", score.revision]
            else:
                row += [None] * len(parts)
        row += [entry.best_rank, entry.upper, entry.cost_is_partial]
        runs = dict.fromkeys(score.run_id for score in entry.scores.values())
        writer.writerow(map(inert, [*row, " ".join(board.digests[run] for run in runs)]))
    return text.getvalue()


FORMATS: dict[str, Callable[[Leaderboard], str]] = {
    "markdown": markdown,
    "latex": latex,
    "csv": as_csv,
    "json": lambda board: to_json(board).decode(),
}
