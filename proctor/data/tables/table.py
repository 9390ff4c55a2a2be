"""What every file of rows looks like once it is open."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError

Cells = dict[str, Any]
"""One row, by `column_key`. An empty cell is None, "" or absent."""
Needed = Sequence[Collection[str]]
"""For each column that must be there, the names that it may have."""


@dataclass(frozen=True, slots=True)
class Blob:
    """Stands in a row for a cell that holds an image, which is not read until it is wanted."""

    read: Callable[[], Any]


class JsonFloat(str):
    """A JSON number with a fraction, as it was spelt: 1.50 is not 1.5."""

    __slots__ = ()


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """A column's name without regard to letter case, spaces or punctuation: `problem_id`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def has_columns(names: Iterable[str], needed: Needed) -> bool:
    keys = set(map(column_key, names)) - {""}
    return all(keys.intersection(map(column_key, spellings)) for spellings in needed)


def cell_text(value: object) -> str:
    """A cell as a person would type it. Raises ValueError for a list or an object."""
    if type(value) is str:
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        # A column of whole numbers turns into floats as soon as one cell is empty.
        return str(int(value))
    if isinstance(value, list | dict):
        raise ValueError(f"is {'a list' if isinstance(value, list) else 'an object'}, not text")
    if isinstance(value, bytes | Blob):
        raise ValueError("is binary data, not text")
    return str(value).strip()


class Table:
    """One file of rows. Any thread may read it."""

    header_advice = ""
    """What to tell a user when none of the columns is known."""

    def __init__(self, path: Path) -> None:
        self.beside: list[str] = []
        """The names of what the file holds besides its rows."""
        self.path = path
        self.columns: dict[str, str] = {}
        """Each column's name as written, by its key."""
        self.warnings: list[str] = []
        self._repeated: set[str] = set()

    def __len__(self) -> int:
        raise NotImplementedError

    def scan(self, keys: Collection[str], images: Collection[str] = ()) -> Iterator[Cells]:
        """Every row. Only `keys` are sure to be there, and no stored image is."""
        raise NotImplementedError

    def image(self, index: int, key: str, scanned: Any) -> Any:
        """An image column's cell, of which `scan` gave `scanned`. A stored image is a `Blob`."""
        return scanned

    def image_sizes(self, images: Collection[str]) -> list[int]:
        """What the file's index says of the images that `scan` leaves out."""
        return []

    def where(self, index: int) -> str:
        """How a message names a row."""
        return f"{self.path.name}, row {index + 1}"

    def find(self, *names: str) -> str:
        """The key of the first of `names` that is a column, or ""."""
        key = next((key for key in map(column_key, names) if key in self.columns), "")
        if key in self._repeated:
            raise DataError(
                f"{self.path.name} has two columns called {self.columns[key]!r}. Rename one."
            )
        return key

    def _add_columns(self, names: Iterable[str]) -> None:
        """Note the names in one header or object."""
        seen = set()
        for name in names:
            if key := column_key(name):
                if key in seen:
                    self._repeated.add(key)
                seen.add(key)
                self.columns.setdefault(key, name.strip())


class TextTable(Table):
    """Rows that were parsed from text, and are held in memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._rows: list[Cells] = []
        self._line_numbers: list[int] = []

    def __len__(self) -> int:
        return len(self._rows)

    def scan(self, keys: Collection[str], images: Collection[str] = ()) -> Iterator[Cells]:
        return iter(self._rows)

    def where(self, index: int) -> str:
        if self._line_numbers:
            return f"{self.path.name}, line {self._line_numbers[index]}"
        return super().where(index)
