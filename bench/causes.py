"""How well a gap is explained, on published replies. See docs/reports.md.

Usage: python bench/causes.py FOLDER, where FOLDER holds the `model_outputs_*.zip` files of
`eval_results` in the repository TIGER-AI-Lab/MMLU-Pro.
"""

import asyncio
import copy
import json
import random
import sys
import zipfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

from proctor.api.scorer import Submission, load_scorer
from proctor.benchmarks import authors_rules
from proctor.core.record import Record, Step
from proctor.options import Options
from proctor.results.agents import activity
from proctor.results.causes import Change, marks_of, shares, split

SCORER = load_scorer("exact_match", Options())
ROWS, TRIALS, SHARE = 300, 100, 0.2
PLANTED = ("cut_off", "budget", "unscored", "no_answer", "several_answers", "tool_failed")


async def scored(record: Record) -> Record:
    asked = Submission(record.raw_output, record.ground_truth, options=record.options)
    verdict = await SCORER.score(asked)
    record.score, record.predicted, record.rationale = (
        verdict.score,
        verdict.predicted,
        verdict.reason,
    )
    return record


async def read(file: Path) -> dict[str, Record]:
    with zipfile.ZipFile(file) as archive:
        name = next(n for n in archive.namelist() if n.endswith(".json") and "MACOSX" not in n)
        rows = [row for row in json.loads(archive.read(name)) if isinstance(row, dict)]
    records = {}
    for row in rows:
        record = Record(task_id=str(row["question_id"]), score_status="valid_scored")
        record.raw_output = row.get("model_outputs") or row.get("generated_text") or ""
        record.options, record.ground_truth = row["options"], row["answer"]
        records[record.task_id] = await scored(record)
    stored = sum(r["pred"] == r["answer"] if r["pred"] else 1 / len(r["options"]) for r in rows)
    found = authors_rules.authors_reading(records.values(), authors_rules.mmlu_pro, guesses=True)
    ours = sum(record.score or 0 for record in records.values()) / len(records)
    parts = {name: round(100 * gap, 1) for name, gap in found["authors_less_ours"].items()}
    print(
        f"{file.stem}: stored {stored / len(rows):.2%}, by their rule "
        f"{found['authors_accuracy']:.2%}, ours {ours:.2%}, {parts}"
    )
    return records


async def plant(cause: str, record: Record, draw: random.Random) -> Record:
    record = copy.deepcopy(record)
    own = record.raw_output.partition("\nQuestion:")[0]
    other = f"The answer is ({draw.choice('ABCDEFGHIJ'[: len(record.options)])})."
    if cause == "unscored":
        record.score_status, record.score = "provider_error", None
    elif cause in ("cut_off", "budget"):
        record.facts["forfeit"] = "max_tokens" if cause == "cut_off" else "timeout"
        record.score, record.predicted = 0, None
    elif cause == "tool_failed":
        record.trajectory = [Step(role="tool", type="tool_result", failed=True)]
        record.raw_output = other
    else:
        record.raw_output = (
            f"{own}\n{other}" if cause == "several_answers" else record.raw_output[:40]
        )
    return record if record.facts.get("forfeit") or not record.scored else await scored(record)


def blamed(pairs: list[tuple[Record, Record]]) -> list[str]:
    def marks(one: Record) -> dict[str, Fraction]:
        return shares(Counter(marks_of(one, activity(one))), one.scored, 1)

    changes = [
        Change(a.task_id, Fraction((b.score or 0) - (a.score or 0)), (marks(a), marks(b)))
        for a, b in pairs
    ]
    return [cause.cause for cause in split(changes) if cause.advice]


async def main(folder: Path) -> None:
    models = [await read(file) for file in sorted(folder.glob("*.zip"))]
    draw, shared = random.Random(0), sorted(set(models[0]) & set(models[1]))

    def rerun() -> list[tuple[Record, Record]]:
        """Two equally good runs: in a third of the rows, each draws one of two models' replies."""
        tasks = ((name, draw.random() < 1 / 3) for name in draw.sample(shared, ROWS))
        return [
            (models[v and draw.randrange(2)][n], models[v and draw.randrange(2)][n])
            for n, v in tasks
        ]

    print(f"reruns with a cause blamed: {sum(bool(blamed(rerun())) for _ in range(500))}/500")
    for cause in PLANTED:
        first = 0
        for _ in range(TRIALS):
            pairs = [
                (a, await plant(cause, b, draw) if draw.random() < SHARE else b) for a, b in rerun()
            ]
            first += blamed(pairs)[:1] == [cause]
        print(f"{cause}: named first in {first}/{TRIALS}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
