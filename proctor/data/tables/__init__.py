"""Reading rows from the files that people have: CSV, TSV, JSON, JSONL, Parquet and Arrow."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from proctor.core.errors import DataError
from proctor.core.text import first_bytes, read_text
from proctor.data.tables.delimited import DelimitedTable
from proctor.data.tables.json_rows import JsonTable
from proctor.data.tables.table import Blob, Cells, Needed, Table, cell_text, column_key

__all__ = ["Blob", "Cells", "Table", "cell_text", "column_key", "read_table"]

SUFFIXES = (".parquet", ".arrow", ".jsonl", ".ndjson", ".csv", ".tsv", ".json")
"""In order of preference, where a folder holds the same rows in several forms."""


def table_suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def read_table(
    path: Path,
    needed: Needed = (),
    *,
    repair: Callable[[str], str] | None = None,
    keep_blank: bool = False,
    header: Sequence[str] = (),
) -> Table:
    """Open a file of rows, whose format its content decides. Raises DataError.

    The `needed` columns tell a CSV's header from a title above it. `repair` rewrites a CSV's text
    before it is parsed. `keep_blank` keeps a JSON object whose values are all empty. `header` names
    the columns of a CSV that does not.
    """
    head, suffix = first_bytes(path), table_suffix(path.name)
    if head.startswith(b"PAR1") or suffix == ".parquet":
        from proctor.data.tables.parquet import ParquetTable

        return ParquetTable(path)
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        from proctor.data.tables.arrow import ArrowTable

        return ArrowTable(path)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(
            f"{path.name} is a workbook or a zip archive. Save it as CSV UTF-8, or unpack it."
        )
    warnings: list[str] = []
    text = read_text(path, warnings)
    table: Table
    if suffix in (".jsonl", ".ndjson"):
        table = JsonTable(path, text, needed[:1], keep_blank)
    elif suffix == ".json" or re.match(r'\s*(\[\s*)?\{\s*"', text):
        table = JsonTable(path, text, needed or None, keep_blank)
    else:
        table = DelimitedTable(path, repair(text) if repair else text, needed, header)
    if isinstance(table, JsonTable) and path.name.startswith("BFCL_"):
        _add_bfcl_answers(table)
    table.warnings[:0] = warnings
    return table


def _add_bfcl_answers(table: JsonTable) -> None:
    """BFCL keeps its answers in a file of the same name, and has none where no call is right."""
    key = table.path.parent / "possible_answer" / table.path.name
    if key.is_file():
        rows = JsonTable(key, read_text(key), [["id"]], keep_blank=False).scan(())
        answers = {row.get("id"): row.get("ground_truth") for row in rows}
        table.add_column("ground_truth", lambda row: answers.get(row.get("id")))
    elif "irrelevance" in table.path.name:
        table.add_column("ground_truth", lambda row: "[]")
