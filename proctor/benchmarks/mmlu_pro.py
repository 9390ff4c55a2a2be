"""MMLU-Pro (Wang et al., 2024): questions of 14 categories, with up to ten options."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any

from proctor import (
    Benchmark,
    DataRow,
    Dataset,
    Json,
    Options,
    Record,
    Rows,
    Summary,
    Task,
    load_rows,
)
from proctor.benchmarks import SAMPLES, authors_rules
from proctor.toolkit import choice_prompt, style_setting

HUB_ID = "TIGER-Lab/MMLU-Pro@527feea0afed1de15a8c115abf7be4c912123315?"
ROLES = {
    "id": ["question_id", "id"],
    "question": ["question"],
    "options": ["options", "choices"],
    "answer": ["answer"],
    "category": ["category"],
    "working": ["cot_content"],
}
_AROUND_WORKING = re.compile(r"^A:\s*|\s*The answer is \(?[A-J]\)?\.?$")


class MmluPro(Benchmark):
    name = "mmlu_pro"
    id_prefix = "mmlu_pro_"

    def metrics(self, records: Iterable[Record]) -> dict[str, Any]:
        return authors_rules.authors_reading(records, authors_rules.mmlu_pro, guesses=True)

    def metrics_over_planned(self, summary: Summary) -> Json:
        return authors_rules.over_planned(summary)

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        needed, sample = ("question", "options", "answer"), SAMPLES / self.name
        rows = load_rows(source or HUB_ID, ROLES, options, required=needed, sample=sample)
        ids = rows.ids(lambda row: f"mmlu_pro_{row.text('id') or row.number}")
        return [
            Dataset(
                ids=ids,
                scorer="exact_match",
                task=partial(_task, rows, ids, style),
                worked_answer=partial(_working, rows.all) if style == "cot" else None,
                setting=style_setting("", style),
                info=rows.info,
                identity={"prompt style": style},
                reading=rows.reading() if source not in (None, "sample") else "",
            )
            for style in options["prompt-style"] or ["cot"]
        ]


def _working(rows: Sequence[DataRow], index: int) -> str:
    return _AROUND_WORKING.sub("", rows[index].text("working"))


def _task(rows: Rows, ids: dict[int, str], style: str, index: int) -> Task:
    row = rows.all[index]
    question, answer = row.text("question", required=True), row.text("answer", required=True)
    options = row.options(lone=True)  # Five rows of the published test split have one option.
    while options[-1:] == ("N/A",):  # The validation split pads its rows to ten.
        options = options[:-1]
    if answer not in list(ascii_uppercase[: len(options)]):
        raise row.error(f"the answer {answer!r} is none of its {len(options)} options.")
    prompt = choice_prompt(question, options, style)
    return Task(ids[index], prompt, answer, (), options, metadata=row.labels(), question=question)
