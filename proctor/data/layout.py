"""Which files of a dataset's folder or repository hold the chosen config and split."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from proctor.core.errors import DataError
from proctor.data.tables import SUFFIXES, column_key, table_suffix

SPLITS = ("test", "validation", "valid", "val", "dev", "train")
"""In order of preference."""

_BOOKKEEPING = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})")


class NoTables(DataError):
    """There is not one file of rows."""


class NoSuchSplit(DataError):
    """There are rows, but of other splits."""


def choose(where: str, names: Sequence[str], card: str, config: str, split: str) -> list[str]:
    """The files to read, in order. `card` is the README, whose header may declare them."""
    tables = [
        name
        for name in names
        if table_suffix(name) in SUFFIXES and PurePosixPath(name).name not in _BOOKKEEPING
    ]
    if not tables:
        raise NoTables(
            f"{where} holds no data files: its folders are empty, as after a download that was "
            "interrupted or a clone without Git LFS. Download it again, or give a file of rows."
        )
    declared = _declared(where, tables, card, config)
    splits = declared or _by_split(_of_config(where, tables, config), split)
    wanted = [split] if split else [*SPLITS, *splits]
    chosen = next((name for name in wanted if name in splits), None)
    if chosen is None:
        raise NoSuchSplit(
            f"{where} has no split {split!r}. Give --data-split one of: {', '.join(splits)}."
        )
    files = splits[chosen]
    if not files:
        raise DataError(
            f"{where} has no data files for {config or chosen!r}: that folder is empty or missing. "
            "Download it again, or choose another with --data-config."
        )
    best = min((table_suffix(name) for name in files), key=SUFFIXES.index)
    files = sorted((name for name in files if table_suffix(name) == best), key=_natural)
    _require_whole_shards(where, files, declared=bool(declared))
    return files


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _declared(where: str, tables: list[str], card: str, config: str) -> dict[str, list[str]]:
    if "configs:" not in card:
        return {}
    import yaml
    from huggingface_hub import RepoCard

    try:
        entries = RepoCard(card).data["configs"]
        configs = {str(entry.get("config_name", "default")): entry for entry in entries}
        defaults = [
            name
            for name, entry in configs.items()
            if name == "default" or entry.get("default") in (True, "true") or len(configs) == 1
        ]
        name = config or next(iter(defaults), "")
        if name not in configs and list(configs) != ["default"]:
            lack = f"no config {config!r}" if config else "several configs"
            raise DataError(
                f"{where} has {lack}. Give --data-config one of: {', '.join(map(repr, configs))}."
            )
        return _files_by_split(configs.get(name) or configs["default"], tables)
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError):
        # A card that cannot be understood leaves the file names to go by.
        return {}


def _files_by_split(entry: dict[str, Any], tables: list[str]) -> dict[str, list[str]]:
    base = str(entry.get("data_dir") or "").strip("/")

    def matching(patterns: str | list[str]) -> list[str]:
        globs = [patterns] if isinstance(patterns, str) else patterns
        # fnmatch's star already crosses folders.
        globs = [str(PurePosixPath(base, glob)).replace("**/", "*") for glob in globs]
        return [name for name in tables if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]

    files = entry.get("data_files")
    if files is None:
        return _by_split(matching("*"), "")
    if isinstance(files, list) and all(isinstance(item, dict) for item in files):
        return {str(item["split"]): matching(item["path"]) for item in files}
    return {"train": matching(files)}


def _of_config(where: str, tables: list[str], config: str) -> list[str]:
    if not config:
        return tables
    own = [name for name in tables if column_key(config) in map(column_key, _parts(name))]
    # Without a folder for each config, the folder itself is one.
    loose = [name for name in tables if set(_parts(name)[:-1]) <= {"data", *SPLITS}]
    if not own and not loose:
        others = ", ".join(sorted({repr(name.partition("/")[0]) for name in tables}))
        raise DataError(
            f"{where} has no data files for {config!r}: that folder is empty or missing. "
            f"Download it again, or give --data-config one of: {others}."
        )
    return own or loose


def _parts(name: str) -> list[str]:
    return [*name.split("/")[:-1], PurePosixPath(name).name.partition(".")[0]]


def _by_split(tables: list[str], asked: str) -> dict[str, list[str]]:
    splits = defaultdict(list)
    for name in tables:
        words = f"_{column_key(name)}_"
        found = (split for split in (asked, *SPLITS) if split and f"_{column_key(split)}_" in words)
        splits[next(found, "")].append(name)
    # As on the hub, files whose names tell no split are the `train` split, if nothing else is.
    unnamed = splits.pop("", [])
    return dict(splits) or {"train": unnamed}


def _require_whole_shards(where: str, files: list[str], *, declared: bool) -> None:
    families = defaultdict(list)
    for name in files:
        stem = _SHARD.split(name)[0] if _SHARD.search(name) else re.sub(r"\d+(?=\D*$)", "", name)
        families[stem].append(name)
    if len(families) > 1 and not declared:
        some = ", ".join(members[0] for members in list(families.values())[:4])
        raise DataError(
            f"{where} holds several tables ({some}). Give one file, or choose with --data-config."
        )
    for members in families.values():
        shard = _SHARD.search(members[0])
        if shard and len(members) != int(shard[2]):
            raise DataError(
                f"{where} has {len(members)} of the {int(shard[2])} files like {members[0]}. "
                "Download it again."
            )
