"""HumanEval (Chen et al., 2021): write a Python function from its docstring, and pass its tests."""

from collections.abc import Sequence

from proctor import Benchmark, Check, DataRow, Dataset, Environment, Options, Task, load_rows
from proctor.benchmarks import SAMPLES

HUB_ID = "openai/openai_humaneval@7dce6050a7d6d172f3cc5c32aa97f52fa1a2e544?"
ROLES = {
    "id": ["task_id", "id"],
    "question": ["prompt"],
    "answer": ["canonical_solution"],
    "test": ["test"],
    "entry_point": ["entry_point"],
}
PROMPT = """\
Complete this Python function, using only the standard library.

```python
{stub}
```

If you can write files, save the whole function, with its imports, as solution.py in the working \
folder. Otherwise reply with it in one code block."""

# As in the benchmark's own harness, the stub, the code and the tests share one namespace.
CHECK = """\
import pathlib, re, sys, textwrap, types

stub, tests = (pathlib.Path("/tests", n).read_text("utf-8") for n in ("stub.py", "tests.py"))
code = pathlib.Path("solution.py").read_text("utf-8-sig")
future = re.compile(r"(?m)^from __future__ import .*\\n")
stub, code = "".join(future.findall(code)) + stub + "\\n", future.sub("", code)
errors = []
# A whole function or an indented body, then a body that has lost all or some of its indent.
for form in (code, textwrap.indent(code, "    "), "    " + code):
    try:
        program = compile(stub + form, "<the stub and solution.py>", "exec")
        break
    except SyntaxError as error:
        errors.append(error)
else:
    raise errors[0]
module = sys.modules["solution"] = types.ModuleType("solution")
exec(program, vars(module))
exec(compile(tests, "/tests/tests.py", "exec"), vars(module))
module.check(module.{entry_point})
"""


class HumanEval(Benchmark):
    name = "humaneval"
    id_prefix = "humaneval_"
    fixed_scorer = True

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        required = ("question", "test", "entry_point")
        rows = load_rows(
            source or HUB_ID, ROLES, options, required=required, sample=SAMPLES / self.name
        )
        ids = rows.ids(lambda row: self.id_prefix + _number(row))
        return [Dataset(ids, lambda n: _task(ids[n], rows.all[n]), "check", info=rows.info)]


def _number(row: DataRow) -> str:
    return row.text("id").rpartition("/")[2] or str(row.number)


def _code(row: DataRow, role: str) -> str:
    """A cell as it was stored, since its first line's indent matters."""
    row.text(role, required=role != "answer")
    return str(row.value(role) or "")


def _task(task_id: str, row: DataRow) -> Task:
    stub, tests = _code(row, "question"), _code(row, "test")
    entry_point = row.text("entry_point", required=True)
    if not entry_point.isidentifier() or f"def {entry_point}" not in stub:
        raise row.error(f"the entry_point {entry_point!r} is no function of the prompt.")
    if "def check(" not in tests:
        raise row.error("the test must define `check(candidate)`.")
    check = Check.python(
        CHECK.format(entry_point=entry_point),
        files={"stub.py": stub, "tests.py": tests},
        reply_file="solution.py",
        solution=_code(row, "answer") or None,
    )
    return Task(
        task_id,
        PROMPT.format(stub=stub.strip("\n")),
        question=stub,
        environment=Environment(),
        check=check,
        metadata={"dataset_id": row.text("id")},
    )
