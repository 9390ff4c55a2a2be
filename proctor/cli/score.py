"""`proctor score`: verdicts on replies that were made elsewhere."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from proctor.api.scorer import Scorer, Submission, load_scorer
from proctor.core.errors import DataError, ScorerError
from proctor.core.files import json_line
from proctor.core.record import Json
from proctor.core.redaction import redact_text
from proctor.data.tables import Table, cell_text, read_table
from proctor.data.values import parse_options
from proctor.options import Options, add_arguments, declared
from proctor.options.run import CONCURRENCY, DEFAULT_CONCURRENCY, SCORER
from proctor.results.verdicts import ask_scorer
from proctor.witness.judge import JUDGE_OPTIONS
from proctor.witness.witness import Witness

_SHAPING = [option for option in declared() if option.affects == "scoring" and option is not SCORER]
SCORING_OPTIONS = tuple({o.key: o for o in (*_SHAPING, *JUDGE_OPTIONS, CONCURRENCY)}.values())
_COLUMNS = ("id", "response", "reference", "options", "question", "rubric", "schema")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="rows with `response` and, if known, `reference`, `options`, `question`, `rubric` "
        "and `schema`; "
        "JSONL, JSON, CSV or Parquet, or - for standard input",
    )
    parser.add_argument(
        "--scorer",
        required=True,
        metavar="NAME",
        help="an installed scorer, such as exact_match or math, or your own as module:name",
    )
    add_arguments(parser, SCORING_OPTIONS)


def main(arguments: argparse.Namespace) -> int:
    options = Options.from_arguments(arguments)
    scorer = load_scorer(arguments.scorer, options)
    with tempfile.TemporaryDirectory() as folder:
        # An empty reply is still a reply, and its line gets a verdict.
        table = read_table(_seekable(arguments.file, Path(folder)), [["response"]], keep_blank=True)
        for warning in table.warnings:
            print(f"proctor: {warning}", file=sys.stderr)
        # A bad row is reported before any verdict is printed or any judge is paid.
        submissions = list(_submissions(table))
        _warn_of_empty_replies(table, submissions)
    counts = asyncio.run(_print_verdicts(submissions, scorer, options))
    known = counts["known"]
    tally = f"{counts['correct']} of {known} correct" if known else "no `reference` given"
    if counts["partial"]:
        tally += f", {counts['partial']} with partial credit"
    if counts["error"]:
        tally = f"{counts['error']} could not be scored; see their `error`"
    undecided = f", {counts['undecided']} undecided" if counts["undecided"] else ""
    rows = "1 row" if len(table) == 1 else f"{len(table)} rows"
    print(f"{rows}: {tally}{undecided}.", file=sys.stderr)
    return int(counts["error"] > 0)


def _seekable(name: str, folder: Path) -> Path:
    """The file itself, or a copy of what a pipe delivers."""
    path = Path(name)
    if name != "-" and not path.is_fifo():
        return path
    copy = folder / "input"
    with copy.open("wb") as target, sys.stdin.buffer if name == "-" else path.open("rb") as source:
        shutil.copyfileobj(source, target)
    return copy


def _warn_of_empty_replies(table: Table, submissions: list[tuple[Json, Submission]]) -> None:
    """Name rows with no reply, since one saved under another key looks like a wrong answer."""
    empty = [index for index, (_, row) in enumerate(submissions) if not row.response.strip()]
    if empty:
        print(
            f"proctor: {table.where(empty[0])} has no text under `response`. "
            f"Such rows are scored as empty replies ({len(empty)} of {len(table)}).",
            file=sys.stderr,
        )


def _submissions(table: Table) -> Iterator[tuple[Json, Submission]]:
    keys = {name: table.find(name) for name in _COLUMNS}
    if not keys["response"]:
        found = ", ".join(table.columns.values())[:200]
        raise DataError(
            f"{table.path.name} has no `response`, only: {found}. Put each reply under that name."
        )
    for index, row in enumerate(table.scan(keys.values())):
        texts, name = {}, "options"
        try:
            choices = parse_options(row.get(keys[name]), lone=True)
            for name in ("response", "question"):
                texts[name] = cell_text(row.get(keys[name]))
            given = row.get(keys[name := "reference"])
            references = [
                *filter(None, map(cell_text, given if isinstance(given, list) else [given]))
            ]
        except ValueError as error:
            raise DataError(f"{table.where(index)}: `{name}` {error}.") from None
        label = {"id": row.get(keys["id"])} if keys["id"] else {}
        criteria: Any = row.get(keys["rubric"])
        schema = row.get(keys["schema"])
        whole = isinstance(criteria, dict) and "criteria" in criteria
        rubric = {"schema": schema, **(criteria if whole else {"criteria": criteria})}
        yield (
            label,
            Submission(
                texts["response"],
                references[0] if references else None,
                texts["question"],
                choices,
                also_accepted=references[1:],
                rubric={key: value for key, value in rubric.items() if value},
            ),
        )


async def _print_verdicts(
    submissions: list[tuple[Json, Submission]], scorer: Scorer, options: Options
) -> Counter[str]:
    witness, counts = Witness(options), Counter[str]()
    window = options[CONCURRENCY] or DEFAULT_CONCURRENCY
    running: deque[asyncio.Task[Json]] = deque()

    async def print_until(left: int) -> None:
        while len(running) > left:
            line = await running.popleft()
            counts.update(name for name in ("correct", "undecided", "error") if line.get(name))
            counts.update(known=line["correct"] is not None, partial="score" in line)
            sys.stdout.buffer.write(json_line(line))

    try:
        for label, submission in submissions:
            judged = replace(submission, judge=witness.unlogged_judge())
            running.append(asyncio.create_task(_line(label, judged, scorer)))
            await print_until(window - 1)
        await print_until(0)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await scorer.close()
        await witness.close()
    sys.stdout.buffer.flush()
    return counts


async def _line(label: Json, submission: Submission, scorer: Scorer) -> Json:
    verdict = await ask_scorer(scorer, submission)
    if isinstance(verdict, ScorerError):
        if verdict.permanent:
            raise verdict
        message = redact_text(str(verdict))
        failed = {"predicted": None, "correct": None, "method": "scorer_error", "reason": message}
        return label | failed | {"undecided": False, "error": message}
    known = submission.reference is not None or not scorer.needs_reference
    line = label | {
        "predicted": verdict.predicted,
        "correct": verdict.correct if known else None,
        "method": verdict.method,
        "reason": verdict.reason,
        "undecided": verdict.undecided,
    }
    if known and verdict.score is not None and verdict.score != verdict.correct:
        line["score"] = verdict.score
    return line | ({"metrics": verdict.metrics} if verdict.metrics else {})
