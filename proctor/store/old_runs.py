"""All that Proctor knows of earlier formats. Stored files are upgraded as they are read.

Reading changes no file, so a stored run keeps its digest. A run that is resumed may hold files of
several formats, each of which names its own.

To change the format, raise FORMAT_VERSION and give each kind of file a step in `_STEPS`. What
cannot be worked out from an old file goes into its `lacks`, so that no reader has to guess.

Format 1 was written by two releases. The first, fe62e27, kept no wire logs and no digests.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from proctor.core.errors import ProctorError
from proctor.core.files import plain
from proctor.core.record import FORMAT_VERSION, Json, Record, Spent, Usage, differences
from proctor.core.redaction import redact_fields
from proctor.core.task import Task

T = TypeVar("T")
Kind = Literal["record", "manifest", "summary", "digest", "readiness"]


class _Versioned(Struct):
    format_version: int = FORMAT_VERSION


def decode(data: bytes | msgspec.Raw, kind: Kind, form: type[T], file: Path | str) -> T:
    """A stored JSON object in today's format.

    Raises ProctorError if its format is newer, and msgspec.DecodeError if it is damaged.
    """
    version = msgspec.json.decode(data, type=_Versioned).format_version
    if version > FORMAT_VERSION:
        raise ProctorError(
            f"{file} has format version {version}, and this Proctor reads up to "
            f"{FORMAT_VERSION}. Upgrade pytest-proctor."
        )
    if version == FORMAT_VERSION:
        return msgspec.json.decode(data, type=form)
    stored = msgspec.json.decode(data, type=Json)
    try:
        for earlier in range(version, FORMAT_VERSION):
            if step := _STEPS[earlier].get(kind):
                step(stored)
    except (LookupError, TypeError, AttributeError) as error:
        raise msgspec.DecodeError(f"it is not a {kind} of format {version}") from error
    return msgspec.convert(stored | {"format_version": FORMAT_VERSION}, form)


def _record_from_1(record: Json) -> None:
    # An attempt that awaited its scorer was saved as that scorer's error.
    if record.get("metadata", {}).get("failure_reason") == "not_scored_yet":
        record.update(score_status="not_scored", error=None)
        record["metadata"]["failure_reason"] = None
    for attempt in record.get("earlier_attempts", ()):
        if attempt.get("failure_reason") == "not_scored_yet":
            attempt.update(score_status="not_scored", failure_reason=None)
    if not (record.get("task_key") or record.get("attempt_id")):
        record["lacks"] = ["wire_log", "task_key", "sidecar_digests"]
    if record.get("check"):
        record["lacks"] = [*record.get("lacks", ()), "leak_search"]


def _manifest_from_1(manifest: Json) -> None:
    if not manifest.get("sessions"):
        manifest["lacks"] = ["digest", "preflight"]
    for name in ("settings", "identity"):  # They held more of --extra-body than is saved today.
        manifest[name] = redact_fields(manifest.get(name, {}))
    settings = manifest["settings"]
    settings.setdefault("no_shuffle", settings.get("shuffle") is None)
    dataset = manifest.get("dataset", {})
    if manifest["benchmark_name"] == "hle" and not manifest.get("setting"):
        dataset["part"] = "multiple choice"
    narrowing = ("max_tasks", "dataset_index", "task", "shard", "data_category", "agentic_level")
    if dataset.get("part") or any(map(settings.get, narrowing)):
        manifest["lacks"] = [*manifest.get("lacks", ()), "all_rows"]
    # fe62e27 had the model's prices only among the settings.
    prices = {side: settings.get(f"price_{side}") for side in ("input", "output")}
    if any(price is not None for price in prices.values()):
        model = manifest.get("model_name") or manifest["model"]
        manifest.setdefault("prices", {}).setdefault(model, prices)


def _summary_from_1(summary: Json) -> None:
    """Figures that are worked out in another way today are left out, so no audit compares them."""
    outdated = ["no_reference", "no_answer", "truncated", "cost", "spending", "tokens", "metrics"]
    if summary["scored"] < summary["planned"]:  # Its figures left the other rows out.
        summary["accuracy_scored"] = summary["accuracy"]
        outdated += ["accuracy", "accuracy_interval", "accuracy_total", "accuracy_total_interval"]
        outdated += ["first_try_accuracy", "first_try_interval", "breakdowns"]
        outdated += ["pass_at_k", "avg_at_k", "majority_vote"]
    else:
        outdated.remove("metrics")
    for name in outdated:
        summary.pop(name, None)
    if waiting := summary["failure_reasons"].pop("not_scored_yet", 0):
        statuses = summary["statuses"]
        statuses.update(not_scored=waiting, scorer_error=statuses["scorer_error"] - waiting)
        summary["statuses"] = {status: count for status, count in statuses.items() if count}


_STEPS: dict[int, dict[Kind, Callable[[Json], None]]] = {
    1: {"record": _record_from_1, "manifest": _manifest_from_1, "summary": _summary_from_1},
}
"""By a format, what changes each kind of file, in place, into the next format."""


def spending(record: Record) -> list[Spent]:
    """A record's `spending`. Without a wire log, only its last attempt and its judge are known."""
    if "wire_log" not in record.lacks:
        return record.spending
    # A later `--redo-all` that got no answer has saved what it spent.
    found = [spent for spent in record.spending if spent.role != "judge"]
    if not found and record.token_usage != Usage():
        requests, usage = sum(e.completed for e in record.exchanges), record.token_usage
        found = [Spent(role="model", model=record.model, requests=requests, usage=usage)]
    judged = record.judge_calls
    return found + [Spent(role="judge", model=c.model, requests=1, usage=c.usage) for c in judged]


def logprobs_intact(record: Record, file: Path) -> bool:
    """Whether a file of logprobs that has no hash has as many lines as the record has tokens."""
    if "sidecar_digests" not in record.lacks:
        return False
    with file.open("rb") as lines:
        return sum(1 for _ in lines) == record.token_entropy_stats.n_tokens


class PartialTask(Struct, array_like=True):
    """What stands in for `task_key` in a record that lacks it."""

    prompt: str
    metadata: Json
    rubric: Json
    references: list[str | None]

    @classmethod
    def of(cls, record: Record) -> "PartialTask | None":
        if "task_key" not in record.lacks:
            return None
        references = [record.ground_truth, *record.also_accepted]
        return cls(record.problem, record.task_metadata, record.rubric, references)

    def matches(self, task: Task) -> bool:
        pairs = ((self.metadata, task.metadata), (self.rubric, task.rubric))
        return self.prompt == task.prompt and not any(differences(a, plain(b)) for a, b in pairs)

    def has_other_references(self, task: Task) -> bool:
        """fe62e27 took some references from the same data in another way, as `(B)` for `B`."""
        return self.references != _references(task)


def renew_references(record: Record, task: Task) -> bool:
    """Give the record its task's references if it has others, and say whether it had."""
    partial = PartialTask.of(record)
    if not (partial and partial.has_other_references(task)):
        return False
    record.ground_truth, record.also_accepted = (
        _references(task)[0],
        [*map(str, task.also_accepted)],
    )
    return True


def _references(task: Task) -> list[str | None]:
    return [None if one is None else str(one) for one in (task.reference, *task.also_accepted)]
