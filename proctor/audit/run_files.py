"""Auditing the files that describe a whole run: its digest, plans, summaries and preflight."""

import math
from collections.abc import Iterator
from pathlib import Path

import msgspec

from proctor.audit.findings import Finding
from proctor.core.files import safe_name
from proctor.core.record import Json
from proctor.core.summary import Summary
from proctor.store import MANIFEST, SUMMARY, Cell, digest, wire_log
from proctor.witness import preflight

_RESTORE = "Restore the run from a copy."


def audit_digest(run_dir: Path, now: digest.RunDigest, *, required: bool) -> Iterator[Finding]:
    """Each file that is not as it was when the run's digest was saved."""

    def finding(file: str, message: str) -> Finding:
        return Finding(kind="digest", message=f"{file} {message}", file=file)

    try:
        sealed = digest.saved(run_dir)
    except (msgspec.DecodeError, UnicodeDecodeError):
        yield finding(digest.FILE, f"cannot be read. {_RESTORE}")
        return
    if sealed is None:
        if required:
            yield finding(digest.FILE, "is missing. If the run was killed, resume it.")
    elif sealed.digest != digest.digest_of(sealed.files):
        yield finding(digest.FILE, f"has been changed. {_RESTORE}")
    else:
        for file in sorted(sealed.files.keys() | now.files.keys()):
            before, after = sealed.files.get(file), now.files.get(file)
            if before != after:
                how = "changed" if before and after else "added" if after else "removed"
                yield finding(file, f"was {how} after the run had ended. {_RESTORE}")


def audit_plan(cell: Cell) -> Iterator[Finding]:
    """Where the plan contradicts itself, or leaves out a row that was attempted."""
    manifest, ids = cell.manifest, cell.manifest.expected_task_ids
    counts = (manifest.expected_task_count, manifest.expected_sample_count, len(set(ids)))
    messages = []
    if counts != (len(ids), len(ids) * manifest.num_samples, len(ids)):
        messages.append("The manifest's counts are not those of its list of rows.")
    if manifest.cell != cell.name:
        messages.append(f"The manifest is that of {manifest.cell}.")
    planned = set(map(safe_name, ids))
    entries = [*cell.path.glob("tasks/*.json"), *cell.path.glob(f"{wire_log.FOLDER}/*")]
    names = {entry.name if entry.is_dir() else entry.stem for entry in entries}
    if unplanned := sorted(name for name in names - planned if not name.startswith(".")):
        listed = ", ".join(unplanned[:5]) + f" and {len(unplanned) - 5} more" * (len(unplanned) > 5)
        messages.append(f"Rows were attempted that the manifest does not plan: {listed}.")
    for message in messages:
        file = f"{cell.name}/{MANIFEST}"
        yield Finding(kind="plan", message=f"{message} {_RESTORE}", cell=cell.name, file=file)


def audit_summary(cell: Cell, fresh: Summary) -> Iterator[Finding]:
    file = f"{cell.name}/{SUMMARY}"
    if (saved := cell.saved_summary()) is None:
        message = "The summary is missing or cannot be read. Resume the run to write it."
    else:
        differences = list(_differences(saved, fresh, ""))
        if not differences:
            return
        more = f", and {len(differences) - 3} more" * (len(differences) > 3)
        message = (
            f"The summary does not follow from the records: {'; '.join(differences[:3])}{more}."
        )
    yield Finding(kind="summary", message=message, cell=cell.name, file=file)


def _differences(saved: object, fresh: object, path: str) -> Iterator[str]:
    """Each figure that the saved summary states, and that the records do not bear out."""
    if isinstance(saved, dict) and isinstance(fresh, dict):
        for key, value in saved.items():
            yield from _differences(value, fresh.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(saved, list) and isinstance(fresh, list) and len(saved) == len(fresh):
        for one, other in zip(saved, fresh, strict=True):
            yield from _differences(one, other, path)
    elif saved != fresh:
        close = isinstance(saved, float) and isinstance(fresh, float)
        if not (close and math.isclose(saved, fresh, abs_tol=1e-12)):  # type: ignore[arg-type]
            yield f"{path} is {saved!r:.60}, not {fresh!r:.60}"


def audit_preflight(cell: Cell) -> Iterator[Finding]:
    """For a cell whose records say that the server showed that it takes in images."""
    file = preflight.file_name(cell.manifest.model_name)
    try:
        evidence = msgspec.json.decode((cell.run_dir / file).read_bytes(), type=Json)
        status = preflight.status_of(evidence)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        message = "The evidence of the image preflight is missing or cannot be read."
    else:
        if status == evidence.get("status") != "dropped":
            return
        message = "The preflight's evidence does not show that the server took in images."
    yield Finding(kind="preflight_evidence", message=f"{message} {_RESTORE}", file=file)
