"""Grouping the collected rows, and deciding which may be attempted before their tests run.

An attempt costs money, so it starts early only when its test is sure to ask for exactly that.
"""

import ast
import inspect
import re
import sysconfig
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from proctor.core.task import Task
from proctor.plugin import fixture_info
from proctor.plugin.marks import RowParameter, Spec, row_of
from proctor.run.batch import Place

SETUP_FIXTURES = ("harness", "scorer", "sandbox", "gates")

_XUNIT = re.compile(r"_xunit_(setup_[a-z]+)_fixture")
_MAY_SKIP = (
    "pytest_runtest_protocol",
    "pytest_runtest_setup",
    "pytest_fixture_setup",
    "pytest_runtest_call",
    "pytest_pyfunc_call",
)
_SEE_THE_END = ("pytest_runtest_makereport", "pytest_runtest_teardown")

Ahead = Literal["any_time", "with_first", "never"]


@dataclass(eq=False)
class Group:
    """The rows of one test function that differ in nothing but their task, sample and model."""

    first: pytest.Function
    row: RowParameter
    label: list[str]
    """What sets its cell's name apart from that of the benchmark's stock test."""
    ahead: Ahead = "never"
    """`with_first`: once one of its tests has shown what the user's fixtures give."""
    why_not: str = ""
    as_given: bool = False
    """Its tests grade each row's task as the dataset has it."""
    only_asserts: bool = False
    """Its tests do nothing that needs their fixtures or an event loop, once they have a record."""
    positions: list[int] = field(default_factory=list)
    places: dict[str, list[Place]] = field(default_factory=dict)
    """The selected tasks and samples of each model."""

    @cached_property
    def _row_numbers(self) -> dict[str, int]:
        return {task_id: number for number, task_id in self.row.dataset.ids.items()}

    def task_at(self, place: Place) -> Task | None:
        number = self._row_numbers.get(place[0])
        return None if number is None else self.row.dataset.task_of(number, place[1])


def group_rows(items: Sequence[pytest.Item]) -> dict[pytest.Item, Group | None]:
    """The group of each row, or None if a mark skips it."""
    groups: dict[object, Group] = {}
    found: dict[pytest.Item, Group | None] = {}
    for position, item in enumerate(items):
        row = row_of(item)
        if row is None or not isinstance(item, pytest.Function):
            continue
        if row.planned and _skipped(item):
            found[item] = None
            continue
        others = tuple(
            [id(value) for name, value in item.callspec.params.items() if name != "task"]
        )
        key = (item.parent, item.originalname, row.dataset, others)
        if key not in groups:
            groups[key] = _new_group(item, row)
        group = found[item] = groups[key]
        places = group.places.setdefault(row.model_name, [])
        if row.planned:
            group.positions.append(position)
            places.append((row.task_id, row.sample_index))
    return found


def _skipped(item: pytest.Item) -> bool:
    try:
        xfail = None if item.config.option.runxfail else evaluate_xfail_marks(item)
        return bool(evaluate_skip_marks(item) or (xfail and not xfail.run))
    except (pytest.fail.Exception, TypeError):
        return True  # The mark is wrong, and the test's set-up will say so.


def _new_group(item: pytest.Function, row: RowParameter) -> Group:
    group = Group(item, row, [*_place(item, row.spec), *fixture_info.parameter_ids(item)[1:]])
    fixtures, body = fixture_info.definitions(item), _body(item.function)
    own = [definition for name in ("task", "grade") for definition in fixtures.get(name, ())]
    group.as_given = _opens_with_grade(body) and all(map(fixture_info.is_ours, own))
    if row.spec.ahead is not None:
        group.ahead = "with_first" if row.spec.ahead else "never"
        return group
    group.why_not = _obstacle(item, fixtures, body)
    if not group.why_not:
        standard = all(
            fixture_info.is_ours(d) if name in SETUP_FIXTURES else _is_library(d)
            for name, chain in fixtures.items()
            for d in chain
        )
        group.ahead = "any_time" if standard else "with_first"
        group.only_asserts = standard and _only_asserts(item, fixtures, body)
    return group


def _place(item: pytest.Function, spec: Spec) -> list[str]:
    """The module, class and function, as far as they say more than the benchmark's name.

    It must not depend on what else was collected, or a narrower rerun would open a new cell.
    """
    module = [] if spec.on_request else [item.path.stem]
    names = [*module, *([item.cls.__name__] if item.cls else []), item.originalname]
    short = dict.fromkeys(name.removeprefix("test_") for name in names)
    return [name for name in short if name != spec.name]


def _obstacle(
    item: pytest.Function, fixtures: fixture_info.Definitions, body: list[ast.stmt]
) -> str:
    """Whatever could skip a row or change it after its attempt had been paid for."""
    if not _opens_with_grade(body):
        return "its first statement is not `await grade(task, harness)`"
    narrow = ("function",) if item.cls else ("function", "class")
    for name, chain in fixtures.items():
        is_set_up = name in (*SETUP_FIXTURES, "task", "grade")
        for definition in chain:
            overrides = is_set_up and not _is_builtin(definition.func)
            if definition.scope in narrow and (overrides or not _is_library(definition)):
                if xunit := _XUNIT.match(name):
                    return f"{xunit[1]} could skip a row"
                return f"the fixture `{name}` is made anew for each test"
    return next((f"{name} could skip a row" for name in _suites_hooks(item, _MAY_SKIP)), "")


def _suites_hooks(item: pytest.Item, names: Sequence[str]) -> list[str]:
    return [
        name
        for name in names
        if not all(_is_installed(i.function) for i in getattr(item.ihook, name).get_hookimpls())
    ]


def _only_asserts(
    item: pytest.Function, fixtures: fixture_info.Definitions, body: list[ast.stmt]
) -> bool:
    """Whether the rest of the body is `assert_gates` and assertions that call nothing."""
    rest = [line for line in body[1:] if ast.unparse(line) != "assert_gates(record)"]
    acting = (ast.Call, ast.Await)
    modules = {d.func.__module__.partition(".")[0] for chain in fixtures.values() for d in chain}
    return (
        all(isinstance(line, ast.Assert) for line in rest)
        and not any(isinstance(node, acting) for line in rest for node in ast.walk(line))
        and inspect.signature(item.obj).parameters.keys() == {"task", "harness", "grade"}
        and modules <= {"proctor", "pytest_asyncio", "_pytest"}
        and not _suites_hooks(item, _SEE_THE_END)
    )


def _is_library(definition: pytest.FixtureDef[Any]) -> bool:
    """pytest calls a suite's `setup_function` and the like from fixtures of its own."""
    return _is_installed(definition.func) and not _XUNIT.match(definition.argname)


def _is_builtin(function: Callable[..., Any]) -> bool:
    return str(function.__module__).startswith(("proctor.", "_pytest."))


def _is_installed(function: Callable[..., Any]) -> bool:
    """A library's code, as against the suite's own."""
    file = getattr(inspect.getmodule(function), "__file__", None) or ""
    folders = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    return _is_builtin(function) or file.startswith(folders) or "-packages/" in file


def _body(function: Callable[..., Any]) -> list[ast.stmt]:
    """The statements of an async function that no decorator has replaced, or none."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        return []
    if not isinstance(definition, ast.AsyncFunctionDef) or hasattr(function, "__wrapped__"):
        return []
    return definition.body[1:] if ast.get_docstring(definition) else definition.body


def _opens_with_grade(body: list[ast.stmt]) -> bool:
    if not body or not isinstance(body[0], ast.Assign | ast.AnnAssign | ast.Expr):
        return False
    return body[0].value is not None and ast.unparse(body[0].value) == "await grade(task, harness)"
