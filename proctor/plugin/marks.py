"""`@rows`, and the parameter that it gives each test."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pytest

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.task import Task
from proctor.data.benchmark import Benchmark, Dataset
from proctor.data.datasets import DataSource
from proctor.options import Options

ROWS = "proctor_rows"
EVAL = "proctor"
IN_ORDER = "in_order"

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Spec:
    benchmark: str | Benchmark
    harnesses: Sequence[str]
    pick: Callable[[Dataset], Iterable[int]] | None
    ahead: bool | None
    on_request: bool = False

    @property
    def name(self) -> str:
        return self.benchmark if isinstance(self.benchmark, str) else self.benchmark.name

    @property
    def has_unregistered_metrics(self) -> bool:
        own = self.benchmark
        has_metrics = isinstance(own, Benchmark) and type(own).metrics is not Benchmark.metrics
        return has_metrics and self.name not in registry.names("benchmarks")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class RowParameter:
    """What `@rows` hands to the `task` fixture of one test."""

    spec: Spec
    source: DataSource
    """Its name is the benchmark's in the row's cell, and its options are those that apply there."""
    dataset: Dataset
    index: int
    sample_index: int
    planned: bool = True
    """False for the stand-in of a shard with no rows. Its cell still exists, for merging."""
    model_name: str = ""
    """Which of the run's models. Empty where it has only the one that `--model` gives."""

    @property
    def task_id(self) -> str:
        return self.dataset.ids[self.index]

    def task(self) -> Task:
        return self.dataset.task_of(self.index, self.sample_index)


@dataclass(frozen=True)
class NoRows:
    """Stands in for a benchmark's rows: as an error if there is a `problem`, else unseen."""

    problem: str = ""


def parameter(item: pytest.Item) -> object:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("task") if callspec else None


def row_of(item: pytest.Item) -> RowParameter | None:
    found = parameter(item)
    return found if isinstance(found, RowParameter) else None


class _Listed(Benchmark):
    def __init__(self, name: str, tasks: Iterable[Task], scorer: str) -> None:
        self.name = name
        self._dataset = Dataset.from_tasks(tasks, scorer)

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        return [self._dataset]


def rows(
    benchmark: str | Benchmark | Iterable[Task],
    *,
    name: str = "tasks",
    scorer: str = "auto",
    harnesses: Sequence[str] = ("direct_llm",),
    pick: Callable[[Dataset], Iterable[int]] | None = None,
    ahead: bool | None = None,
    on_request: bool = False,
) -> Callable[[F], F]:
    """Run an async test once for each row, which it gets as the fixture `task`.

    `benchmark` is an installed benchmark's name, a Benchmark, or some tasks, which then take
    `name` and `scorer`. `harnesses` and `pick` (raw row numbers) apply when the command line
    chooses none. `ahead` overrules Proctor's decision on running attempts ahead of their tests.
    With `on_request`, the rows run only when `-k`, `--data` or a path names them.
    The test gets the marker `proctor`, for `-m`.
    """
    for fixture, names in (("scorer", [scorer]), ("harness", harnesses)):
        if not all(isinstance(given, str) for given in names):
            raise ProctorError(
                f"`rows` takes a {fixture} by its name. To use a function or an object, return it "
                f"from a fixture called `{fixture}`."
            )
    if not isinstance(benchmark, str | Benchmark):
        benchmark = _Listed(name, benchmark, scorer)
    mark = getattr(pytest.mark, ROWS)(Spec(benchmark, harnesses, pick, ahead, on_request))

    def decorate(test: F) -> F:
        on_loop = pytest.mark.asyncio(loop_scope="session")(test)
        marked: F = getattr(pytest.mark, EVAL)(mark(on_loop))
        return marked

    return decorate
