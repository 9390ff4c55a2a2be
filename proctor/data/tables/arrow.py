"""Arrow files, as `datasets` keeps them in its cache and writes them with `save_to_disk`."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from proctor.core.errors import DataError
from proctor.data.tables.parquet import holds_bytes
from proctor.data.tables.table import Blob, Cells, Table, column_key


class ArrowTable(Table):
    """The file is mapped, so a cell's bytes are not read until they are used."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            mapped = pa.memory_map(str(path))
            is_stream = mapped.read_at(6, 0) != b"ARROW1"
            mapped.seek(0)
            table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(mapped).read_all()
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"{path.name} is not a whole Arrow file ({error}). Save or download it again."
            ) from None
        self._add_columns(table.column_names)
        self._length: int = table.num_rows
        self._arrays = dict(zip(map(column_key, table.column_names), table.columns, strict=True))
        self._heavy = {key for key, array in self._arrays.items() if holds_bytes(array.type)}

    def __len__(self) -> int:
        return self._length

    def scan(self, keys: Collection[str], images: Collection[str] = ()) -> Iterator[Cells]:
        light = {key: self._arrays[key] for key in (self._arrays.keys() - self._heavy) & {*keys}}
        for index in range(len(self)):
            yield {key: array[index].as_py() for key, array in light.items()}

    def image(self, index: int, key: str, scanned: Any) -> Any:
        return _lazily(self._arrays[key][index]) if key in self._arrays else None

    def image_sizes(self, images: Collection[str]) -> list[int]:
        return [self._arrays[key].nbytes for key in images if key in self._arrays]


def _lazily(cell: Any) -> Any:
    if not cell.is_valid:
        return None
    if hasattr(cell.type, "value_type") and not pa.types.is_dictionary(cell.type):
        return [_lazily(item) for item in cell]
    if hasattr(cell, "as_buffer") and cell.as_buffer().size < 4096:
        return cell.as_py()
    return Blob(cell.as_py)
