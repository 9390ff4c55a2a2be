"""Reading how a row is scored: its own scorer, its rubric or schema, and whether it must pass."""

from difflib import get_close_matches
from typing import Any, NamedTuple

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.data.columns import is_filled
from proctor.data.quiz.layout import Layout
from proctor.data.rows import DataRow, Rows
from proctor.data.values import unpacked, with_numbers

ROLES = ("scorer", "rubric", "schema", "must_pass")
WHOLE_REPLY_SCORERS = ("contains", "regex", "json_schema", "rubric", "tool_calls")
"""They read no final answer, so the prompt asks for none."""

_SCORER_OF = {"criteria": "rubric", "schema": "json_schema"}
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "x"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False),
}


class RowScoring(NamedTuple):
    scorer: str
    rubric: dict[str, Any]
    must_pass: bool

    @property
    def implied_scorer(self) -> str:
        """What scores the row if it names no scorer and has no reference."""
        return next((name for key, name in _SCORER_OF.items() if key in self.rubric), "")


def without_namesake(rows: Rows, layout: Layout) -> Layout:
    """Leave out, with a warning, a `scorer` column of other things, such as people's names."""
    if not layout["scorer"] or "scorer" in rows.columns.given:
        return layout
    key, known = layout["scorer"][0], registry.names("scorers")
    texts = {row.text("scorer", key=key) for row in rows.all} - {""}
    # A misspelt scorer is still meant as one, and is refused later.
    if not texts or any(":" in t or get_close_matches(t, known, cutoff=0.8) for t in texts):
        return layout
    rows.info.warnings.append(
        f"The column {rows.columns.names[key]!r} is not used, because none of its cells, such as "
        f"{min(texts)[:40]!r}, names a scorer."
    )
    return layout | {"scorer": []}


def read_scoring(row: DataRow, layout: Layout, *, is_remote: bool) -> RowScoring:
    """Raises DataError."""
    scorer, marked = (
        row.text(role, key=layout[role][0]) if layout[role] else ""
        for role in ("scorer", "must_pass")
    )
    if marked.lower() not in _TRUTHS:
        raise row.error(f"must_pass is {marked[:40]!r}. Give true or false.")
    if is_remote and ":" in scorer:
        raise row.error(f"a hub dataset may not name code to run, as the scorer {scorer!r} does.")
    try:
        if scorer:
            registry.check("scorers", scorer)
    except ProctorError as error:
        raise row.error(f"{error} To leave this column out, give --data-column scorer=.") from None
    rubric: dict[str, Any] = {}
    for role, field in (("rubric", "criteria"), ("schema", "schema")):
        for cell in filter(is_filled, map(row.cells.get, layout[role][:1])):
            value = with_numbers(unpacked(cell))  # The scorer says whether it can use a text.
            is_whole = role == "rubric" and isinstance(value, dict) and value.keys() & _SCORER_OF
            rubric |= value if is_whole else {field: value}
    return RowScoring(scorer, rubric, _TRUTHS[marked.lower()])
