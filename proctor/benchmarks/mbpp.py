"""Rows laid out as MBPP (Austin et al., 2021): write a Python function that passes some asserts."""

from collections.abc import Sequence

from proctor import Check, DataRow, Dataset, Environment, Options, Task, load_rows
from proctor.toolkit import unpacked

ROLES = {
    "id": ["task_id", "id"],
    "question": ["text", "prompt"],
    "answer": ["code"],
    "tests": ["test_list"],
    "setup": ["test_setup_code", "test_imports"],
}
PROMPT = """\
{question}

Use Python and only its standard library. These tests must pass:

```python
{tests}
```

If you can write files, save the code as solution.py in the working folder. Otherwise reply with \
it in one code block."""

CHECK = """\
import pathlib, sys, types

module = sys.modules["solution"] = types.ModuleType("solution")
for path in ("solution.py", "/tests/tests.py"):
    exec(compile(pathlib.Path(path).read_text("utf-8-sig"), path, "exec"), vars(module))
"""


def load_mbpp(source: str, options: Options) -> Sequence[Dataset]:
    rows = load_rows(source, ROLES, options, required=("question", "tests"))
    ids = rows.ids(lambda row: f"mbpp_{row.text('id') or row.number}")
    reading = f"{rows.reading()}\n  A reply is checked by running the row's asserts."
    return [
        Dataset(ids, lambda n: _task(ids[n], rows.all[n]), "check", info=rows.info, reading=reading)
    ]


def _lines(row: DataRow, role: str) -> str:
    cell = unpacked(row.value(role)) or ""
    return "\n".join(map(str, cell)) if isinstance(cell, list) else str(cell)


def _task(task_id: str, row: DataRow) -> Task:
    question, tests = row.text("question", required=True), _lines(row, "tests")
    if "assert" not in tests:
        raise row.error("its test_list has no assert. Add one, or remove the row.")
    check = Check.python(
        CHECK,
        files={"tests.py": f"{_lines(row, 'setup')}\n{tests}\n"},
        reply_file="solution.py",
        solution=row.text("answer") or None,
    )
    prompt = PROMPT.format(question=question, tests=tests)
    return Task(task_id, prompt, question=question, environment=Environment(), check=check)
