"""JSONL, and JSON documents that hold a table."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError
from proctor.core.files import whole_characters
from proctor.data.tables.table import Cells, JsonFloat, Needed, TextTable, column_key, has_columns

# NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(parse_float=JsonFloat, parse_constant=lambda _: None, strict=False)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LISTS_IN_A_ROW = ("options", "choices", "images", "messages", "tools", "function", "rubrics")
_MESSAGE_KEYS = ({"role", "content"}, {"from", "value"})
_GAP = re.compile(r"(?:[\s,]+|(?://|#|```).*)*")


class JsonTable(TextTable):
    """A lone object that has the `needed` columns is a row, not a document."""

    def __init__(self, path: Path, text: str, needed: Needed | None, keep_blank: bool) -> None:
        super().__init__(path)
        values = list(self._values(text))
        is_document = len(values) == 1 and not _is_row(values[0][1], needed)
        if is_document:
            rows = (one for row in self._rows_of(values[0][1]) for one in _flattened(row, needed))
            values = list(enumerate(rows, 1))
        for number, item in values:
            if not isinstance(item, dict):
                raise DataError(
                    f"{path.name}, {'row' if is_document else 'line'} {number}: each row must be "
                    'an object, like {"question": "..."}.'
                )
            self._add_columns(item)
            if any(keep_blank or cell not in (None, "", [], {}) for cell in item.values()):
                self._rows.append({column_key(name): cell for name, cell in item.items()})
                if not is_document:
                    self._line_numbers.append(number)

    def add_column(self, name: str, cell_of: Callable[[Cells], object]) -> None:
        self._add_columns([name])
        for row in self._rows:
            row.setdefault(name, cell_of(row))

    def _values(self, text: str) -> Iterator[tuple[int, Any]]:
        """Each value at the top of the file, with the line on which it starts."""
        number, start, end = 1, 0, 0
        while (gap := _GAP.match(text, end)) and gap.end() < len(text):
            number += text.count("\n", start, gap.end())
            start = gap.end()
            try:
                value, after = _DECODER.raw_decode(text, start)
                if _SURROGATE.search(text, start, after):
                    value = json.loads(whole_characters(json.dumps(value, ensure_ascii=False)))
            except (ValueError, RecursionError) as error:
                # A row that is cut short shows only on the next line, so its own line is named.
                line = number if end else getattr(error, "lineno", number)
                cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
                raise DataError(
                    f"{self.path.name}, line {line}: not valid JSON ({cause}). Mend that line."
                ) from None
            end = after
            yield number, value

    def _rows_of(self, document: Any) -> list[Any]:
        if not isinstance(document, dict):
            return document if isinstance(document, list) else [document]
        parts = list(document.values())
        lists = [
            name
            for name, part in document.items()
            if isinstance(part, list) and part and all(isinstance(row, dict) for row in part)
            if column_key(name) not in _LISTS_IN_A_ROW and not _is_chat(part)
        ]
        if len(lists) > 1:
            raise DataError(
                f"{self.path.name} holds several lists of rows ({', '.join(lists)}). "
                "Save the one that you want as a file of its own."
            )
        if lists:
            self.beside = [name for name in document if name != lists[0]]
            return list(document[lists[0]])
        if any(map(_is_chat, parts)):
            return [document]
        if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
            return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
        if parts and all(isinstance(part, dict) for part in parts):
            if all(part.keys() == parts[0].keys() for part in parts) and all(
                key.isdecimal() for key in parts[0]
            ):
                # What pandas writes by default: each column by row number.
                return [{name: part[key] for name, part in document.items()} for key in parts[0]]
            return [{"id": key, **part} for key, part in document.items()]
        return [document]


def _flattened(row: Any, needed: Needed | None, depth: int = 3) -> list[Any]:
    """The rows inside a group, as SQuAD nests them, each with the fields of the groups above."""
    if not (needed and depth and isinstance(row, dict)) or has_columns(row, needed[:1]):
        return [row]
    for name, part in row.items():
        if isinstance(part, list) and part and all(isinstance(one, dict) for one in part):
            above = {key: cell for key, cell in row.items() if key != name}
            inner = [one for item in part for one in _flattened(above | item, needed, depth - 1)]
            if has_columns(inner[0], needed[:1]):
                return inner
    return [row]


def _is_chat(cell: object) -> bool:
    first = cell[0] if isinstance(cell, list) and cell else None
    first = first[0] if isinstance(first, list) and first else first  # BFCL's rounds.
    return isinstance(first, dict) and any(first.keys() >= keys for keys in _MESSAGE_KEYS)


def _is_row(value: object, needed: Needed | None) -> bool:
    if needed is None or not isinstance(value, dict):
        return False
    outermost = [[*names, *(name.partition(".")[0] for name in names)] for names in needed]
    return has_columns(value, outermost) and not all(map(_is_column, value.values()))


def _is_column(cell: object) -> bool:
    """Whether it may be a whole column: a list or, as pandas writes one, cells by row number."""
    if isinstance(cell, dict):
        return all(map(str.isdecimal, cell))
    return isinstance(cell, list) and not _is_chat(cell)
