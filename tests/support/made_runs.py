"""Runs made of hand-built records, for the tests of summaries, comparisons and reports."""

import hashlib
import io

from proctor.core.files import write_atomically
from proctor.core.record import DatasetInfo, Error, Exchange, Manifest, Record, Usage
from proctor.options.models import folder_name
from proctor.store import Cell


def record(task_id, mark, sample=0, **fields):
    """`mark` is O for right, X for wrong, E for an error and ? for no answer."""
    if mark == "E":
        error = Error(error="HTTP 503", error_type="ProviderError")
        defaults = {"score_status": "provider_error", "error": error}
    else:
        defaults = {
            "score_status": "valid_scored",
            "correct": mark == "O",
            "score": float(mark == "O"),
            "predicted": {"O": "A", "X": "B", "?": None}[mark],
            "token_usage": Usage(prompt_tokens=100, completion_tokens=10, total_tokens=110),
        }
    defaults |= {"ground_truth": "A", "problem": f"Question {task_id}"}
    if "spending" not in fields:  # Without a wire log, its usage says what it spent.
        defaults["lacks"] = ["wire_log"]
    defaults |= {"wire_log": "wire.jsonl", "exchanges": [Exchange(call_index=0, completed=True)]}
    return Record(task_id=task_id, sample_index=sample, **defaults | fields)


def scored(run_dir, scores, **fields):
    """A cell with one sample a task, from scores or from (score, metrics)."""
    records = []
    for row, given in enumerate(scores):
        score, metrics = given if isinstance(given, tuple) else (given, {})
        records.append(record(f"t{row}", "XO"[score == 1], score=score, metrics=metrics))
    return cell_of(run_dir, records, **fields)


def reproducible(summary):
    """Without the only keys that differ between two runs that got the same replies."""
    return {key: value for key, value in summary.items() if key not in ("run_id", "latency_sec")}


def cell_of(run_dir, records, *, ids=None, harness="direct_llm", benchmark="quiz", **fields):
    name = "-".join(
        filter(None, [benchmark, fields.get("setting"), harness, fields.pop("label", "")])
    )
    if model_name := fields.get("model_name"):
        name += f"--{folder_name(model_name)}"
    manifest = Manifest(
        run_id=run_dir.name,
        cell=name,
        benchmark_name=benchmark,
        agent_name=harness,
        **{"model": "m", "dataset": DatasetInfo(fingerprint="f")} | fields,
    )
    samples = max((r.sample_index + 1 for r in records), default=1)
    manifest.plan(ids or [r.task_id for r in records], samples)
    cell = Cell(run_dir / name, manifest)
    cell.save_manifest()
    for each in records:
        cell.save(each)
    return cell


def marked(run_dir, marks, *, first=0, **fields):
    """A cell from marks: a string for one sample a task, else a list. A dash is pending."""
    ids = [f"t{first + row}" for row in range(len(marks))]
    records = [
        record(task_id, mark, sample)
        for task_id, samples in zip(ids, marks, strict=True)
        for sample, mark in enumerate(samples)
        if mark != "-"
    ]
    return cell_of(run_dir, records, ids=ids, **fields)


def stored_image(run_dir, image, name="image_1"):
    """Keep a Pillow image as a run does, and return its entry for `image_proof`."""
    image.save(buffer := io.BytesIO(), "PNG")
    sha256 = hashlib.sha256(buffer.getvalue()).hexdigest()
    path = f"images/{sha256}.png"
    write_atomically(run_dir / path, buffer.getvalue())
    return {"name": name, "sha256": sha256, "status": "exact", "path": path}
