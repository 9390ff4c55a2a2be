"""From what `--data` says to files on this machine: a file, a folder or a hub dataset."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from proctor.core.errors import DataError
from proctor.data import hub, layout
from proctor.data.tables import table_suffix

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif")


def locate(source: str, pick: hub.Pick) -> hub.Snapshot:
    """The file that `source` names, or what `pick` wants of a folder or a hub dataset."""
    path = Path(source).expanduser().absolute()
    if hub.is_hub_id(source):
        return hub.fetch(source, pick)
    if path.is_dir():
        return hub.local_snapshot(path.resolve().name, path, pick)
    if path.is_file():
        return hub.Snapshot(path.resolve().name, path.parent, [path.name])
    raise DataError(
        f"{source} does not exist (looked from {Path.cwd()}). Give a file, a folder, a hub id such "
        "as OWNER/NAME, or `sample`."
    )


def locate_tables(source: str, config: str, split: str) -> hub.Snapshot:
    """The files of one config and split, and the images that they may name."""
    prepared = partial(
        hub.prepared_by_datasets, source, config, [split] if split else layout.SPLITS
    )
    try:
        return locate(source, partial(_pick, config, split))
    except layout.NoTables:
        if not hub.is_hub_id(source):
            raise
        return prepared(offline=False)
    except hub.HubUnavailable as unavailable:
        # A copy that `datasets` made outlives the files that it was made from.
        try:
            return prepared(offline=True)
        except DataError:
            raise unavailable from None


def _pick(config: str, split: str, where: str, names: Sequence[str], card: str) -> list[str]:
    files = layout.choose(where, names, card, config, split)
    if table_suffix(files[0]) in (".parquet", ".arrow"):
        return files
    return [*files, *(name for name in names if name.lower().endswith(IMAGE_SUFFIXES))]
