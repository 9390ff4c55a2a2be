"""Turning `@rows` into one test per row."""

import difflib
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pytest

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.data import datasets
from proctor.data.benchmark import Benchmark, Dataset
from proctor.data.datasets import DataSource
from proctor.data.selection import select
from proctor.options import Options
from proctor.options.models import evaluated_names, with_entry
from proctor.options.run import DATA, HARNESS, NUM_SAMPLES, SCORER, SHARD, TASK
from proctor.plugin import fixture_info
from proctor.plugin.keyword import could_select, misspelt
from proctor.plugin.marks import EVAL, ROWS, NoRows, RowParameter, Spec, parameter, row_of
from proctor.witness.endpoint import require_endpoints


class Collector:
    """Gives each marked test its rows as parameters, and plans the run from those selected."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self._options = options
        self._models = evaluated_names(options)
        self._datasets: dict[tuple[str | Benchmark, str, str], Sequence[Dataset]] = {}
        self._names = set(registry.names("benchmarks"))
        self._problems: dict[str, None] = {}
        self._used = False
        own = [name for _, name in datasets.named_data(options)]
        self._misspelt = misspelt(config.option.keyword, [*self._names, *own])
        config.addinivalue_line("markers", f"{EVAL}: an eval, which may call a model")

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        mark = metafunc.definition.get_closest_marker(ROWS)
        if mark is None:
            return
        spec: Spec = mark.args[0]
        self._used = True
        self._names.add(spec.name)
        if "task" not in metafunc.fixturenames:
            pytest.fail(f"{metafunc.definition.name} needs the argument `task`.", pytrace=False)
        has_harness = _takes_our_parameter(metafunc, "harness")
        harnesses = (self._options[HARNESS] or spec.harnesses) if has_harness else ()
        try:
            found = self._rows(spec, metafunc.definition, harnesses)
        except ProctorError as error:
            self._problems[str(error)] = None
            # Under the names that -k may have chosen these rows by.
            names = [name for of, name in datasets.named_data(self._options) if of == spec.name]
            label = "-".join(["unavailable", *names])
            metafunc.parametrize("task", [NoRows(str(error))], indirect=True, ids=[label])
            return
        if not found:
            metafunc.parametrize("task", [NoRows()], indirect=True, ids=["none"])
            return
        has_scorer = _takes_our_parameter(metafunc, "scorer")
        scorers = {row.dataset: row for row in found} if has_scorer else {}
        scorer_of = {d: row.source.options[SCORER] or d.scorer for d, row in scorers.items()}
        # A parameter that varies with the row loses its fixture's scope, so only if it must.
        is_mixed = len(set(scorer_of.values())) > 1
        empty = pytest.mark.skip(reason="this shard has no rows")
        values = [
            pytest.param(
                *((row, scorer_of[row.dataset]) if is_mixed else (row,)),
                marks=() if row.planned else empty,
            )
            if is_mixed or not row.planned
            else row
            for row in found
        ]
        ids, hidden = list(map(self._id, found)), [pytest.HIDDEN_PARAM]
        others: list[tuple[str, Sequence[object], Sequence[Any]]] = []
        if has_harness and len(harnesses) == 1:
            others.append(("harness", harnesses, hidden))
            ids = [f"{name}-{harnesses[0]}" for name in ids]
        elif has_harness:
            others.append(("harness", harnesses, harnesses))
        if has_scorer and not is_mixed:
            others.append(("scorer", [scorer_of[found[0].dataset]], hidden))
        own = ("task,scorer" if is_mixed else "task", values, ids)
        # pytest copies every row for each later parameter, but several harnesses come last in ids.
        for arguments, given, shown in (own, *others) if harnesses[1:] else (*others, own):
            metafunc.parametrize(arguments, given, indirect=True, ids=shown)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, object, object]:
        """A test with no rows is not counted, unless pytest has to find it by its id."""
        made = yield
        if not isinstance(made, list) or any("::" in path for path in self._config.args):
            return made
        return [node for node in made if parameter(node) != NoRows()]

    def _id(self, row: RowParameter) -> str:
        parts = (
            row.task_id if row.planned else "empty_shard",
            row.source.name if row.source.name != row.source.kind else "",
            row.dataset.setting,
            "sample" if row.dataset.info.is_sample else "",
            f"s{row.sample_index}" if row.source.options[NUM_SAMPLES] > 1 else "",
            row.model_name if self._models[1:] else "",
        )
        return "-".join(filter(None, parts))

    def _rows(
        self, spec: Spec, test: pytest.Function, harnesses: Sequence[str]
    ) -> list[RowParameter]:
        if spec.on_request and not self._is_named(spec.name, test):
            return []
        found = []
        for source in datasets.sources_of(spec.name, self._options):
            by_options: dict[Options, list[str]] = {}
            for model in self._models:
                by_options.setdefault(with_entry(source.options, model), []).append(model)
            own = [
                row
                for options, models in by_options.items()
                for row in self._rows_of(
                    spec, replace(source, options=options), models, test, harnesses
                )
            ]
            # So that the models work side by side, as they do where their entries share the rows.
            found += sorted(own, key=lambda row: row.index) if len(by_options) > 1 else own
        return found

    def _rows_of(
        self,
        spec: Spec,
        source: DataSource,
        models: Sequence[str],
        test: pytest.Function,
        harnesses: Sequence[str],
    ) -> Iterator[RowParameter]:
        for dataset in self._load(spec, source, test, harnesses, models[0]):
            chosen = select(source.name, dataset, source.options, spec.pick)
            if not chosen and dataset.ids and self._options[SHARD]:
                first = next(iter(dataset.ids))
                yield from (RowParameter(spec, source, dataset, first, 0, False, m) for m in models)
            for place in product(chosen, range(source.options[NUM_SAMPLES]), [True], models):
                yield RowParameter(spec, source, dataset, *place)

    def _load(
        self,
        spec: Spec,
        source: DataSource,
        test: pytest.Function,
        harnesses: Sequence[str],
        model: str,
    ) -> Sequence[Dataset]:
        """The source's datasets, or none where the command could select no row of them."""
        options, keyword = self._options, self._config.option.keyword
        keywords = [*_keywords(test), *{source.name} - {spec.name}]
        others = self._names | {name for _, name in datasets.named_data(options)}
        others |= {word.lower() for word in self._misspelt}
        is_likely = could_select(keyword, keywords, source.name, others - {spec.name})
        if not is_likely and source.location is None and isinstance(spec.benchmark, str):
            return []
        benchmark = spec.benchmark
        if not isinstance(benchmark, Benchmark):
            benchmark = registry.load("benchmarks", benchmark)()
        if not is_likely:
            # A user's own ids may look like anything, also like another benchmark's name.
            has_any_ids = not benchmark.id_prefix and source.location != "sample"
            if not (has_any_ids and could_select(keyword, keywords, source.name, ())):
                return []
        prefix = benchmark.id_prefix if source.location is None else ""
        if options[TASK] and not any(task_id.startswith(prefix) for task_id in options[TASK]):
            return []
        if not self._config.option.collectonly:
            require_endpoints(options, harnesses)  # Said before anything is downloaded.
        if (key := (spec.benchmark, source.name, model)) not in self._datasets:
            try:
                self._datasets[key] = datasets.load(benchmark, source)
            except ProctorError as error:
                if is_likely:
                    raise
                self._problems[str(error)] = None
                return []
        return self._datasets[key]

    def _is_named(self, name: str, test: pytest.Function) -> bool:
        own = {named.lower() for _, named in datasets.named_data(self._options)}
        words = set(re.findall(r"[\w.-]+", self._config.option.keyword.lower())) - own
        in_keyword = re.search(rf"(?i)\b(test_)?{re.escape(name)}", " ".join(words))
        in_data = any(key.partition(":")[0] == name for key, _ in self._options[DATA])
        return bool(in_keyword) or in_data or test.session.isinitpath(test.path)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if not self._used:
            return (yield)
        items[:] = [item for item in items if parameter(item) != NoRows()]
        ids = {row.task_id for row in map(row_of, items) if row}
        yield
        try:
            datasets.validate_names(self._options, self._names)
        except ProctorError as error:
            raise pytest.UsageError(str(error)) from None
        problems = [found.problem for found in map(parameter, items) if isinstance(found, NoRows)]
        if problems and len(problems) == len(items):
            raise pytest.UsageError("\n".join(dict.fromkeys(problems)))
        for word, name in () if items else self._misspelt.items():
            raise pytest.UsageError(f"-k {word} selects no rows. Did you mean -k {name}?")
        # A stand-in has no row's id, so a -k that names rows deselects it.
        if self._problems and not items and not self._config.option.markexpr:
            raise pytest.UsageError("\n".join(self._problems))
        if not self._problems:
            self._check_task_ids(ids)
        if not items and self._datasets and not any(self._datasets.values()):
            _, name, _ = next(iter(self._datasets))
            raise pytest.UsageError(f"There are no rows to run. Give --data {name}=FILE.")
        return None

    def _check_task_ids(self, selected: set[str]) -> None:
        if absent := set(self._options[TASK]) - selected:
            known = [i for sets in self._datasets.values() for d in sets for i in d.ids.values()]
            for task_id in sorted(absent - set(known)):
                close = difflib.get_close_matches(task_id, known, n=1)
                hint = f"Did you mean {close[0]}?" if close else "List them with --collect-only."
                raise pytest.UsageError(f"--task {task_id}: no selected row has this id. {hint}")


def _keywords(test: pytest.Function) -> list[str]:
    """What `-k` matches against, apart from the parameters."""
    nodes = [
        node
        for node in test.listchain()[1:]
        if not (isinstance(node, pytest.Directory) and node.parent is test.session)
    ]
    marks = [mark.name for mark in test.iter_markers()]
    return [*(node.name for node in nodes), *test.listextrakeywords(), *marks]


def _takes_our_parameter(metafunc: pytest.Metafunc, name: str) -> bool:
    """Not when the user has replaced the fixture, or parametrizes it."""
    chain = fixture_info.definitions(metafunc.definition).get(name, ())
    if not chain or not fixture_info.is_ours(chain[0]) or any(d.params for d in chain):
        return False
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if name in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return False
    return True
