"""Maths contests: a set of problems for each sitting, with boxed answers."""

import re
from collections.abc import Mapping, Sequence

from proctor import Benchmark, DataError, DataRow, Dataset, Options, Task, load_rows
from proctor.benchmarks import SAMPLES
from proctor.benchmarks.options import CONTEST
from proctor.toolkit import boxed_prompt, column_key, configs_of

AIME = {
    "2024": "Maxwell-Jia/AIME_2024@8d88b2876a82a080e2f172cc9b25d0d9d2cb4792?",
    "2025": "math-ai/aime25@563bb8404243c5f09de6ec262f2db674fe5bce9b?",
    "2026": "math-ai/aime26@79037aebdb6580008fb960d17cb21fd3099083e3?",
}
HMMT = {name: f"MathArena/hmmt_{name}" for name in ("feb_2025", "nov_2025", "feb_2026")}
ROLES = {"question": ["problem", "question", "prompt"], "answer": ["answer", "final_answer"]}


class Contest(Benchmark):
    sittings: Mapping[str, str]
    """The hub id of each, by the name of its setting."""

    def reference(self, row: DataRow) -> str:
        return row.text("answer", required=True)

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        sittings = dict(self.sittings)
        repo = (source or "").partition("@")[0]
        if known := [name for name, hub_id in sittings.items() if hub_id.partition("@")[0] == repo]:
            if not options[CONTEST]:
                return [self._dataset(known[0], source or "", options)]
            sittings[known[0]], source = source or "", None
        if source:
            configs = configs_of(source, options)
            return [self._dataset(column_key(one), source, options, one) for one in configs]
        wanted = set(map(column_key, options[CONTEST]))
        chosen = [name for name in self.sittings if not wanted or wanted & {name, name[-4:]}]
        if not chosen:
            raise DataError(f"Give --contest one of {self.name}'s: {', '.join(self.sittings)}.")
        return [self._dataset(name, sittings[name], options) for name in chosen]

    def _dataset(self, setting: str, source: str, options: Options, config: str = "") -> Dataset:
        rows = load_rows(source, ROLES, options, config=config, sample=SAMPLES / self.name)
        ids = rows.ids(lambda row: f"{self.id_prefix}{row.number}")
        problems = [row.text("question", required=True) for row in rows.all]
        references = list(map(self.reference, rows.all))

        def task(n: int) -> Task:
            return Task(ids[n], boxed_prompt(problems[n]), references[n], question=problems[n])

        reading = "" if source in ("sample", *self.sittings.values()) else rows.reading()
        return Dataset(ids, task, "math", setting, rows.info, reading=reading)


class Aime(Contest):
    """The American Invitational Mathematics Examination: 30 problems a year, in two papers."""

    name = "aime"
    id_prefix = "aime_"
    sittings = AIME

    def reference(self, row: DataRow) -> str:
        """A whole number from 0 to 999. Copies write 25 as `025`, and 336 as `336^\\circ`."""
        answer = super().reference(row)
        if match := re.fullmatch(r"(\d{1,3})(\.0|\^\{?\\circ\}?)?", answer, re.ASCII):
            return str(int(match[1]))
        raise row.error(
            f"the answer {answer[:40]!r} is no whole number from 0 to 999. Mend it, or run other "
            "problems with --data custom=FILE --scorer math."
        )


class Hmmt(Contest):
    """The Harvard-MIT Mathematics Tournament, as MathArena (Balunović et al., 2025) collects it."""

    name = "hmmt"
    id_prefix = "hmmt_"
    sittings = HMMT
