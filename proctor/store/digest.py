"""A run's digest: one hash over its plans, records and summaries. See docs/audit.md."""

import glob
import hashlib
import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from proctor.core.errors import ProctorError
from proctor.core.files import write_json
from proctor.core.record import FORMAT_VERSION
from proctor.store import old_runs

FILE = "digest.json"

# A record holds the hashes of its artifacts and its wire log, so these cover the rest.
_COVERED = (
    "*preflight*.json",
    "readiness.json",
    "run_gates.json",
    "*/run_manifest.json",
    "*/summary.json",
    "*/tasks/*.json",
    "*/replaced/*/record.json",
)


class RunDigest(Struct, kw_only=True):
    """The digest, and the sha256 of each file that it covers, so that a change can be named."""

    format_version: int = FORMAT_VERSION
    digest: str
    files: dict[str, str]


def compute(run_dir: Path) -> RunDigest:
    """The digest of the files as they are now."""
    paths = sorted(path for pattern in _COVERED for path in glob.glob(pattern, root_dir=run_dir))  # noqa: PTH207
    files = {path: _sha256(f"{run_dir}/{path}") for path in paths}
    return RunDigest(digest=digest_of(files), files=files)


_hashed: dict[str, tuple[tuple[int, ...], str]] = {}


def _sha256(path: str) -> str:
    """A resume looks at each file twice, and most have not changed in between."""
    status = os.stat(path)  # noqa: PTH116 - a Path costs as much again.
    mark = (status.st_ino, status.st_size, status.st_ctime_ns)
    if (known := _hashed.get(path)) and known[0] == mark:
        return known[1]
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        found = hashlib.sha256(file.read()).hexdigest()
    # The file system's clock is coarse, so a file that has just been written may change unseen.
    if time.time() - status.st_ctime > 2:
        _hashed[path] = mark, found
    return found


def changed_evidence(run_dir: Path) -> list[str]:
    """The manifests and records that are not as they were sealed. None if there is no seal."""
    try:
        sealed = saved(run_dir)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return [FILE]
    if sealed is None:
        return []
    now = compute(run_dir).files
    differing = (path for path in sealed.files | now if sealed.files.get(path) != now.get(path))
    evidence = [path for path in differing if "/" in path and not path.endswith("/summary.json")]
    return evidence if sealed.digest == digest_of(sealed.files) else [FILE, *evidence]


def is_readable(file: Path) -> bool:
    try:
        msgspec.json.decode(file.read_bytes())
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True


def refusal(run_dir: Path, path: str) -> str:
    return (
        f"{run_dir / path} is not as it was when the run ended, so the run cannot be sealed "
        f"again. Restore it from a copy, or start a new run with --reuse {run_dir.name}."
    )


def require_intact(run_dir: Path) -> None:
    """Raises ProctorError, so that nothing which changes a run can hide an earlier edit."""
    if changed := changed_evidence(run_dir):
        raise ProctorError(refusal(run_dir, changed[0]))


def digest_of(files: dict[str, str]) -> str:
    """The hash of the lines that `sha256sum` prints for these files, in order of their paths."""
    lines = "".join(f"{sha256}  {path}\n" for path, sha256 in sorted(files.items()))
    return "sha256:" + hashlib.sha256(lines.encode()).hexdigest()


def seal(run_dir: Path) -> str:
    """Save and return the run's digest. Call it last, after any change to records or summaries."""
    current = compute(run_dir)
    write_json(run_dir / FILE, current)
    return current.digest


def unseal(run_dir: Path) -> None:
    """Drop the digest of a run that is about to change."""
    (run_dir / FILE).unlink(missing_ok=True)


def saved(run_dir: Path) -> RunDigest | None:
    """Raises msgspec.DecodeError if the file is damaged."""
    try:
        return old_runs.decode((run_dir / FILE).read_bytes(), "digest", RunDigest, run_dir / FILE)
    except FileNotFoundError:
        return None


def read(run_dir: Path) -> str:
    """The digest to show for a run: always that of its files as they are now."""
    return compute(run_dir).digest
