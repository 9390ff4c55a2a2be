"""Which column, or field inside one, plays each role."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from proctor.core.errors import DataError
from proctor.data.tables import Table, column_key
from proctor.data.values import unpacked

Roles = Mapping[str, Sequence[str]]
"""The usual column names for each role, such as `question`, best first. `a.b` is a field of `a`."""

_MAIN_ROLES = ("question", "answer")
_DEEPEST = 3


@dataclass(frozen=True)
class Shape:
    """A well-known layout whose column names mean little alone, and much together."""

    name: str
    roles: Roles
    """All the columns of each role. A file has the shape if it has every one of them."""
    first_position: int | None = None
    """The number of the first option, where answers are positions."""
    asks: str = ""
    """The question, with `{}` for its cell, where the file has only a program's input."""


class MissingColumn(DataError):
    """A source lacks a column that is needed. `columns` has the keys of those that it has."""

    columns: frozenset[str] = frozenset()


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell not in (None, [], {})


def dig(cell: Any, path: Sequence[str]) -> Any:
    """The field at a path of keys. A number picks from a list, and a name from each item."""
    if not path:
        return cell
    cell = unpacked(cell)
    if isinstance(cell, dict):
        found = (value for name, value in cell.items() if column_key(str(name)) == path[0])
        return dig(next(found, None), path[1:])
    if isinstance(cell, list) and path[0].isdecimal():
        return dig(cell[int(path[0])], path[1:]) if int(path[0]) < len(cell) else None
    if isinstance(cell, list):
        return [field for item in cell if (field := dig(item, path)) is not None]
    return None


class Columns:
    """Which columns a source has, and which of them plays each role."""

    def __init__(
        self,
        source: str,
        tables: Sequence[Table],
        roles: Roles,
        mapped: Roles,
        shapes: Sequence[Shape] = (),
    ) -> None:
        self.source = source
        """How a message names the source."""
        self.files = [table.path for table in tables]
        self.names = {key: name for table in tables for key, name in table.columns.items()}
        """Each column's name as written, by its key, which is in the form `problem_id`."""
        self.paths: dict[str, list[str]] = {}
        """For each key that is a field inside a column: that column's key, then the way to it."""
        self._tables = tables
        self._opened: set[str] = set()
        self.shape = next((shape for shape in shapes if self._has(shape, roles)), None)
        self.given = set(mapped)
        """The roles that --data-column names."""
        self.mapped = {
            role: [self._named(role, name, role in roles) for name in given if name]
            for role, given in {**(self.shape.roles if self.shape else {}), **mapped}.items()
        }
        """The keys that --data-column or the shape gave, by role."""
        self.keys = {role: self._best(role, self.mapped.get(role, u)) for role, u in roles.items()}
        """The key of each role's column, or ""."""

    def require(self, *roles: str) -> None:
        """Raise DataError unless each of these roles has a column."""
        for role in roles:
            if not self.keys.get(role):
                advice = "" if any(self.keys.values()) else self._tables[0].header_advice
                error = MissingColumn(
                    f"{self.source} has no {role} column. Its columns are: {self._listed()}. "
                    f"Name the right one with --data-column {role}=COLUMN.{advice}"
                )
                error.columns = frozenset(self.names)
                raise error

    def filled(self, names: Iterable[str]) -> list[str]:
        """The keys of those columns that exist, and are not empty in every row."""
        return [key for key in self._present(names) if self.first_cell(key) is not None]

    def first_cell(self, key: str) -> Any:
        """A column's first cell that is not empty, or None."""
        return next(filter(is_filled, self.cells(key)), None)

    def unused(self, used: Iterable[str]) -> list[str]:
        """The keys of the columns and fields that are neither in `used` nor around or in one."""
        ways = [self._path(key) for key in used]
        ways_in = list(self.paths.values())

        def is_spare(path: list[str]) -> bool:
            is_opened = any(way[: len(path)] == path != way for way in ways_in)
            return not is_opened and not any(path[: len(way)] == way for way in ways)

        return [key for key in self.names if is_spare(self._path(key))]

    def _path(self, key: str) -> list[str]:
        return self.paths.get(key, [key])

    def _has(self, shape: Shape, roles: Roles) -> bool:
        own = {column_key(name) for names in shape.roles.values() for name in names}
        usual = {column_key(name) for role in _MAIN_ROLES for name in roles.get(role, ())}
        return own <= self.names.keys() and not (usual - own) & self.names.keys()

    def _named(self, role: str, name: str, is_needed: bool) -> str:
        key, path = column_key(name), [column_key(part) for part in name.split(".")]
        if not self._present([name]) and path[0] in self.names:
            self.paths[key] = path
            if self.first_cell(key) is None:
                del self.paths[key]
            else:
                self.names[key] = name
        if is_needed and key not in self.names:
            raise DataError(
                f"{self.source} has no column {name!r}. Give --data-column {role}= one of: "
                f"{self._listed()}."
            )
        return key

    def _best(self, role: str, names: Iterable[str]) -> str:
        keys = self._present(names)
        if role in _MAIN_ROLES and keys[1:]:
            usable = (key for key in keys if not isinstance(self.first_cell(key), dict | None))
            keys = [next(usable, keys[0])]
        for table in self._tables:
            table.find(*keys[:1])  # Refuses a name that two columns have.
        return keys[0] if keys else ""

    def _present(self, names: Iterable[str]) -> list[str]:
        keys = []
        for name in names:
            head = column_key(name.partition(".")[0])
            if "." in name and head in self.names and head not in self._opened:
                self._open(head)
            keys.append(column_key(name))
        return [key for key in dict.fromkeys(keys) if key in self.names]

    def _open(self, head: str) -> None:
        """Make each field of a column of objects a column of its own."""
        self._opened.add(head)
        if isinstance(self.first_cell(head), dict):
            for cell in self.cells(head):
                self._add_fields(cell, [self.names[head]])

    def _add_fields(self, cell: object, above: list[str]) -> None:
        for name, value in cell.items() if isinstance(cell, dict) else ():
            way = [*above, str(name)]
            if (key := column_key(".".join(way))) not in self.names:
                self.names[key], self.paths[key] = ".".join(way), list(map(column_key, way))
            if len(way) < _DEEPEST:
                self._add_fields(value, way)

    def cells(self, key: str) -> Iterator[Any]:
        head, *path = self._path(key)
        return (dig(row.get(head), path) for table in self._tables for row in table.scan([head]))

    def _listed(self) -> str:
        return ", ".join(name[:40] for name in list(self.names.values())[:30])
