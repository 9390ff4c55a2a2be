"""`load_rows`: a benchmark's rows from any source, with their columns known by role."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from proctor.core.errors import DataError
from proctor.core.record import DatasetInfo
from proctor.data import hub
from proctor.data.benchmark import distinct_ids
from proctor.data.columns import Columns, Roles, Shape, dig
from proctor.data.source import IMAGE_SUFFIXES, locate_tables
from proctor.data.tables import Cells, Table, cell_text, column_key, read_table
from proctor.data.values import image_items, image_mark, parse_options, read_image
from proctor.options import Options
from proctor.options.data import DATA_CATEGORY, DATA_COLUMN, DATA_CONFIG, DATA_HEADER, DATA_SPLIT

_IMAGE_FOLDERS = ("image", "img", "imgs", "png", "jpg", "pictures", "figures")


@dataclass(slots=True, eq=False)
class DataRow:
    """One row of a source. Any thread may read it."""

    number: int
    """Its place in the whole source, from 0."""
    cells: Cells
    _rows: Rows = field(repr=False)
    _table: Table = field(repr=False)
    _index: int = field(repr=False)

    @property
    def where(self) -> str:
        """How a message names the row, such as `quiz.csv, line 3`."""
        return self._table.where(self._index)

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.where}: {problem}")

    def value(self, role: str) -> Any:
        """A role's cell as it was stored, or None."""
        return self.cells.get(self._rows.columns.keys[role])

    def text(self, role: str, *, required: bool = False, key: str = "") -> str:
        """The text of a role's cell. `key` picks one column, where several play the role."""
        value = self.cells.get(key) if key else self.value(role)
        try:
            text = cell_text(value[0] if isinstance(value, list) and len(value) == 1 else value)
        except ValueError as error:
            raise self.error(
                f"the {role} {error}. Choose another column with --data-column {role}=NAME."
            ) from None
        if required and not text:
            raise self.error(f"the {role} is empty. Fill it in, or remove the row.")
        return text

    def options(self, *, lone: bool = False) -> tuple[str, ...]:
        """The choices that the `options` role lists. With `lone`, there may be only one."""
        try:
            return parse_options(self.value("options"), lone=lone)
        except ValueError as error:
            raise self.error(f"the options {error}.") from None

    def labels(self) -> dict[str, str]:
        """The row's subject, category and level, by which scores are split."""
        roles = filter(self._rows.columns.keys.get, ("subject", "category", "level"))
        return {role: text for role in roles if (text := self.text(role))}

    def images(self, key: str = "") -> list[Callable[[], bytes]]:
        """A reader for each image of the `image` role, or of one of the other image columns."""
        key = key or self._rows.columns.keys["image"]
        cell = self._table.image(self._index, key, self.cells.get(key))
        if key in self._rows.columns.paths:
            cell = self.cells.get(key)
        return list(map(self.image_reader, image_items(cell)))

    def image_reader(self, item: object) -> Callable[[], bytes]:
        """A reader for one image: a data URL, or the name of a file beside the data."""
        folders = self._rows.image_folders(self._table)
        return partial(read_image, item, folders, confined=self._rows.is_remote)


@dataclass(eq=False)
class Rows:
    """What `load_rows` gives."""

    columns: Columns
    image_keys: list[str]
    info: DatasetInfo
    """For `Dataset.info`. It holds the fingerprint, and takes more warnings."""
    folder: Path
    is_remote: bool
    beside: Sequence[str] = ()
    """The fields of a JSON document that stand beside its rows."""
    all: list[DataRow] = field(default_factory=list)
    """Every row, by its number."""
    kept: list[DataRow] = field(default_factory=list)
    """The rows that --data-category keeps."""

    def ids(self, name: Callable[[DataRow], str]) -> dict[int, str]:
        """`Dataset.ids` for the kept rows. A repeated name gets a number, and a warning."""
        ids = distinct_ids({row.number: name(row) for row in self.all}, self.info.warnings)
        return {row.number: ids[row.number] for row in self.kept}

    def reading(self, used: Roles | None = None) -> str:
        """For `Dataset.reading`: which columns play which role, and which are left out."""
        columns = self.columns
        used = used or {role: [key] for role, key in columns.keys.items() if key}

        def listed(keys: Sequence[str]) -> str:
            more = f" and {len(keys) - 20} more" if keys[20:] else ""
            return ", ".join(repr(columns.names[key][:40]) for key in keys[:20]) + more

        roles = "; ".join(f"{role} from {listed(keys)}" for role, keys in used.items() if keys)
        unused = columns.unused(key for keys in used.values() for key in keys)
        beside = [repr(name[:40]) for name in self.beside[:20]]
        shape = f", laid out as {columns.shape.name}" if columns.shape else ""
        return (
            f"{len(self.all):,} row{'s' * (len(self.all) != 1)} of {columns.source}{shape}.\n"
            f"  Columns used: {roles}.\n"
            f"  Columns unused: {', '.join(filter(None, (listed(unused), *beside))) or 'none'}."
        )

    def image_folders(self, table: Table) -> list[Path]:
        beside = table.path.parent
        more = (beside / name for name in (*_IMAGE_FOLDERS, table.path.stem))
        return [beside, beside / "images", self.folder, *more]


def load_rows(
    source: str | Path,
    roles: Roles,
    options: Options | None = None,
    *,
    required: Collection[str] = ("question", "answer"),
    config: str = "",
    sample: Path | None = None,
    shapes: Sequence[Shape] = (),
    image_keys: Callable[[Columns], Sequence[str]] = lambda found: [found.keys.get("image", "")],
    more_keys: Callable[[Columns], Sequence[str]] = lambda found: (),
    side_keys: Callable[[Columns], Sequence[str]] = lambda found: (),
    repair: Callable[[str], str] | None = None,
) -> Rows:
    """Read a file, a folder, a hub dataset, or `sample` for the source "sample". Raises DataError.

    The run's `options` choose the split, the categories and other columns. `shapes` are known
    layouts. `image_keys` picks the columns that hold images, `more_keys` those to read besides the
    roles', and `side_keys` those that are read but left out of the fingerprint. `repair` rewrites
    a CSV's text before it is parsed. No image is opened.
    """
    options, is_sample = options or Options(), source == "sample"
    if is_sample and sample is None:
        raise DataError("This benchmark has no sample. Give --data a file, a folder or a hub id.")
    source = str(sample if is_sample else source)
    found = locate_tables(source, config, "" if is_sample else options[DATA_SPLIT])
    mapped: dict[str, list[str]] = {}
    for role, name in () if is_sample else options[DATA_COLUMN]:
        mapped.setdefault(role, []).append(name)
    wanted = dict.fromkeys([*required, *({"answer"} & roles.keys())])
    needed = [mapped.get(role) or roles.get(role, ()) for role in wanted]
    files = [name for name in found.files if not name.lower().endswith(IMAGE_SUFFIXES)]
    header = () if is_sample else options[DATA_HEADER]
    tables = [read_table(found.folder / one, needed, repair=repair, header=header) for one in files]
    if not any(map(len, tables)):
        advice = tables[0].header_advice if tables else ""
        raise DataError(f"{found.name} has no rows. Put one question in each row.{advice}")
    columns = Columns(found.name, tables, roles, mapped, shapes)
    columns.require(*required)
    info = DatasetInfo(
        source="sample" if is_sample else found.public_name,
        revision=found.revision,
        is_sample=is_sample,
        warnings=[*found.warnings, *(warning for table in tables for warning in table.warnings)],
    )
    images = [key for key in image_keys(columns) if key]
    texts = [
        key for key in (*columns.keys.values(), *more_keys(columns)) if key not in ("", *images)
    ]
    rows = Rows(columns, images, info, found.folder, hub.is_hub_id(source), tables[0].beside)
    _fill(rows, tables, texts, side_keys(columns))
    info.rows = len(rows.all)
    rows.kept = _of_categories(rows, options[DATA_CATEGORY])
    return rows


def configs_of(source: str, options: Options) -> Sequence[str]:
    """The configs that `--data-config` asks of a user's source, or one without a name."""
    # A file or the sample has none: any that are named are another benchmark's.
    has_configs = source != "sample" and not Path(source).expanduser().is_file()
    return (has_configs and options[DATA_CONFIG]) or [""]


def _fill(rows: Rows, tables: Sequence[Table], texts: Sequence[str], side: Sequence[str]) -> None:
    """Read every row, and take the fingerprint from its cells and the sizes of its images."""
    hashed, encode = hashlib.sha256(), msgspec.json.Encoder(enc_hook=_as_text).encode
    paths = rows.columns.paths
    nested = {key: paths[key] for key in (*texts, *side, *rows.image_keys) if key in paths}
    read = [*texts, *side, *(path[0] for path in nested.values())]
    for table in tables:
        folders = rows.image_folders(table)
        for index, cells in enumerate(table.scan(read, rows.image_keys)):
            for key, (head, *path) in nested.items():
                cells[key] = dig(cells.get(head), path)
            rows.all.append(DataRow(len(rows.all), cells, rows, table, index))
            items = [item for key in rows.image_keys for item in image_items(cells.get(key))]
            marks = [image_mark(item, folders) for item in items]
            hashed.update(encode([[_as_typed(cells.get(key)) for key in texts], marks]))
    hashed.update(encode([size for table in tables for size in table.image_sizes(rows.image_keys)]))
    rows.info.fingerprint = hashed.hexdigest()[:16]


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, str) else repr(value)


def _as_typed(value: object) -> object:
    """So that a file saved in another way keeps its fingerprint."""
    return value if isinstance(value, list | dict | bytes) else cell_text(value)


def _of_categories(rows: Rows, categories: Sequence[str]) -> list[DataRow]:
    if not categories:
        return rows.all
    seen = {label for row in rows.all for label in row.labels().values()}
    for name in categories:
        if column_key(name) not in map(column_key, seen):
            raise DataError(
                f"{rows.columns.source} has no category {name!r}. Give --data-category one of: "
                f"{', '.join(sorted(seen)[:40]) or 'it has none'}."
            )
    wanted = set(map(column_key, categories))
    return [row for row in rows.all if wanted & set(map(column_key, row.labels().values()))]
