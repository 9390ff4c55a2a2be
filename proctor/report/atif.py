"""Trajectories in ATIF, the Agent Trajectory Interchange Format that Harbor reads."""

from collections.abc import Callable, Sequence
from pathlib import Path

from proctor.core.files import file_in_run, file_sha256, safe_name, write_atomically, write_json
from proctor.core.record import Json, Prices, Record, Step, Usage
from proctor.report import trajectories
from proctor.results import cost
from proctor.store import Cell

VERSION = "ATIF-v1.8"

_MEDIA = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}

Content = Callable[[Step], str | list[Json]]


def write(folder: Path, cell: Cell, record: Record) -> None:
    """Write `RUN/CELL/TASK/sample_N/agent/trajectory.json`, with its images beside it."""
    names = cell.manifest.run_id, cell.name, record.task_id, f"sample_{record.sample_index}"
    home = folder.joinpath(*map(safe_name, names), "agent")

    def content(step: Step) -> str | list[Json]:
        images = [_image(cell.run_dir, path, home) for path in step.images]
        return [{"type": "text", "text": step.content}, *images] if images else step.content

    write_json(home / "trajectory.json", trajectory(cell, record, content))


def trajectory(cell: Cell, record: Record, content: Content) -> Json:
    """The evaluated model's first conversation, with any others as its subagents'."""
    manifest, prices = cell.manifest, cell.manifest.prices
    talks = trajectories.conversations(record) or [[]]
    main = next((steps for steps in talks if not any(step.model for step in steps)), talks[0])
    others = [steps for steps in talks if steps is not main]
    asked = trajectories.question_at(main, record)
    if not any(step.role == "user" for step in main):
        main, asked = [Step(role="user", type="message", content=record.problem), *main], 0
    if record.raw_output and not any(s.role == "assistant" and s.type == "message" for s in main):
        main = [*main, Step(role="assistant", type="message", content=record.raw_output)]
    session = f"{manifest.run_id}/{cell.name}/{record.task_id}/{record.sample_index}"
    agent = {
        "name": record.agent_name or manifest.agent_name,
        "version": record.agent_version or "unknown",
        "model_name": record.model or manifest.model,
    }
    steps: list[Json] = []
    if record.system_prompt:
        steps.append({"source": "system", "message": record.system_prompt})
    steps += [each | {"is_copied_context": True} for each in _steps(main[: max(asked, 0)], content)]
    own = _steps(main[max(asked, 0) :], content)
    turns = [step for step in own if step["source"] == "agent"]
    replies = [each for each in record.exchanges if each.completed and not each.helper]
    # Otherwise some requests were side calls, and which is which is not known.
    if len(turns) == len(replies):
        for turn, reply in zip(turns, replies, strict=True):
            turn["metrics"] = _metrics(reply.usage, prices.get(cost.name_of(manifest)))
    totals = _metrics(record.token_usage, None) | _known(
        cost_usd=cost.answer_cost(record, manifest)
    )
    subagents = [
        {
            "schema_version": VERSION,
            "trajectory_id": f"{session}/{talk[0].conversation}",
            "agent": agent | {"model_name": talk[0].model or agent["model_name"]},
            "steps": _numbered(_steps(talk, content)),
        }
        for talk in others
    ]
    facts = ("task_id", "sample_index", "score_status", "score", "attempt_id", "wire_digest")
    return _known(
        schema_version=VERSION,
        session_id=session,
        agent=agent,
        steps=_numbered(steps + own),
        final_metrics={f"total_{name}": value for name, value in totals.items()}
        | {"total_steps": len(steps + own)},
        subagent_trajectories=subagents or None,
        extra={"proctor": {name: getattr(record, name) for name in facts}},
    )


def _steps(steps: Sequence[Step], content: Content) -> list[Json]:
    """ATIF makes one step of a reply's reasoning, text and tool calls, and of their results."""
    found: list[Json] = []
    for at, step in enumerate(steps):
        if step.role == "user":
            found.append({"source": "user", "message": content(step)})
            continue
        last = found[-1] if found else {}
        replied = "observation" in last or (step.type != "tool_call" and last.get("message"))
        if last.get("source") != "agent" or (step.role == "assistant" and replied):
            found.append(last := {"source": "agent", "message": ""})
        calls = [call["tool_call_id"] for call in last.get("tool_calls", ())]
        if step.type == "reasoning":
            thoughts = last.get("reasoning_content"), step.content
            last["reasoning_content"] = "\n\n".join(filter(None, thoughts))
        elif step.type == "tool_call":
            call = {"function_name": step.tool, "arguments": step.arguments}
            call["tool_call_id"] = step.call_id or f"call_{at}"
            last.setdefault("tool_calls", []).append(call)
        elif step.role == "tool":
            results = last.setdefault("observation", {"results": []})["results"]
            named = step.call_id or next(iter(calls[len(results) :]), None)
            source = named if named in calls else None
            results.append(_known(source_call_id=source, content=content(step)))
        else:
            last["message"] = content(step)
    return found


def _numbered(steps: Sequence[Json]) -> list[Json]:
    return [{"step_id": number} | step for number, step in enumerate(steps, 1)]


def _metrics(usage: Usage, prices: Prices | None) -> Json:
    return _known(
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=cost.priced(usage, prices),
    )


def _image(run_dir: Path, path: str, home: Path) -> Json:
    source = file_in_run(run_dir, path)
    if not (source and (kind := _MEDIA.get(source.suffix.lower().lstrip(".")))):
        return {"type": "text", "text": f"[an image that is not in this export: {path}]"}
    name = f"images/{file_sha256(source)}{source.suffix}"
    write_atomically(home / name, source.read_bytes())
    return {"type": "image", "source": {"media_type": f"image/{kind}", "path": name}}


def _known(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}
