"""Copying into a record what was asked, and what the witness and the sandbox saw."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import msgspec

from proctor.api.context import Context
from proctor.api.harness import is_users
from proctor.api.sandbox import SandboxInfo
from proctor.api.scorer import Scorer
from proctor.core.facts import HARNESS_MAY_SET, Facts
from proctor.core.files import file_sha256, plain, to_json
from proctor.core.provenance import answer_source, for_image_proof, question_of, was_sent
from proctor.core.record import Json, Record, Step
from proctor.core.redaction import keep_references, redact, redact_text
from proctor.core.task import Task
from proctor.data.images.proof import image_proof
from proctor.options import Options
from proctor.options.model import LOGPROB_SIDECARS, MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, MODEL
from proctor.run.batch import Batch
from proctor.run.plan import Key
from proctor.store import logprobs
from proctor.store.artifacts import AttemptFiles
from proctor.verifier.workspace import Workspace
from proctor.witness import messages
from proctor.witness.calls import ModelCalls
from proctor.witness.reply import Reply
from proctor.witness.transcript import Conversation

if TYPE_CHECKING:
    from proctor.data.images.prepare import Picture

# Below this, a thread costs more than the hashing does.
_TOKENS_HASHED_AT_ONCE = 500


def new_record(key: Key, task: Task, batch: Batch, system_prompt: str) -> Record:
    """A record of what is about to be asked, and of whom."""
    record = Record(
        task_id=key.task_id,
        sample_index=key.sample_index,
        cell=key.cell,
        benchmark_name=batch.manifest.benchmark_name,
        num_samples=batch.manifest.num_samples,
        score_status="not_scored",
        problem=task.prompt,
        system_prompt=system_prompt,
    )
    keep_references(task.references)
    record.facts["sample_data"] = batch.manifest.dataset.is_sample
    _describe_task(record, task)
    _describe_setup(record, batch, batch.scoring(task).scorer)
    return record


@cache
def _readers() -> ThreadPoolExecutor:
    # Few threads keep reads in order, so a Parquet row group is decoded once.
    return ThreadPoolExecutor(2, "proctor-images")


async def read_task(task: Task, options: Options) -> tuple[str, list[Picture]]:
    """The task's fingerprint and its pictures. Each image is read once."""
    if not task.attachments:
        return task.fingerprint(), []
    from proctor.data.images.prepare import prepare

    def read() -> tuple[str, list[Picture]]:
        once = tuple(replace(one, read=cache(one.read)) for one in task.attachments)
        pictures = [prepare(one, options[MAX_IMAGE_SIDE], options[MAX_IMAGE_BYTES]) for one in once]
        return replace(task, attachments=once).fingerprint(), pictures

    return await asyncio.get_running_loop().run_in_executor(_readers(), read)


def _describe_task(record: Record, task: Task) -> None:
    record.ground_truth = None if task.reference is None else str(task.reference)
    record.also_accepted, record.must_pass = list(map(str, task.also_accepted)), task.must_pass
    record.options = [str(option) for option in task.options]
    record.task_metadata, record.rubric = dict(task.metadata), dict(task.rubric)
    facts: Facts = {
        "transport": "in_process",
        "container_engine": None,
        "num_attachments": len(task.attachments),
        "image_proof": [],
        "failure_reason": None,
        "partial_reasoning_only": False,
        "raw_reasoning": "",
        "logprobs_capture_status": "not_requested",
    }
    record.facts.update(facts)
    record.earlier_turns = task.earlier_turns() if task.messages else []
    if given := sum(len(turn.get("tool_calls") or ()) for turn in task.messages):
        record.facts["calls_given"] = given
    if task.scorer:
        record.facts["row_scorer"] = task.scorer


def _describe_setup(record: Record, batch: Batch, scorer: Scorer) -> None:
    harness = batch.setup.harness
    record.model = batch.options[MODEL] if harness.needs_model else ""
    record.agent_name, record.agent_version = harness.name, harness.version
    record.scorer_name, record.scorer_version = scorer.name, scorer.version
    if not harness.needs_model:
        record.facts["no_model"] = True
    if is_users(harness) and not harness.sandboxed:
        record.facts["judged_in_full"] = True
    if harness.sees_answers:
        record.facts["saw_answers"] = True
    if harness.sandboxed:
        record.facts["sandbox_backend"] = batch.setup.runtime.name


def describe_answer(record: Record, text: str, calls: ModelCalls) -> Reply | None:
    """Save the harness's answer, and return the reply by which the attempt is judged.

    That is the one that gave the answer. Failing that it is the last one, apart from side calls
    that the harness itself cut short.
    """
    record.raw_output, answer, replies = redact_text(text), text.strip(), calls.replies
    same = [reply for reply in replies if answer and reply.text.strip() == answer]
    unlimited = [r for r in replies if r.finish_reason != "length" or r.cut_by_run]
    reply = next(reversed(same or (answer and unlimited) or replies), None)
    record.finish_reason = reply.finish_reason if reply else None
    if answer:
        record.facts["answer_source"] = answer_source(text, (reply.text for reply in replies))
    if reply and same:
        given_by = calls.exchange_of(reply)
        positions = (n for n, exchange in enumerate(calls.exchanges) if exchange is given_by)
        record.facts["answer_exchange"] = next(positions)
    _reasoning(record, [*replies, *filter(None, [calls.unfinished])])
    return reply


def _reasoning(record: Record, replies: Sequence[Reply]) -> None:
    thoughts = [redact_text(thought) for reply in replies if (thought := reply.reasoning)]
    record.reasoning_trajectory = [
        Step(role="assistant", type="reasoning", content=thought) for thought in thoughts
    ]
    record.facts["raw_reasoning"] = "\n\n".join(thoughts)


async def collect(
    record: Record,
    context: Context,
    calls: ModelCalls,
    files: AttemptFiles,
    workspace: Workspace,
    warnings: list[str],
) -> None:
    if warnings:
        record.facts["warnings"] = warnings
    record.agent_version = context.agent_version or record.agent_version
    _harness_keys(record, context.metadata)
    _sandbox(record, workspace.opened, workspace.runtime.name)
    if record.connections:
        record.facts["hosts"] = sorted({one.host for one in record.connections if one.allowed})
    _conversation(record, context, calls)
    _logprobs(record, calls, files.logprobs)
    if record.logprobs_file:
        hashing = partial(_finish_logprobs, record, files, context.options[LOGPROB_SIDECARS])
        large = record.token_entropy_stats.n_tokens > _TOKENS_HASHED_AT_ONCE
        await asyncio.to_thread(hashing) if large else hashing()
    if context.images:
        proof = asyncio.to_thread(image_proof, context.images, for_image_proof(record), files)
        record.facts["image_proof"] = await proof
    # The wire log holds these too. They are saved apart only where people read them as evidence.
    is_read = context.images or any(e.images for e in calls.exchanges) or workspace.opened
    if calls.messages and is_read:
        files.save("agent/request_messages.json", to_json(calls.messages))
    if calls.tools and is_read:
        files.save("agent/request_tools.json", to_json(calls.tools))
    record.artifact_manifest = files.manifest()


def make_savable(record: Record) -> None:
    """A path or a NumPy number among a user's values must not cost the paid reply."""
    record.metadata, record.rubric = _masked(plain(record.metadata)), plain(record.rubric)
    record.task_metadata = plain(record.task_metadata)
    for step in record.trajectory:
        step.arguments = _masked(plain(step.arguments))


def _masked(values: Json) -> Json:
    data = msgspec.json.encode(values)
    masked = redact(data)
    return values if masked == data else msgspec.json.decode(masked, type=Json)


def _harness_keys(record: Record, given: Json) -> None:
    """Add a harness's metadata. A key that is Proctor's own is kept as `harness_KEY`."""
    reserved = Facts.__optional_keys__ - HARNESS_MAY_SET
    added = {f"harness_{key}" if key in reserved else key: value for key, value in given.items()}
    record.metadata = added | {k: v for k, v in record.metadata.items() if k not in added}


def _sandbox(record: Record, opened: Sequence[SandboxInfo], asked: str) -> None:
    if not opened:
        return
    # With several sandboxes, one on the wrong engine is the one that matters.
    info = next((s for s in opened if s.engine != asked), opened[-1])
    record.sandbox_id = info.id
    facts: Facts = {
        "sandbox_backend": asked,
        "container_engine": info.engine,
        "container_id": info.id,
        "image": info.image,
        "image_digest": info.image_digest,
        "isolated": info.isolated,
        "network": info.network,
        "sandbox_warnings": list(info.warnings),
    }
    record.facts.update(facts)


def _conversation(record: Record, context: Context, calls: ModelCalls) -> None:
    record.exchanges, record.token_usage = calls.exchanges, calls.usage
    record.trajectory = list(context.trajectory) or _steps(calls.conversations)
    if not context.trajectory:
        _judge_calls(record.trajectory, calls.offered, context.tool_failed)
    if asked := [talk.messages for talk in calls.conversations if not talk.helper]:
        texts = (messages.text_of(message) for talk in asked for message in talk)
        record.facts["question_sent"] = was_sent(question_of(record), texts)
    for step in record.trajectory:
        step.content = redact_text(str(step.content))


def _judge_calls(
    steps: Sequence[Step], offered: Mapping[str, Json], failed: Callable[[Step], bool | None]
) -> None:
    invalid = set()
    for step in (step for step in steps if not step.model):
        if step.type == "tool_call" and offered:
            needed = offered.get(step.tool, {}).get("required")
            missing = isinstance(needed, list) and any(str(n) not in step.arguments for n in needed)
            step.invalid = step.tool not in offered or missing
            invalid |= {step.call_id} if step.invalid else set()
        elif step.type == "tool_result":
            step.failed = step.call_id in invalid or failed(step)


def _steps(conversations: Sequence[Conversation]) -> list[Step]:
    trajectory = []
    for number, talk in enumerate(conversations):
        steps = messages.steps([*talk.messages, *([talk.reply.message()] if talk.reply else [])])
        for step in steps:
            step.conversation, step.model = number, talk.helper
        trajectory += steps
    return trajectory


def _logprobs(record: Record, calls: ModelCalls, path: str) -> None:
    if calls.logprob_file is None:
        return
    status = "refused" if calls.logprobs_refused else "requested_missing"
    if calls.logprob_file.entropies:
        status = "partial" if calls.logprobs_refused else "captured"
        record.token_entropy_stats = calls.logprob_file.stats()
        record.logprobs_file = path
        record.top_logprobs = calls.upstream.shaper.top_logprobs or 0
    record.facts["logprobs_capture_status"] = status


def _finish_logprobs(record: Record, files: AttemptFiles, sidecars: bool) -> None:
    if sidecars:
        floats, ints = map(files.sidecar, ("logprobs", "logprobs_int16"))
        tokens = logprobs.of_record(files.run_dir, record)
        logprobs.write_sidecars(tokens, files.run_dir / floats, files.run_dir / ints)
        record.logprobs_path, record.logprobs_int16_path = floats, ints
        record.int16_probability_scale = logprobs.INT16_SCALE
    digests = {path: file_sha256(files.run_dir / path) for path in record.logprob_files}
    record.facts["sidecar_digests"] = digests
