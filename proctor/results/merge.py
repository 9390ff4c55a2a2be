"""Joining the shards of a run into one run, as if one machine had made it."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.files import write_atomically, write_json
from proctor.core.record import Json, Manifest, differences, now
from proctor.core.summary import Summary
from proctor.options import declared
from proctor.options.run import SHARD, shard
from proctor.results.cost import added_up
from proctor.results.dashboard import Dashboard
from proctor.results.summary import write_summary
from proctor.store import Cell, digest, locked, settings


def merge(cells: Sequence[Cell], output: Path, *, partial: bool = False) -> list[Summary]:
    """Write the joined run and return its summaries. The shards are left as they are.

    Nothing is written unless all of it is. With `partial`, shards may be missing.
    """
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ProctorError(f"{output} already exists. Give --output a new folder.")
    run_dirs = list(dict.fromkeys(cell.run_dir.resolve() for cell in cells))
    output = output.resolve()
    if inside := next((run for run in run_dirs if run in output.parents), None):
        raise ProctorError(f"--output lies inside the shard {inside}. Give a folder beside it.")
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: min(_shards(cell), default=(0, 0))):
        groups[cell.name].append(cell)
    for members in groups.values():
        _check_settings(members)
        _check_overlap(members)
        if not partial:
            _check_complete(members)
    _check_one_model(cells)
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for run_dir in run_dirs:
            if os.access(run_dir / ".lock", os.W_OK):
                stack.enter_context(locked(run_dir))
            digest.require_intact(run_dir)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=output.parent, prefix="."))
        draft = Path(scratch, output.name)
        for run_dir in run_dirs:
            _copy(run_dir / "images", draft / "images")
            for evidence in run_dir.glob("*preflight*.json"):
                write_atomically(draft / evidence.name, evidence.read_bytes())
        summaries = [_join(members, draft / name) for name, members in sorted(groups.items())]
        digest.seal(draft)
        draft.replace(output)
    return summaries


def _shards(cell: Cell) -> list[tuple[int, int]]:
    try:
        return [shard(text) for text in cell.manifest.shards]
    except ValueError as error:
        raise ProctorError(f"The manifest of {cell.path} has a bad shard: {error}.") from None


def _fixed(cell: Cell) -> Json:
    """What must be equal in all shards of a cell."""
    manifest = cell.manifest
    fixed = manifest.identity | {
        "benchmark": manifest.benchmark_name,
        "harness": manifest.agent_name,
        "scorer": manifest.scorer_name,
    }
    if counts := sorted({count for _, count in _shards(cell)}):
        fixed["the number of shards"] = counts
        # Shards are blocks of the selected rows, so they fit only if the selection was the same.
        chosen = settings.affecting(manifest, "selection")
        fixed |= {settings.flag_of(key): value for key, value in chosen.items()}
    return fixed | {"--num-samples": manifest.num_samples}


def _check_settings(members: Sequence[Cell]) -> None:
    seen: Json = {}
    for cell in members:
        if changed := differences(seen, _fixed(cell)):
            raise ProctorError(
                f"{cell.path} does not match {members[0].path} ({'; '.join(changed)}). Run that "
                "shard again with the same settings."
            )
        seen |= _fixed(cell)


def _check_one_model(cells: Sequence[Cell]) -> None:
    """Several models can share a run only under names of their own."""
    by_name: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        by_name[cell.manifest.model_name].add(cell.manifest.model)
        by_name[f"cell {cell.name}"].add(cell.manifest.model)
    if models := next((sorted(found) for found in by_name.values() if len(found) > 1), None):
        raise ProctorError(
            f"These shards have {' and '.join(models)} in the place of one model. Use `proctor "
            "leaderboard`, or merge each model's shards on their own."
        )


def _check_overlap(members: Sequence[Cell]) -> None:
    owners: dict[str, Cell] = {}
    for cell in members:
        for task_id in cell.manifest.expected_task_ids:
            if task_id in owners:
                raise ProctorError(
                    f"{owners[task_id].path} and {cell.path} overlap: both have {task_id}. Give "
                    "each shard once."
                )
            owners[task_id] = cell


def _check_complete(members: Sequence[Cell]) -> None:
    present = {part for cell in members for part in _shards(cell)}
    count = max((count for _, count in present), default=0)
    if missing := [f"{index}/{count}" for index in range(count) if (index, count) not in present]:
        raise ProctorError(
            f"{members[0].name} lacks shard {', '.join(missing[:20])}, so its accuracy would be "
            "that of only some rows. Add what is missing, or accept that with --partial."
        )


def _join(members: Sequence[Cell], path: Path) -> Summary:
    manifests = [cell.manifest for cell in members]
    first = manifests[0]
    manifest: Manifest = msgspec.structs.replace(
        first,
        run_id=path.parent.name,
        shards=[text for cell in members for text in cell.manifest.shards],
        identity={k: v for cell in members for k, v in cell.manifest.identity.items()},
        settings=first.settings | {"shard": None},
        mixed_settings=settings.mixed(manifests, declared()),
        agent_versions=list(dict.fromkeys(v for m in manifests for v in m.agent_versions)),
        prices={name: prices for m in manifests for name, prices in m.prices.items()},
        given={name: texts for name, texts in first.given.items() if name != SHARD.name},
        sessions=[session for m in manifests for session in m.sessions],
        lacks=sorted({name for m in manifests for name in m.lacks} - {"digest"}),
        overhead=added_up(spent for m in manifests for spent in m.overhead),
        unsealed=[path for m in manifests for path in m.unsealed],
        kills=sum(m.kills for m in manifests),
        created_at=now(),
    )
    ids = [task_id for cell in members for task_id in cell.manifest.expected_task_ids]
    manifest.plan(ids, first.num_samples)
    joined = Cell(path, manifest)
    scorings: dict[object, dict[object, Cell]] = defaultdict(dict)
    for cell in members:
        for folder in cell.path.iterdir():
            if folder.name != "tasks":
                # A resume appends to wire logs, which must not change the shard's.
                _copy(folder, path / folder.name, link=folder.name != "wire")
        for task_id in cell.manifest.expected_task_ids:
            records = [record for _, record in sorted(cell.read(task_id).items())]
            for record in records:
                record.run_id = manifest.run_id
                if record.scored:
                    # Rows may have their own scorers, and a judge bears only on those that use it.
                    alike = scorings[record.scorer_name, bool(record.judge_calls)]
                    alike.setdefault(record.facts.get("scoring_key"), cell)
            if records:
                write_json(joined.task_file(task_id), records)
    if unlike := next((found for found in scorings.values() if len(found) > 1), None):
        where = " and ".join(dict.fromkeys(str(cell.path) for cell in unlike.values()))
        raise ProctorError(
            f"The records of {where} were scored with different scorer settings or judges. Run "
            "`proctor rescore` on each shard with the same ones."
        )
    joined.save_manifest()
    Dashboard(joined).write()
    return write_summary(joined)


def _copy(source: Path, target: Path, *, link: bool = True) -> None:
    """Copy a folder's regular files. Links will do for those that are never written into."""
    if source.is_symlink():
        return
    for folder, _, names in os.walk(source):
        into = target / Path(folder).relative_to(source)
        into.mkdir(parents=True, exist_ok=True)
        for file in (Path(folder, name) for name in names):
            if file.is_file() and not file.is_symlink() and not (into / file.name).exists():
                try:
                    (os.link if link else shutil.copyfile)(file, into / file.name)
                except OSError:
                    shutil.copyfile(file, into / file.name)
