"""Rewrite the generated parts of api.md and options.md: `python docs/make_reference.py`."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from proctor.harnesses.command import CommandAgent

import proctor
from proctor import fixtures, toolkit
from proctor.options import SANDBOX, Option, declared, sections

MARKER = "<!-- The rest is written by `python docs/make_reference.py`. Do not edit it. -->"
Function = ast.FunctionDef | ast.AsyncFunctionDef

SECTIONS = {
    "Write an eval": "Task rows assert_gates fixtures",
    "Bring your own rows": "Attachment load_questions load_rows Rows DataRow DataError",
    "Write a harness": "Harness Context Attempt Reply Picture Step CommandAgent AgentError "
    "prepare same_picture expand_variables route_to redact",
    "Write a scorer": "Scorer Submission Verdict Judge ScorerError "
    "split_reasoning strip_reasoning listed_choices parse_python reference_kind calls_in",
    "Write a gate": "Gate",
    "Write a checked task": "Check Environment Solution Healthcheck Collect",
    "Write a benchmark": "Benchmark Dataset DatasetInfo choice_prompt boxed_prompt style_setting "
    "shuffled bound_images distinct_ids configs_of column_key Columns locate download read_text "
    "MissingColumn unpacked states_several",
    "Write a runtime": "Runtime Sandbox TaskSandbox SandboxInfo Completed SandboxError",
    "Read results": "load_run SavedRun Record CheckResult Summary Manifest",
    "For any plug-in": "Option Options ProctorError AttemptError hide_named mask_arguments "
    "choice integer number size "
    "http_url digest plain to_json write_json safe_name",
}
"""Every public name, under the task that needs it."""

UNLISTED = {
    "AgentError": "status default_reason",
    "AttemptError": "status default_reason body",
    "Check": "fingerprint",
    "CommandAgent": "settings launch read",
    "Dataset": "task_of",
    "Environment": "fingerprint",
    "Gate": "__call__",
    "Judge": "__init__ calls recorded",
    "Option": "kind convert dest applies_to arguments",
    "Options": "__init__ raw known from_arguments affecting recorded",
    "Picture": "source_data source_sha256 source_size conversion",
    "Reply": "cut_by_run",
    "DataRow": "cells image_reader",
    "Rows": "beside image_folders folder is_remote",
    "SandboxError": "default_reason",
    "SavedRun": "__init__",
    "ScorerError": "status default_reason",
    "Task": "without_answer conversation earlier_turns fingerprint",
}
"""Members that only Proctor itself uses."""
SAVED = {"Manifest": "records.md", "Record": "records.md", "Summary": "reports.md"}
"""The contents of a run's files, each with the page that describes its fields."""
READ_ONLY = ("CheckResult", "Picture", "Reply", "Rows")
"""Proctor makes these, so their fields' defaults do not matter to a reader."""


def definition_of(thing: Any) -> Any:
    """Its syntax tree, which has annotations as they were written, and the fields' docstrings."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def shortened(declaration: str) -> str:
    """Without what says nothing: a type that its default shows, `-> None`, a default's code."""
    declaration = re.sub(r": (?:str|bool|int|float)( ?= ?)(?=['\dTF])", r"\1", declaration)
    declaration = re.sub(r"field\(default_factory=(\w+).*\)", r"\1()", declaration)
    declaration = re.sub(r"=lambda .*?(?=, \w+: )", "=...", declaration)
    return declaration.replace("dict()", "{}").replace("list()", "[]").removesuffix(" -> None")


def signature(function: Function) -> str:
    decorators = {ast.unparse(decorator).split(".")[-1] for decorator in function.decorator_list}
    returns = ast.unparse(function.returns) if function.returns else "None"
    if decorators & {"property", "cached_property"}:
        return f"{function.name}: {returns}"
    function.args.args = [a for a in function.args.args if a.arg not in ("self", "cls")]
    call = f"{function.name}({ast.unparse(function.args)})"
    if decorators & {"contextmanager", "asynccontextmanager"}:
        call = f"with {call} as {returns.partition('[')[2].removesuffix(']')}"
    else:
        call += f" -> {returns}"
    call = f"async {call}" if isinstance(function, ast.AsyncFunctionDef) else call
    return f"static {call}" if decorators & {"staticmethod", "classmethod"} else call


def attributes(node: ast.stmt) -> Iterator[tuple[str, str]]:
    """The name and declaration of each field that a statement assigns, in a class or on `self`."""
    if isinstance(node, ast.AnnAssign):
        yield ast.unparse(node.target).removeprefix("self."), ast.unparse(node)
    elif isinstance(node, ast.Assign):
        for target in map(ast.unparse, node.targets):
            yield target.removeprefix("self."), f"{target} = {ast.unparse(node.value)}"


def members(body: list[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """The name, declaration and docstring of each field and method in a class's body."""
    for node, following in itertools.zip_longest(body, body[1:]):
        if isinstance(node, Function):
            yield node.name, signature(node), ast.get_docstring(node) or ""
            if node.name == "__init__":
                own = [line for line in node.body if ast.unparse(line).startswith(("self.", "'"))]
                yield from (
                    (name, name, doc) for name, _, doc in members(own) if name.isidentifier()
                )
        said = following.value if isinstance(following, ast.Expr) else None
        text = str(said.value) if isinstance(said, ast.Constant) else ""
        yield from ((name, declaration, text) for name, declaration in attributes(node))


def item(declarations: Iterable[str], text: str = "") -> str:
    code = ", ".join(f"`{shortened(declaration)}`" for declaration in declarations)
    return f"- {code}" + (f"\\\n  {' '.join(text.split())}" if text else "")


def first_paragraph(node: Any) -> str:
    return (ast.get_docstring(node) or "").partition("\n\n")[0]


def _as_read(declaration: str, text: str) -> str:
    """A field without its default, and without its type too unless it is described."""
    if field := re.match(r"(\w+): [^=]+?(?= = |$)", declaration):
        return field[0] if text else field[1]
    return declaration


def describe(name: str, thing: Any) -> Iterator[str]:
    """The paragraphs about one name of `proctor`."""
    yield f"### {name}"
    node = definition_of(thing)
    if not inspect.isclass(thing):
        yield f"`{shortened(signature(node))}`"
    elif bases := [base.__name__ for base in thing.__bases__ if base.__name__ in proctor.__all__]:
        yield f"Extends `{bases[0]}`."
    yield ast.get_docstring(node) or ""
    if not inspect.isclass(thing):
        return
    if name in SAVED:
        yield f"Its fields are in [{SAVED[name]}]({SAVED[name]})."
        node.body = [statement for statement in node.body if isinstance(statement, Function)]
    # A later definition replaces an earlier one, as after `@overload`.
    listed = {
        member: (_as_read(declaration, text) if name in READ_ONLY else declaration, text)
        for member, declaration, text in members(node.body)
        if member not in UNLISTED.get(name, "").split()
        if not member.startswith("_") or member in ("__init__", "__call__", "__getitem__")
    }
    items = []
    for has_text, run in itertools.groupby(listed.values(), lambda entry: bool(entry[1])):
        if has_text:
            items += [item([declaration], text) for declaration, text in run]
        else:
            items.append(item(declaration for declaration, _ in run))
    yield "\n".join(items)


def describe_fixtures() -> Iterator[str]:
    yield "### Fixtures"
    yield 'Your `conftest.py` gets them with `pytest_plugins = ["proctor.plugin"]`.'
    names = filter(str.islower, fixtures.__all__)
    nodes = {name: definition_of(inspect.unwrap(getattr(fixtures, name))) for name in names}
    yield "\n".join(
        item([f"{name}: {ast.unparse(node.returns)}"], ast.get_docstring(node) or "")
        for name, node in nodes.items()
    )


def helper(name: str) -> str:
    """One item, without the types of its arguments."""
    node = definition_of(inspect.unwrap(getattr(toolkit, name)))
    for argument in ast.walk(node):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    declaration = signature(node) if isinstance(node, Function) else name
    return item([f"toolkit.{declaration}"], first_paragraph(node))


def api() -> Iterator[str]:
    placed = " ".join(SECTIONS.values()).split()
    if missing := {*proctor.__all__, *toolkit.__all__} - {"Json", *placed}:
        raise SystemExit(f"Put {', '.join(sorted(missing))} under a task in SECTIONS.")
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            if name == "fixtures":
                yield from describe_fixtures()
            elif name == "CommandAgent":
                heading, *rest = describe(name, CommandAgent)
                yield from (heading, f"Import it from `{CommandAgent.__module__}`.", *rest)
            elif name not in toolkit.__all__:
                yield from describe(name, getattr(proctor, name))
        if helpers := [name for name in names.split() if name in toolkit.__all__]:
            yield "### Helpers"
            yield "\n".join(map(helper, helpers))


def option_row(option: Option[Any]) -> str:
    flag = f"--no-{option.name}" if option.default is True else f"--{option.name}"
    default = f"${option.env}" if option.env else option.default
    unset = option.kind == "flag" or default in (None, "", (), {})
    owners = ["sandboxed harnesses" if o == SANDBOX else f"`{o}`" for o in option.owners]
    affects = option.affects + (" (adjustable)" if option.adjustable else "")
    cells = [
        f"`{f'{flag} {option.metavar}'.strip()}`",
        "" if unset else f"`{default}`",
        f"{affects}, for {', '.join(owners)}" if owners else affects,
        option.help.replace("<", "&lt;"),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def options() -> Iterator[str]:
    for title, group in sections(declared()).items():
        yield f"## {title[0].upper()}{title[1:]}"
        head = ["| Option | Default | Affects | Meaning |", "|---|---|---|---|"]
        yield "\n".join([*head, *map(option_row, group)])


def pages() -> dict[Path, str]:
    """Each page as it should be: its own introduction, then what the code says."""
    fresh = {}
    for name, paragraphs in (("api.md", api()), ("options.md", options())):
        path = Path(__file__).with_name(name)
        introduction = path.read_text(encoding="utf-8").partition(MARKER)[0].rstrip()
        fresh[path] = "\n\n".join([introduction, MARKER, *filter(None, paragraphs)]) + "\n"
    return fresh


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
