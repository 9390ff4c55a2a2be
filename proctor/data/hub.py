"""Fetching a dataset's files from the Hugging Face Hub, or finding them in its cache."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError

Pick = Callable[[str, Sequence[str], str], Sequence[str]]
"""Given a dataset's name, its file names and its README, names the files wanted."""

_HUB_ID = re.compile(r"(?:hf://datasets/)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")
_FILE_SUFFIX = re.compile(r"\.(parquet|arrow|jsonl?|ndjson|[ct]sv|txt|gz|xlsx?)$", re.IGNORECASE)
_CARD = "README.md"
_TIMEOUT = 20


class HubUnavailable(DataError):
    """The hub gave no files, and its cache has none."""


@dataclass(frozen=True)
class Snapshot:
    name: str
    folder: Path
    files: Sequence[str]
    """The picked files, relative to `folder`."""
    revision: str | None = None
    warnings: Sequence[str] = ()

    @property
    def public_name(self) -> str:
        """The hub id of a folder in the hub's cache, else `name`."""
        repo = self.folder.parent.parent.name
        if self.folder.parent.name == "snapshots" and repo.startswith("datasets--"):
            return repo.removeprefix("datasets--").replace("--", "/", 1)
        return self.name


def is_hub_id(source: str) -> bool:
    """Whether `source` reads as OWNER/NAME or OWNER/NAME@REVISION, and is no path here."""
    if source.startswith("hf://"):
        return bool(_HUB_ID.fullmatch(source))
    match = _HUB_ID.fullmatch(source)
    return bool(match and not _FILE_SUFFIX.search(match["repo"]) and not Path(source).exists())


def _split_id(source: str) -> tuple[str, str | None]:
    match = _HUB_ID.fullmatch(source)
    assert match, source
    return match["repo"], match["revision"] and match["revision"].removesuffix("?")


def local_snapshot(name: str, folder: Path, pick: Pick) -> Snapshot:
    """Pick files from a folder: a user's own, a clone, or one of the hub's cache."""
    if (folder / "snapshots").is_dir() and folder.name.startswith("datasets--"):
        folder = max(folder.glob("snapshots/*"), key=os.path.getmtime, default=folder)
    names = sorted(path.relative_to(folder).as_posix() for path in _files_under(folder))
    card = (folder / _CARD).read_text("utf-8-sig", "replace") if _CARD in names else ""
    return Snapshot(name, folder, pick(name, names, card), _commit(folder.resolve()))


def _commit(folder: Path) -> str | None:
    return folder.name if re.fullmatch(r"[0-9a-f]{40}", folder.name) else None


def _files_under(folder: Path, depth: int = 0) -> list[Path]:
    found = []
    for path in folder.iterdir():
        if path.name.startswith((".", "__")):
            continue
        if path.is_file():
            found.append(path)
        elif path.is_dir() and depth < 5:
            found += _files_under(path, depth + 1)
    return found


def fetch(source: str, pick: Pick) -> Snapshot:
    """Download the picked files of one revision. If the hub will not serve, use a cached copy.

    A revision that ends in `?` is a benchmark's pin. Another may stand in for it, with a warning.
    """
    try:
        return _fetch(source, pick)
    except HubUnavailable:
        if not source.endswith("?"):
            raise
    repo, pin = _split_id(source)
    found = _fetch(repo, pick)
    note = f"The pinned revision {pin:.12} of {repo} cannot be had, so this is {found.revision}."
    return replace(found, warnings=[*found.warnings, note])


def _fetch(source: str, pick: Pick) -> Snapshot:
    from huggingface_hub import constants

    repo, revision = _split_id(source)
    try:
        return _download(repo, revision, pick)
    except DataError:
        raise
    except Exception as error:  # noqa: BLE001  Its HTTP library differs from release to release.
        cause, advice = _explain(repo, error)
    for folder in _cached_folders(repo, revision):
        note = f"{cause}, so the cached revision {folder.name[:12]} was used."
        with suppress(DataError):
            found = local_snapshot(repo, folder, pick)
            return found if constants.HF_HUB_OFFLINE else replace(found, warnings=[note])
    raise HubUnavailable(f"{cause}, and no whole copy is cached. {advice}")


def availability(source: str) -> str:
    """Says that a dataset can be had, without downloading it. Raises HubUnavailable."""
    from huggingface_hub import HfApi

    repo, revision = _split_id(source)
    if _cached_folders(repo, None if source.endswith("?") else revision):
        return f"{repo} is in the hub's cache"
    try:
        HfApi().auth_check(repo, repo_type="dataset")
    except Exception as error:  # noqa: BLE001  Its HTTP library differs from release to release.
        raise HubUnavailable(". ".join(_explain(repo, error))) from None
    return f"{repo} can be downloaded"


def _download(repo: str, revision: str | None, pick: Pick) -> Snapshot:
    from huggingface_hub import HfApi, hf_hub_download

    info = HfApi().dataset_info(repo, revision=revision, timeout=_TIMEOUT)

    def get(name: str) -> Path:
        # By commit, so that every file is of one revision and a cached one costs no request.
        return Path(hf_hub_download(repo, name, repo_type="dataset", revision=info.sha))

    names = sorted(file.rfilename for file in info.siblings or ())
    card = get(_CARD).read_text("utf-8-sig", "replace") if _CARD in names else ""
    files = pick(repo, names, card)
    # The first goes alone, so that a refusal costs one request.
    folder = get(files[0]).parents[files[0].count("/")]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(get, files[1:]))
    return Snapshot(repo, folder, files, info.sha)


def _cached_folders(repo: str, revision: str | None) -> list[Path]:
    """The cached snapshots that may stand for `revision`, newest first."""
    from huggingface_hub import constants, scan_cache_dir

    # Downloads by commit leave `refs/main` as it was, so the newest is a better guess than that.
    cache = Path(constants.HF_HUB_CACHE)
    cached = scan_cache_dir(cache).repos if cache.is_dir() else frozenset()
    folders = [
        copy.snapshot_path
        for entry in cached
        if (entry.repo_type, entry.repo_id) == ("dataset", repo)
        for copy in entry.revisions
        if revision in copy.refs or copy.commit_hash.startswith(revision or "")
    ]
    return sorted(folders, key=os.path.getmtime, reverse=True)


def _explain(repo: str, error: Exception) -> tuple[str, str]:
    from huggingface_hub import constants, errors, get_token

    local = "give a local copy with --data BENCHMARK=PATH, or try --data sample"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if constants.HF_HUB_OFFLINE:
        return (
            f"{repo} cannot be downloaded in offline mode",
            f"Unset HF_HUB_OFFLINE, point HF_HOME at a cache that has it, {local}.",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo} has no such revision", "Check what follows the @."
    is_gated = isinstance(error, errors.GatedRepoError)
    if isinstance(error, errors.RepositoryNotFoundError) and not is_gated:
        return (
            f"{repo} is neither a path here nor a dataset on the hub",
            "Check the name, or set HF_TOKEN if the dataset is private.",
        )
    if is_gated or status in (401, 403):
        problem = "your token has no access to it" if get_token() else "no token is set"
        return (
            f"{repo} is gated and {problem}",
            f"Accept its terms at https://huggingface.co/datasets/{repo}, create a read token at "
            "https://huggingface.co/settings/tokens, and set HF_TOKEN to it.",
        )
    detail = f"HTTP {status}" if status else f"{type(error).__name__}: {str(error)[:150]}"
    return (
        f"{repo} could not be downloaded ({detail})",
        f"Check the network and HF_ENDPOINT, {local}.",
    )


def prepared_by_datasets(
    source: str, config: str, splits: Sequence[str], *, offline: bool
) -> Snapshot:
    """Have `datasets` build, or find in its own cache, the first of `splits` that there is."""
    import datasets

    repo, revision = _split_id(source)
    revision = None if offline and source.endswith("?") else revision
    was_offline = datasets.config.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = was_offline or offline
    try:
        built: Any = datasets.load_dataset(repo, config or None, revision=revision)
    except Exception as error:
        raise DataError(f"`datasets` cannot load {repo}: {str(error)[:300]}") from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    split = next((name for name in splits if name in built), None)
    if split is None:
        raise DataError(f"{repo} has the splits {', '.join(built)}. Choose one with --data-split.")
    paths = [Path(file["filename"]) for file in built[split].cache_files]
    return Snapshot(repo, paths[0].parent, [path.name for path in paths], _commit(paths[0].parent))
