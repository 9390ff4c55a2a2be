"""IMO-AnswerBench (Luong et al., 2025): olympiad problems with a short answer."""

import re
from collections.abc import Sequence

from proctor import Benchmark, DataRow, Dataset, Options, Task, load_rows
from proctor.benchmarks import SAMPLES
from proctor.toolkit import boxed_prompt, download

COMMIT = "955558ad67ef24dccd27545c326988bdad1b4471"
URL = (
    f"https://raw.githubusercontent.com/google-deepmind/superhuman/{COMMIT}"
    "/imobench/answerbench_v2.csv"
)
SHA256 = "275877a9d988d85278fad3a5f8a41d7f83393a60bf259531ec0a5161e6b21cf9"
ROLES = {
    "id": ["Problem ID", "id"],
    "question": ["Problem", "question"],
    "answer": ["Short Answer", "answer"],
    "category": ["Category"],
    "subject": ["Subcategory"],
}

# The two defects of the authors' answerbench_v2.csv.
_UNCLOSED, _DATE = "imo-bench-algebra-036", "imo-bench-geometry-004"
_LOST_QUOTE = re.compile(rf'^({_UNCLOSED},"[^"]*[\r\n]),(?="\$)', re.MULTILINE)
_LEAKED_ANSWER = re.compile(r'(.*?)\s*\n,"?(\$[^\n]*\$)"?', re.DOTALL)
_REPAIRS = {
    _UNCLOSED: "its problem lacks a closing quote, which runs the answer into it",
    _DATE: "a spreadsheet turned its answer `4, 5` into the date 45752",
}
# Answers that the second version corrects, by which a copy of the first is known.
_FIRST_VERSION = {
    ("imo-bench-combinatorics-005", "1431655765"),
    ("imo-bench-geometry-002", "4"),
    ("imo-bench-number_theory-055", "146250"),
}
_DEPRECATED = (
    "{} is the deprecated first version of IMO-AnswerBench, whose authors have since changed 9 "
    "answers. Its scores differ from the second's. Without --data, a new run reads "
    "answerbench_v2.csv."
)


class ImoAnswerBench(Benchmark):
    name = "imo_answerbench"
    id_prefix = "imo"
    fixed_scorer = True
    scorer = "imo_verify"

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        repaired: set[str] = set()

        def close_quote(text: str) -> str:
            text, count = _LOST_QUOTE.subn(r'\1",', text)
            if count:
                repaired.add(_UNCLOSED)
            return text

        sample, file = SAMPLES / self.name, source or download(URL, SHA256)
        rows = load_rows(file, ROLES, options, sample=sample, repair=close_quote)
        rows.info.revision = rows.info.revision if source else COMMIT
        problems = [_read(row, repaired) for row in rows.all]
        rows.info.warnings += [f"Repaired {name}: {_REPAIRS[name]}." for name in sorted(repaired)]
        ids = rows.ids(lambda row: row.text("id") or f"imo_{row.number}")
        identity = {}
        if any((row.text("id"), row.text("answer")) in _FIRST_VERSION for row in rows.all):
            identity["IMO-AnswerBench version"] = 1
            rows.info.warnings.append(_DEPRECATED.format(rows.columns.source))

        def task(number: int) -> Task:
            text, answer, labels = problems[number]
            return Task(ids[number], boxed_prompt(text), answer, metadata=labels, question=text)

        return [Dataset(ids, task, self.scorer, info=rows.info, identity=identity)]


def _read(row: DataRow, repaired: set[str]) -> tuple[str, str, dict[str, str]]:
    """Its problem, answer and labels. The defects are undone in a copy of the broken file too."""
    text, answer = row.text("question", required=True), row.text("answer", required=True)
    name, labels = row.text("id"), row.labels()
    if (name, answer) == (_DATE, "45752"):
        repaired.add(name)
        return text, "4, 5", labels
    if (name, answer) == (_UNCLOSED, "Algebra") and (leak := _LEAKED_ANSWER.fullmatch(text)):
        repaired.add(name)
        return leak[1], leak[2], {"subject": labels.get("category", ""), "category": answer}
    if answer in ("Algebra", "Combinatorics", "Geometry", "Number theory"):
        raise row.error("the answer is a category, so cells have shifted. Mend its quotes.")
    return text, answer, labels
