"""The API reference and the table of options say what the code says."""

import runpy
from pathlib import Path

import pytest

import proctor
from proctor import toolkit
from proctor.options import declared

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(DOCS / "make_reference.py"))


@pytest.fixture(scope="module")
def fresh(reference):
    return {path.name: text for path, text in reference["pages"]().items()}


@pytest.mark.parametrize("name", ["api.md", "options.md"])
def test_the_page_is_up_to_date(fresh, name):
    saved = (DOCS / name).read_text(encoding="utf-8")
    assert saved == fresh[name], f"docs/{name} is out of date. Run: python docs/make_reference.py"


@pytest.mark.parametrize("name", sorted(set(proctor.__all__) - {"Json"}))
def test_an_exported_name_is_there_with_its_public_members(reference, fresh, name):
    _, heading, rest = fresh["api.md"].partition(f"\n### {name}\n")
    assert heading
    thing, section = getattr(proctor, name), rest.partition("\n##")[0]
    if isinstance(thing, type) and name not in reference["SAVED"]:
        own = {one for one in (*vars(thing), *thing.__annotations__) if not one.startswith("_")}
        unlisted = reference["UNLISTED"].get(name, "").split()
        assert [member for member in own.difference(unlisted) if member not in section] == []


def test_the_page_opens_with_task_and_has_every_helper(fresh):
    assert fresh["api.md"].partition("\n## ")[2].startswith("Write an eval\n\n### Task\n")
    assert [name for name in toolkit.__all__ if f"`toolkit.{name}" not in fresh["api.md"]] == []


def test_fixtures_fields_and_methods_come_with_their_types(fresh):
    assert "- `task: Task`\\\n  This test's row." in fresh["api.md"]
    assert "- `reference: str | None = None`" in fresh["api.md"]
    assert "- `async run(task: Task, context: Context) -> Attempt | str`" in fresh["api.md"]


def test_every_option_has_a_row(fresh):
    rows = [line for line in fresh["options.md"].splitlines() if line.startswith("| `--")]
    assert len(rows) == len(declared())
    assert any(row.startswith("| `--max-requests N` | `100` | answer (adjustable)") for row in rows)
