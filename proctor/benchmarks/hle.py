"""Humanity's Last Exam (Phan et al., 2025): expert questions, with a stated confidence."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from string import ascii_uppercase

from proctor import (
    Attachment,
    Benchmark,
    DataError,
    DataRow,
    Dataset,
    Json,
    Options,
    Record,
    Task,
    load_rows,
)
from proctor.benchmarks import SAMPLES
from proctor.benchmarks.options import ANSWER_TYPE
from proctor.toolkit import column_key, listed_choices

HUB_ID = "cais/hle@5a81a4c7271a2a2a312b9a690f0c2fde837e4c29?"
ROLES = {
    "id": ["id"],
    "question": ["question"],
    "answer": ["answer"],
    "answer_type": ["answer_type"],
    "image": ["image"],
    "subject": ["raw_subject", "subject"],
    "category": ["category"],
}
SETTINGS = {"multipleChoice": "", "exactMatch": "exact", "all": "all"}
SYSTEM_PROMPT = """\
Reply in three parts, each starting on a line of its own with its label:
Explanation: how you reached your answer
Answer: your final answer, or the letter of your choice if the question lists choices
Confidence: how likely it is that your answer is right, from 0% to 100%"""
BIN_SIZE = 100

_TYPES = {"multiplechoice": "multipleChoice", "exactmatch": "exactMatch"}


class Hle(Benchmark):
    name = "hle"
    id_prefix = "hle_"

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        rows = load_rows(source or HUB_ID, ROLES, options, sample=SAMPLES / self.name)
        name, wanted = rows.columns.source, options[ANSWER_TYPE]
        if not rows.columns.keys["answer_type"]:
            raise DataError(
                f"{name} has no answer_type column. Add one that says multipleChoice or "
                "exactMatch, or run the file with --data custom=PATH."
            )
        typed = {row for row in rows.all if wanted in (_answer_type(row), "all")}
        ids = {row.number: f"hle_{row.number}" for row in rows.kept if row in typed}
        if not ids:
            raise DataError(f"{name} has no {wanted} rows. Try --answer-type all.")
        rows.info.part = "multiple choice" if wanted == "multipleChoice" else ""
        scorer = "exact_match" if wanted == "multipleChoice" else "llm_judge"
        return [Dataset(ids, lambda n: _task(rows.all[n]), scorer, SETTINGS[wanted], rows.info)]

    def metrics(self, records: Iterable[Record]) -> Json:
        return calibration(records)


def _answer_type(row: DataRow) -> str:
    text = row.text("answer_type")
    if kind := _TYPES.get(column_key(text).replace("_", "")):
        return kind
    raise row.error(f"the answer_type {text!r} must be multipleChoice or exactMatch.")


def _task(row: DataRow) -> Task:
    question, answer = row.text("question", required=True), row.text("answer", required=True)
    kind = _answer_type(row)
    choices = listed_choices(question) if kind == "multipleChoice" else ()
    return Task(
        id=f"hle_{row.number}",
        prompt=question,
        reference=answer,
        attachments=tuple(Attachment(f"image_{n}", read) for n, read in enumerate(row.images(), 1)),
        options=choices if answer in list(ascii_uppercase[: len(choices)]) else (),
        system_prompt=SYSTEM_PROMPT,
        metadata={"dataset_id": row.text("id"), "answer_type": kind, **row.labels()},
    )


def calibration(records: Iterable[Record]) -> Json:
    """HLE's root-mean-square calibration error over the scored records, from 0 to 1.

    Rows are sorted by confidence and cut into bins of 100, with the remainder joining the last.
    A reply that states no confidence counts as certain, as in HLE's own script. That script
    leaves out the last bin, so its figure is given separately, and is None below 100 rows.
    """
    stated, rows = 0, []
    for record in records:
        if record.scored:
            percent = record.score_metadata.get("confidence")
            stated += percent is not None
            rows.append((1.0 if percent is None else percent / 100, bool(record.correct)))
    if not stated:
        return {}
    bins = _bins(rows)

    def error(some: list[Json]) -> float:
        squares = (one["rows"] * (one["confidence"] - one["accuracy"]) ** 2 for one in some)
        return math.sqrt(sum(squares) / len(rows))

    return {
        "calibration_error": error(bins),
        "calibration_error_official": error(bins[:-1]) if len(rows) >= BIN_SIZE else None,
        "mean_confidence": math.fsum(confidence for confidence, _ in rows) / len(rows),
        "confidence_stated": stated,
        "calibration_bins": bins,
    }


def _bins(rows: list[tuple[float, bool]]) -> list[Json]:
    # Most replies say 90% or 95%, so a bin's edge often falls among equals. Each of them carries
    # their common accuracy, which keeps the figure independent of the order of the rows.
    pooled: list[tuple[float, float]] = []
    for confidence, equals in groupby(sorted(rows), lambda row: row[0]):
        marks = [correct for _, correct in equals]
        pooled += [(confidence, sum(marks) / len(marks))] * len(marks)
    edges = [*range(0, max(1, len(rows) - BIN_SIZE + 1), BIN_SIZE), len(rows)]
    return [
        {
            "rows": end - start,
            "confidence": sum(row[0] for row in pooled[start:end]) / (end - start),
            "accuracy": sum(row[1] for row in pooled[start:end]) / (end - start),
        }
        for start, end in pairwise(edges)
    ]
