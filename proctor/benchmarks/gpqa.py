"""GPQA Diamond (Rein et al., 2023): graduate science questions with four options."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from proctor import Benchmark, DataRow, Dataset, Json, Options, Record, Summary, Task, load_rows
from proctor.benchmarks import SAMPLES, authors_rules
from proctor.toolkit import choice_prompt, listed_choices, shuffled, style_setting

HUB_ID = "Idavidrein/gpqa@633f5ee89ab8ad4522a9f850766b73f62147ffdd?"
CONFIG = "gpqa_diamond"
WRONG = {f"wrong {n}": [f"Incorrect Answer {n}"] for n in (1, 2, 3)}
ROLES = {
    "id": ["Record ID"],
    "question": ["Question", "problem"],
    "answer": ["Correct Answer", "answer"],
    "category": ["High-level domain"],
    "subject": ["Subdomain"],
    **WRONG,
}


class Gpqa(Benchmark):
    name = "gpqa"
    id_prefix = "gpqa_"

    def metrics(self, records: Iterable[Record]) -> dict[str, Any]:
        return authors_rules.authors_reading(records, authors_rules.gpqa, guesses=False)

    def metrics_over_planned(self, summary: Summary) -> Json:
        return authors_rules.over_planned(summary)

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        rows = load_rows(source or HUB_ID, ROLES, options, config=CONFIG, sample=SAMPLES / "gpqa")
        ids, seed = rows.ids(lambda row: f"gpqa_{row.number}"), options["option-seed"]
        for row in rows.all:
            _task(rows.all, seed, "cot", row.number)
        if not rows.columns.keys["wrong 1"]:
            rows.info.warnings.append(
                f"{rows.columns.source} lists the options in its questions, so they are not "
                "shuffled. Idavidrein/gpqa has them apart."
            )
        return [
            Dataset(
                ids=ids,
                scorer="exact_match",
                task=partial(_task, rows.all, seed, style),
                sample_task=partial(_task, rows.all, seed, style),
                setting=style_setting("", style),
                info=rows.info,
                identity={"prompt style": style, "--option-seed": seed},
            )
            for style in options["prompt-style"] or ["cot"]
        ]


def _task(rows: Sequence[DataRow], seed: int, style: str, index: int, sample: int = 0) -> Task:
    row = rows[index]
    question, answer = row.text("question", required=True), row.text("answer", required=True)
    if any(map(row.text, WRONG)):
        wrong = [row.text(role, required=True) for role in WRONG]
        options, right = shuffled(answer, wrong, seed, index, sample)
        prompt = choice_prompt(question, options, style)
    else:
        if answer not in ("A", "B", "C", "D"):
            raise row.error(
                "it needs the columns Incorrect Answer 1 to 3, or a question that lists options "
                "and an answer from A to D."
            )
        listed = listed_choices(question)
        options, right = listed if len(listed) == 4 else (), [answer]
        prompt = choice_prompt(question, (), style)
    return Task(
        id=f"gpqa_{index}",
        prompt=prompt,
        reference=right[0],
        also_accepted=tuple(right[1:]),
        options=options,
        metadata={"dataset_id": row.text("id"), **row.labels()},
        question=question,
    )
