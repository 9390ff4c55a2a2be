"""Auditing a record: its files, gates, plan, task and verdict. None of its word is trusted."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

import msgspec

from proctor.api import gates
from proctor.api.harness import is_users
from proctor.api.scorer import Scorer, load_scorer
from proctor.audit.findings import Unproven
from proctor.core import hosts, registry
from proctor.core.errors import AttemptError, DataError, ProctorError, ScorerError
from proctor.core.facts import OWN_DOING
from proctor.core.files import file_sha256
from proctor.core.provenance import doubts, for_image_proof, question_of
from proctor.core.record import Json, Record
from proctor.core.task import Attachment, Task
from proctor.data.images.prepare import prepare
from proctor.data.images.proof import image_proof
from proctor.options import Options
from proctor.options.model import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE
from proctor.options.sandbox import ALLOW_HOST
from proctor.results.verdicts import (
    changed_fields,
    is_backed,
    same_verdict,
    score_again,
    score_record,
)
from proctor.store import MANIFEST, Cell, old_runs, wire_log
from proctor.store.artifacts import AttemptFiles
from proctor.store.settings import saved_options
from proctor.store.wire_log import Call
from proctor.verifier import cheating, leaks, texts
from proctor.witness.replay import replies_in

Tasks = Callable[[str, int], Task | None]
"""Gives a dataset's row, by its id and the number of a sample."""

_TRIES = 6
_LOST = {"image_proof": "The proof cannot be checked: an image that it rests on is lost."}


class _Proof(msgspec.Struct):
    name: str
    sha256: str
    status: str


class FileAuditor:
    """Holds records against their artifacts and images, and runs their gates again."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._gates = gates.installed(*cheating.GATES)
        # Every harness and sample of a row names the same image files.
        self._digest = lru_cache(maxsize=4096)(self._read_digest)

    def problems(self, record: Record, settings: Json) -> dict[str, str]:
        """What is wrong, by the kind of finding."""
        found = dict(self._files(record))
        if record.facts.get("image_proof"):
            found |= self._images(record, settings)
        # A gate from the user's own fixture cannot run here, so its saved result stands.
        found |= gates.failures(record)
        record.gates = gates.check(record, self._gates, record.score_status)
        found |= gates.failures(record)
        if (
            record.facts.get("forfeit")
            and not any(e.accepted or e.fault in OWN_DOING for e in record.exchanges)
            and not record.facts.get("no_model")
        ):
            found["provider_answered"] = (
                f"The attempt ended ({record.facts['forfeit']}) before the provider took a "
                "request. Read the agent's logs, or raise --task-timeout."
            )
        if not record.scored and not (found and record.score_status == "audit_failed"):
            # It comes first: the gates that fail after an error are only its consequences.
            found = {record.score_status: gates.describe_error(record).partition(": ")[2]} | found
        return found

    def _files(self, record: Record) -> Iterator[tuple[str, str]]:
        digests = record.artifact_manifest.files | record.facts.get("sidecar_digests", {})
        sidecars = record.logprob_files
        kept = [earlier.kept_at for earlier in record.earlier_attempts if earlier.kept_at]
        missing = [path for path in digests if self._digest(path) is None]
        missing += [p for p in sidecars + kept if p not in digests and not self._inside(p)]
        changed = [path for path, sha in digests.items() if self._digest(path) not in (None, sha)]
        changed += [
            path
            for path in sidecars
            if path not in digests
            and (file := self._inside(path))
            and not old_runs.logprobs_intact(record, file)
        ]
        if missing:
            yield "artifacts_exist", f"Missing: {_some(missing)}. Restore the run from a copy."
        if changed:
            yield "artifacts_unchanged", f"Changed: {_some(changed)}. Restore the run from a copy."

    def _images(self, record: Record, settings: Json) -> dict[str, str]:
        """Work the image proof out again from the stored images, and put it in the record."""
        files = AttemptFiles(self._run_dir, record.cell, record.task_id, record.sample_index)
        files.images = {
            sha256: path
            for path, sha256 in record.artifact_manifest.files.items()
            if path.startswith("images/") and self._digest(path) == sha256
        }
        try:
            saved = msgspec.convert(record.facts["image_proof"], list[_Proof])
            sent = [e.images for e in for_image_proof(record) if e.accepted][-1:]
            if sent and all(e.status == "exact" and e.sha256 in sent[0] for e in saved):
                # The hashes say it all, so no image needs decoding.
                return {} if all(e.sha256 in files.images for e in saved) else _LOST
            sources = [
                Attachment.from_file(self._run_dir / files.images[e.sha256], e.name) for e in saved
            ]
            limits = settings.get(MAX_IMAGE_SIDE.key), settings.get(MAX_IMAGE_BYTES.key)
            pictures = [prepare(source, *limits) for source in sources]
            fresh: list[Json] = image_proof(pictures, for_image_proof(record), files)
        except (KeyError, AttemptError, msgspec.ValidationError):
            return _LOST
        record.facts["image_proof"] = fresh
        for entry, now in zip(saved, fresh, strict=True):
            if entry.status != now["status"]:
                return {
                    "image_proof": f"The record calls {entry.name} {entry.status}, but the stored "
                    f"requests show it {now['status']}. Run the row again."
                }
        return {}

    def _inside(self, path: str) -> Path | None:
        return inside(self._run_dir, path)

    def _read_digest(self, path: str) -> str | None:
        file = self._inside(path)
        return file_sha256(file) if file else None


def unlike_plan(cell: Cell, record: Record) -> str | None:
    """What a record says of itself that its cell's manifest does not."""
    manifest = cell.manifest
    if not 0 <= record.sample_index < manifest.num_samples:
        return f"The manifest plans no sample {record.sample_index}."
    for name in ("cell", "benchmark_name", "agent_name", "model"):
        saved, planned = getattr(record, name), getattr(manifest, name)
        if saved != planned and not (name == "model" and record.facts.get("no_model")):
            return f"The record's {name} is {saved!r}, but {MANIFEST} plans {planned!r}."
    patterns = manifest.settings.get(ALLOW_HOST.key) or ()
    for one in (one for one in record.connections if one.allowed or one.sent or one.received):
        if not (
            one.allowed and hosts.matches(hosts.of_phase(patterns, one.phase), one.host, one.port)
        ):
            return f"The {one.phase} reached {one.host}:{one.port}, which the run did not allow."
    return None


def unlike_dataset(record: Record, tasks: Tasks) -> str | None:
    try:
        task = tasks(record.task_id, record.sample_index)
    except DataError as error:
        return f"The dataset's row cannot be read: {error}"
    if task is None:
        return "The dataset has no row with this id."
    pairs = {
        "question": (record.problem, task.prompt),
        "reference": (record.ground_truth, task.reference),
        "accepted answers": (record.also_accepted, list(task.also_accepted)),
        "options": (record.options, list(task.options)),
    }
    changed = [name for name, (saved, read) in pairs.items() if saved != read]
    if not changed and record.task_key and record.task_key != task.fingerprint():
        changed = ["images, earlier turns, metadata, rubric or check"]
    if not hosts.rules_alike(task, hosts.rulings(record.connections)):
        changed.append("allowed hosts")
    return f"The dataset's row differs in its {' and '.join(changed)}." if changed else None


async def audit_verdicts(
    cell: Cell, own_scorers: Sequence[str], unproven: Unproven
) -> dict[tuple[str, int], str]:
    """Score the cell again, and say what is wrong with each verdict, by task and sample.

    `own_scorers` names the user's as module:name, since a run alone must import nothing.
    """
    options = saved_options(cell.manifest, "scoring")
    given = [load_scorer(name, options) for name in own_scorers]
    scorers: dict[str, Scorer | None] = {scorer.name: scorer for scorer in given}
    wrong: dict[tuple[str, int], str] = {}

    def scorer_of(record: Record) -> Scorer | None:
        name = record.scorer_name
        if problem := _malformed(record):
            wrong[record.task_id, record.sample_index] = problem
        if problem or not record.scored:
            return None
        if name not in scorers:
            scorers[name] = None
            with suppress(ProctorError):
                if name in registry.names("scorers"):
                    scorers[name] = load_scorer(name, options)
        if scorers[name] is None:
            why = f"the scorer {name} is not installed; give it as --scorer module:name"
            unproven[f"The verdict: {why}"] += 1
        return scorers[name]

    doubted: list[tuple[Record, str]] = []
    assembled: list[Record] = []

    def compare(saved: Record, fresh: Record, error: ScorerError | None) -> None:
        was, now = saved.scorer_version, fresh.scorer_version
        if was != now and saved.score != fresh.score:
            why = f"it is from {saved.scorer_name} {was}, and {now} gives another"
            unproven[f"The verdict: {why}"] += 1
        elif was == now and (problem := _other_verdict(saved, fresh, error)):
            doubted.append((saved, problem))
        elif saved.facts.get("answer_source", "reply") != "reply" and not any(doubts(saved)):
            assembled.append(saved)

    try:
        # A user's scorer need not be safe to call from several threads.
        await score_again(cell, scorer_of, None, options, compare, at_once=1 if given else 0)
        for saved, problem in doubted:
            if (scorer := scorers[saved.scorer_name]) and await _varies(
                saved, scorer, cell, options
            ):
                unproven[f"The verdict: {scorer.name} gives one reply different verdicts"] += 1
            else:
                wrong[saved.task_id, saved.sample_index] = problem
        for saved in assembled:
            replies, scorer = replies_in(_calls(saved, cell.run_dir), "model"), scorer_of(saved)
            if scorer and not await is_backed(saved, replies, scorer, cell.run_dir):
                unproven["No reply gives the answer that the harness gave"] += 1
    finally:
        for scorer in filter(None, scorers.values()):
            await scorer.close()
    return wrong


async def _varies(saved: Record, scorer: Scorer, cell: Cell, options: Options) -> bool:
    tries = [copy.deepcopy(saved) for _ in range(_TRIES if is_users(scorer) else 0)]
    for fresh in tries:
        await score_record(fresh, scorer, None, cell.run_dir, options)
    return any(same_verdict(saved, fresh) or not same_verdict(tries[0], fresh) for fresh in tries)


def _calls(record: Record, run_dir: Path) -> list[Call]:
    calls = wire_log.calls_of(run_dir, record) if inside(run_dir, record.wire_log) else []
    return [call for call in calls if call.role != "judge"]


def search_again(record: Record, run_dir: Path, tasks: Tasks | None) -> None:
    """Search the wire log for hidden text, and put what is found into the record's check.

    Without the dataset, only the hidden texts that the run found in some request are known.
    """
    assert record.check
    hidden: dict[str, str] = {}
    supplied = [*question_of(record), record.system_prompt]
    if file := inside(run_dir, f"{record.artifact_manifest.local_artifact_root}/{leaks.SEARCHED}"):
        with suppress(msgspec.DecodeError):
            hidden, more = msgspec.json.decode(file.read_bytes(), type=leaks.Searched)
            supplied += more
    with suppress(DataError):
        task = tasks(record.task_id, record.sample_index) if tasks else None
        # An earlier release kept nothing of what the task's image held.
        if task and task.check and (hidden or "leak_search" not in record.lacks):
            hidden = texts.hidden_in(task.check)
    found = leaks.find(_calls(record, run_dir), hidden, supplied) if hidden else []
    record.check.leaks = record.check.leaks or list(map(str, found))


def _malformed(record: Record) -> str:
    if not record.scored:
        scoreless = record.score is None and record.correct is None
        return "" if scoreless else f"It is a {record.score_status}, yet it has a score."
    if record.score is None or record.correct is None or not 0 <= record.score <= 1:
        return "It counts as scored, but has no score from 0 to 1."
    return ""


def _other_verdict(saved: Record, fresh: Record, error: ScorerError | None) -> str:
    if error:
        return f"{saved.scorer_name} gives no verdict from what the record holds: {error}"
    for name, was, now in changed_fields(saved, fresh):
        return (
            f"The record's {name} is {was!r:.80}, but {saved.scorer_name} gives {now!r:.80}. "
            "If the scorer has changed, use `proctor rescore`. If not, the record was edited."
        )
    return ""


def inside(run_dir: Path, path: str) -> Path | None:
    """The regular file that a record means. Someone else's run may name any path."""
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts or "\0" in path:
        return None
    file = run_dir / relative
    return file if file.is_file() else None


def _some(paths: Sequence[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
