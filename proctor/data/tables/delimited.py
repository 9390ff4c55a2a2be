"""CSV and TSV, with any usual separator, and perhaps a title above the header."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from proctor.core.errors import DataError
from proctor.core.text import MAX_BYTES
from proctor.data.tables.table import Needed, TextTable, column_key, has_columns

_SEPARATORS = ",\t;|"
_HEADER_LINES = 50
_FENCE = re.compile(r"```\w*")


class _Header(NamedTuple):
    line_number: int
    separator: str
    names: list[str]


class DelimitedTable(TextTable):
    header_advice = (
        " If its first line is a question, the file has no header: name its columns, as in "
        "--data-header question,answer or --data-header question,A,B,C,D,answer."
    )

    def __init__(self, path: Path, text: str, needed: Needed, names: Sequence[str] = ()) -> None:
        super().__init__(path)
        # The default of 128 KB is too small for a cell that holds an image.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
        lines = text.split("\n")
        self._header = (
            _given_header(path, lines, names) if names else _find_header(path, lines, needed)
        )
        self._add_columns(self._header.names)
        try:
            self._read(lines, quoted=True)
        except DataError as error:
            if self._header.separator != "\t":
                raise
            # Many programs write TSV with no quoting, so that a cell may begin with a quote.
            try:
                self._read(lines, quoted=False)
            except DataError:
                raise error from None

    def _records(self, lines: list[str], quoted: bool) -> dict[int, list[str]]:
        """The cells of each record below the header, by the line on which it starts."""
        # A lenient reader would run a cell with a lost quote into its neighbours.
        reader = csv.reader(
            (f"{line}\n" for line in lines[self._header.line_number :]),
            delimiter=self._header.separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        records, number = {}, self._header.line_number + 1
        try:
            for cells in reader:
                records[number] = cells
                number = self._header.line_number + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.path.name}, line {number}: the quotes of this row do not pair up "
                f'({error}). Close the open quote, and write a quote inside a cell as "".'
            ) from None
        return records

    def _read(self, lines: list[str], *, quoted: bool) -> None:
        keys = [column_key(name) for name in self._header.names]
        width = max(at for at, key in enumerate(keys, 1) if key)
        records = {n: row for n, row in self._records(lines, quoted).items() if _is_row(row, keys)}
        line = self._header.line_number
        header = f"the header on line {line}" if line else "--data-header"
        is_uneven = len(set(map(len, records.values()))) > 1
        for number, cells in records.items():
            # Spare empty cells are harmless on every row, but on one they mean shifted cells.
            is_long = any(map(str.strip, cells[width:])) or (is_uneven and len(cells) > len(keys))
            if is_long or (len(cells) < width and not quoted):
                raise DataError(
                    f"{self.path.name}, line {number}: {len(cells)} cells, but {header} names "
                    f"{width}. Put a cell that holds "
                    f"{self._header.separator!r} in double quotes, and give every column a name."
                )
        if short := [number for number, cells in records.items() if len(cells) < width]:
            self.warnings.append(
                f"{self.path.name}, line {short[0]}: fewer cells than the header's {width}. "
                "In every such row, the last columns were taken as empty."
            )
        self._line_numbers = list(records)
        self._rows = [
            {key: cell for key, cell in zip(keys, cells, strict=False) if key}
            for cells in records.values()
        ]


def _is_row(cells: list[str], keys: list[str]) -> bool:
    """Whether a record is not blank, a code fence, or the header of a second, joined file."""
    filled = [cell.strip() for cell in cells if cell.strip(" \t\n\xa0\x1a")]
    if not filled or (len(filled) == 1 and _FENCE.fullmatch(filled[0])):
        return False
    return sum(map(len, cells)) > 4096 or [column_key(cell) for cell in cells] != keys


def _given_header(path: Path, lines: list[str], names: Sequence[str]) -> _Header:
    """The names, with the separator that splits most of the first rows into as many cells."""
    head = [f"{line[:16384]}\n" for line in lines[:_HEADER_LINES]]
    fitting = {
        separator: sum(len(cells) == len(names) for cells in csv.reader(head, delimiter=separator))
        for separator in "\t,;|"
    }
    if not any(fitting.values()):
        raise DataError(
            f"No row of {path.name} has the {len(names)} cells that --data-header names. Give a "
            "name for each column."
        )
    return _Header(0, max(fitting, key=fitting.__getitem__), list(names))


def _find_header(path: Path, lines: list[str], needed: Needed) -> _Header:
    """The first line that names the needed columns."""
    candidates = [
        _Header(number, separator, names)
        for number, line in enumerate(lines[:_HEADER_LINES], 1)
        for separator in _SEPARATORS
        for names in csv.reader([line[:16384]], delimiter=separator, skipinitialspace=True)
        if any(map(column_key, names))
    ]
    if not candidates:
        raise DataError(f"{path.name} has no header. Put the column names on its first line.")
    candidates.sort(key=lambda header: (header.line_number, -len(header.names)))
    naming = [header for header in candidates if needed and has_columns(header.names, needed)]
    naming = naming or [
        header
        for header in candidates
        if needed and header.names[1:] and has_columns(header.names, needed[:1])
    ]
    # Without one, the error about the missing column should list the likeliest names.
    widths = {(header.line_number, header.separator): len(header.names) for header in candidates}
    fitting = [
        header
        for header in candidates
        if widths.get((header.line_number + 1, header.separator)) == len(header.names) > 1
    ]
    return (naming or fitting or candidates)[0]
