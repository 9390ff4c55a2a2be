"""A recording: what a run asked, was told and scored, as files that a person can review.

It has a folder for each cell, with `cell.yaml` and one file for each row. It opens as a run does.
"""

import itertools
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.files import plain, safe_name, scratch_folder, write_atomically
from proctor.core.record import FORMAT_VERSION, Exchange, Json, Manifest, Record
from proctor.core.text import read_text
from proctor.options import declared
from proctor.store import wire_log
from proctor.store.artifacts import AttemptFiles
from proctor.store.cells import Cell
from proctor.store.wire_log import AttemptHeading, Call

_CELL = "cell.yaml"
_OF_THE_CELL = (
    *("cell", "benchmark_name", "setting", "agent_name", "scorer_name", "model", "model_name"),
    *("num_samples", "files"),
)
_OF_THE_ROW = ("task_id", "problem", "system_prompt", "earlier_turns", "options", "ground_truth")
_VERDICT = ("raw_output", "score", "correct", "predicted", "rationale", "metrics")
_OF_A_CALL = ("role", "name", "app", "protocol", "unsent", "images", "fault")
_OF_THE_MOMENT = frozenset(
    "created created_at completed_at system_fingerprint timings service_tier usage obfuscation "  # noqa: SIM905
    "stream stream_options logprobs top_logprobs".split()
)
"""Fields of a request or a reply that differ where what is said does not."""

Settle = Callable[[Record, Any], Any]
"""Gives a value of a record with a fixed word for each time and id in it."""


def write(cell: Cell, recording: Path, settle: Settle) -> None:
    """Put a finished cell into a recording. If it ran only some rows, the others stay."""
    manifest, folder = cell.manifest, folder_of(cell.manifest, recording)
    files = {
        f"{safe_name(task_id)}.yaml": _dump(
            [_row(cell, record, settle) for _, record in sorted(cell.read(task_id).items())]
        )
        for task_id in manifest.expected_task_ids
    }
    shaping = [o for o in declared() if o.recorded and o.affects in ("answer", "scoring")]
    settings = {o.key: manifest.settings.get(o.key, plain(o.default)) for o in shaping}
    about = {name: value for name in _OF_THE_CELL if (value := getattr(manifest, name))}
    about |= {"format_version": FORMAT_VERSION, "cell": folder.name}
    about["settings"] = {
        o.key: settings[o.key] for o in shaping if settings[o.key] != plain(o.default)
    }
    about["given"] = {
        o.name: manifest.given[o.name]
        for o in shaping
        if o.name in manifest.given and manifest.files
    }
    write_atomically(folder / _CELL, _dump({k: v for k, v in about.items() if v}))
    for name, data in files.items():
        write_atomically(folder / "rows" / name, data)
    for file in () if manifest.is_subset else list(folder.glob("rows/*.yaml")):
        if file.name not in files:
            file.unlink()


def folder_of(manifest: Manifest, recording: Path) -> Path:
    """It is not named after the test, which may be renamed."""
    parts = manifest.benchmark_name, manifest.setting, manifest.agent_name, manifest.model_name
    return recording / safe_name("-".join(filter(None, parts)))


def _row(cell: Cell, record: Record, settle: Settle) -> Json:
    calls = [
        {name: value for name in _OF_A_CALL if (value := getattr(call, name))}
        | {"request": settle(record, _lasting(call.request))}
        | ({"reply": _lasting(call.reply)} if call.reply is not None else {})
        for call in wire_log.last_tries(wire_log.calls_of(cell.run_dir, record))
    ]
    ids: dict[str, str] = {}
    _number_ids([call.get("reply") for call in calls], ids)
    row = {name: value for name in _OF_THE_ROW if (value := getattr(record, name))}
    row["calls"] = _renamed(calls, ids)
    row |= {name: settle(record, getattr(record, name)) for name in _VERDICT}
    ended = {name: why for name in ("forfeit", "ran_out_of") if (why := record.facts.get(name))}
    return row | ({"metadata": ended} if ended else {})


def _lasting(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in _OF_THE_MOMENT}


def _number_ids(value: Any, ids: dict[str, str]) -> None:
    """Give each id that the provider made up a name that it will have in every recording."""
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        if name in ("id", "call_id") and isinstance(item, str) and item:
            ids.setdefault(item, f"id{len(ids) + 1:07}")
        elif isinstance(item, dict | list) and name != "input":  # That holds a tool's arguments.
            _number_ids(item, ids)


def _renamed(value: Any, ids: dict[str, str], name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, ids, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, ids) for item in value]
    return ids.get(value, value) if isinstance(value, str) and name.endswith("id") else value


def _dump(value: object) -> bytes:
    import yaml

    class InBlocks(yaml.SafeDumper):
        def represent_scalar(
            self, tag: str, value: str, style: str | None = None
        ) -> yaml.ScalarNode:
            # A reader of YAML would turn these into line feeds, unless they are escaped.
            odd = any(mark in value for mark in "\x85\u2028\u2029")
            return super().represent_scalar(
                tag, value, '"' if odd else "|" if "\n" in value else style
            )

        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump(value, None, InBlocks, sort_keys=False, allow_unicode=True, width=100).encode()


def _load(file: Path, kind: Any) -> Any:
    import yaml

    try:
        text = read_text(file)
        return msgspec.convert(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), kind)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise _damaged(file, error) from None


def _damaged(file: Path, error: Exception) -> ProctorError:
    return ProctorError(
        f"{file} cannot be read: {' '.join(str(error).split())}. If a merge has left its marks "
        "there, restore the file, run the suite and use `proctor accept`."
    )


def is_recording(path: Path) -> bool:
    return any(path.glob(f"*/{_CELL}"))


def as_run(recording: Path) -> Path:
    """A run's folder with the recording's rows, which lasts as long as this process."""
    files = sorted(recording.glob("*/**/*.yaml"))
    return _as_run(recording.resolve(), tuple((file, file.stat().st_mtime_ns) for file in files))


@cache
def _as_run(recording: Path, state: object) -> Path:
    run_dir = scratch_folder() / recording.name
    for file in sorted(recording.glob(f"*/{_CELL}")):
        manifest: Manifest = _load(file, Manifest)
        if manifest.format_version > FORMAT_VERSION:
            raise ProctorError(f"{file} is from a later release of Proctor. Upgrade it.")
        manifest.cell, manifest.run_id = file.parent.name, recording.name
        cell, task_ids = Cell(run_dir / manifest.cell, manifest), []
        for rows in sorted(file.parent.glob("rows/*.yaml")):
            for sample, row in enumerate(_load(rows, list[Json])):
                try:
                    task_ids.append(_restore(cell, row, sample))
                except (msgspec.ValidationError, TypeError) as error:
                    raise _damaged(rows, error) from None
        manifest.plan(task_ids, 1)
        cell.save_manifest()
    return run_dir


def _restore(cell: Cell, row: Json, sample: int) -> str:
    manifest, calls = cell.manifest, msgspec.convert(row.pop("calls", []), list[Call])
    own = {
        name: getattr(manifest, name) for name in ("cell", "benchmark_name", "agent_name", "model")
    }
    own |= {"sample_index": sample, "score_status": "valid_scored", "attempt_id": "recorded"}
    record = msgspec.convert(row | own, Record)
    files = AttemptFiles(cell.run_dir, cell.name, record.task_id, sample)
    heading = AttemptHeading(
        attempt_id=record.attempt_id,
        cell=cell.name,
        task_id=record.task_id,
        sample_index=sample,
        model=record.model,
    )
    log = wire_log.Writer(heading, b"", lambda data: wire_log.append(files.log_path, data))
    indexes = {True: itertools.count(), False: itertools.count()}
    for call in calls:
        call.call_index = next(indexes[call.role == "judge"])
        if call.reply is not None:
            call.reply.setdefault("usage", {})
        log.add(call)
        if call.role != "judge":
            record.exchanges.append(Exchange(call_index=call.call_index, completed=call.answered))
    log.close()
    record.wire_log, record.wire_digest = files.sidecar(wire_log.FOLDER), log.attempt.digest
    cell.save(record)
    return record.task_id
