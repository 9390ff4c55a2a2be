"""What a benchmark gives the runner."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from proctor.core.files import digest
from proctor.core.record import DatasetInfo, Json, Record
from proctor.core.summary import Summary
from proctor.core.task import Task
from proctor.options import Options


@dataclass(frozen=True, eq=False)
class Dataset:
    """One setting of a benchmark. It lists its rows, and builds a task only when asked."""

    ids: Mapping[int, str]
    """Task ids by raw row number, in order, after filters. Unique even ignoring letter case."""
    task: Callable[[int], Task]
    """Builds the task of a raw row number. Called from several threads; reads no image."""
    scorer: str = "auto"
    setting: str = ""
    """A short name that is safe in a folder name and a test id, such as `vision`."""
    info: DatasetInfo = field(default_factory=DatasetInfo)
    """Its `fingerprint` covers the whole source, whatever is filtered out or where it lies."""
    identity: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else must not change on resume, such as `{"prompt": "cot"}`."""
    reading: str = ""
    """How the source was understood. It is shown before the first request, with one prompt."""
    sample_task: Callable[[int, int], Task] | None = None
    """Builds the task of a row number and a sample, where samples differ, as by a shuffle."""
    worked_answer: Callable[[int], str] | None = None
    """A row's working, which is shown before its answer when the row is a few-shot example."""

    def task_of(self, row: int, sample: int) -> Task:
        """The task that one sample of a row is given."""
        return self.sample_task(row, sample) if self.sample_task else self.task(row)

    @classmethod
    def from_tasks(cls, tasks: Iterable[Task], scorer: str = "auto") -> Dataset:
        """A dataset that is small enough to hold in memory."""
        held = list(tasks)
        texts = [(t.id, t.prompt, t.reference, t.options, t.system_prompt) for t in held]
        more = [
            (
                t.id,
                t.earlier_turns(),
                [one.fingerprint() for one in (t.environment, t.check) if one],
            )
            for t in held
            if t.messages or t.environment or t.check
        ]
        return cls(
            ids={row: task.id for row, task in enumerate(held)},
            task=held.__getitem__,
            scorer=held[0].scorer if held and all(t.check for t in held) else scorer,
            info=DatasetInfo(source="tasks given in Python", fingerprint=digest([*texts, *more])),
        )


class Benchmark:
    """Subclass this, and register it under the entry point group `proctor.benchmarks`."""

    name: str
    id_prefix = ""
    """What every task id starts with, so that `--task` need not load other benchmarks."""
    fixed_scorer = False
    """Whether `--scorer` is refused."""

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        """One dataset per chosen setting. Raises DataError.

        `source` is what `--data` gave: a path, a hub id, `sample`, or None for the default.
        """
        raise NotImplementedError

    def metrics(self, records: Iterable[Record]) -> Json:
        """A cell's figures beyond accuracy, for `metrics` in its summary."""
        return {}

    def metrics_over_planned(self, summary: Summary) -> Json:
        """The `metrics` of a cell in which some attempts have no score, with those counted.

        A figure `NAME` that counts them as wrong needs a `NAME_upper` that counts them as right.
        Reports mark every other figure as one of the scored attempts alone.
        """
        return summary["metrics"]

    def overall(self, summaries: Sequence[Summary]) -> Json:
        """Figures over the summaries of one harness's cells in one run."""
        return {}


def distinct_ids(ids: Mapping[int, str], warnings: list[str]) -> dict[int, str]:
    """The first row keeps a repeated id, and later ones get `-2`, `-3` and so on.

    Letter case does not tell ids apart, since some file systems ignore it.
    """
    taken = set(map(_folded, ids.values()))
    counters: dict[str, itertools.count[int]] = {}
    unique, renamed = {}, []
    for index, task_id in ids.items():
        if (folded := _folded(task_id)) in counters:
            names = (f"{task_id}-{number}" for number in counters[folded])
            unique[index] = next(name for name in names if _folded(name) not in taken)
            taken.add(_folded(unique[index]))
            renamed.append(unique[index])
        else:
            counters[folded] = itertools.count(2)
            unique[index] = task_id
    if renamed:
        shown = ", ".join(renamed[:3]) + (f" and {len(renamed) - 3} more" if renamed[3:] else "")
        warnings.append(f"Some rows repeat an id, so they run as {shown}.")
    return unique


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
