"""A cell's records as the official code's `runs/{mode}/{model}/{task}/` folders."""

import argparse
import tempfile
from pathlib import Path

import msgspec

from proctor import Attachment, Json, Manifest, ProctorError, Record, SavedRun
from proctor.agentic_mme.events import CODE_TOOL, official_call_count, official_events
from proctor.agentic_mme.frames import Frame
from proctor.agentic_mme.metrics import RULES, TaskResult
from proctor.agentic_mme.rubric import TaskRubric
from proctor.agentic_mme.score_file import ExportedTask, result, scores, usage
from proctor.agentic_mme.toollog import RETRIEVAL, ToolLog
from proctor.toolkit import prepare, safe_name, to_json, write_json

_ROLES = {"tool_call": "tool_call", "tool_result": "tool_response"}


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Agentic-MME, whose export has MODE/MODEL/ and scores/")
    group.add_argument(
        "--rules", choices=RULES, default="official", help="whose scores (default: %(default)s)"
    )
    group.add_argument(
        "--sample-index", metavar="I", type=int, default=0, help="which attempt, from 0"
    )


def export(run: SavedRun, arguments: argparse.Namespace) -> int:
    """Write each Agentic-MME cell. Returns 1 if tasks without a score were left out."""
    cells = [
        CellExport(run, manifest, arguments)
        for manifest in run.manifests
        if manifest.benchmark_name == "agentic_mme"
    ]
    folders = [cell.folder for cell in cells]
    if shared := next((folder for folder in folders if folders.count(folder) > 1), None):
        raise ProctorError(
            f"Several cells would go to {shared}. Export one cell's folder at a time."
        )
    for cell in cells:
        cell.check()
    complete = True
    for cell in cells:
        written, planned = cell.write(), cell.manifest.expected_task_count
        print(f"{cell.folder}: {written} of {planned} tasks; scores in {cell.score_file}")
        complete &= written == planned
    if not complete:
        print("Tasks without a score count as wrong. Resume the run, then export it again.")
    return int(not complete)


class CellExport:
    def __init__(self, run: SavedRun, manifest: Manifest, arguments: argparse.Namespace) -> None:
        self.run, self.manifest = run, manifest
        self.rules, self.sample_index = arguments.rules, arguments.sample_index
        self.mode = safe_name(manifest.agent_name)
        self.model = safe_name(manifest.model.replace("/", "_").replace(":", "_"))
        output: Path = arguments.output
        # Absolute, as the official scorer opens the paths in the files from wherever it runs.
        self.folder = output.resolve() / self.mode / self.model
        self.score_file = output / "scores" / f"{self.mode}_{self.model}_scored.json"
        wanted = (manifest.cell, self.sample_index)
        saved = [r for r in run.records if (r.cell, r.sample_index) == wanted]
        self.records = [r for r in saved if r.scored]
        self.unscored = [r.task_metadata.get("level") for r in saved if not r.scored]
        self.unscored += [None] * (manifest.expected_task_count - len(saved))

    def check(self) -> None:
        for path in (self.folder, self.score_file):
            if path.exists():
                raise ProctorError(f"{path} already exists. Remove it, or choose another --output.")
        if not self.records:
            raise ProctorError(
                f"{self.run.path / self.manifest.cell} has no scored record with sample index "
                f"{self.sample_index}. Resume the run, or choose another --sample-index."
            )

    def write(self) -> int:
        """Write the task folders, then the score file. Returns the number of tasks."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder.parent, prefix=".") as scratch:
            draft = Path(scratch, self.model)
            cases = [self._write_task(record, draft) for record in self.records]
            draft.replace(self.folder)
        head = {"model": self.model, "mode": self.mode, "rules": self.rules}
        write_json(self.score_file, head | scores(cases, self.unscored))
        return len(cases)

    def _write_task(self, record: Record, draft: Path) -> ExportedTask:
        rubric, log = TaskRubric.parse(record.rubric), ToolLog.of(record)
        outcome = msgspec.convert(record.score_metadata[self.rules], TaskResult)
        stem = safe_name(rubric.file)
        folder, task_file = self.folder / stem, self.folder / stem / "task.json"
        events = official_events(log) if log else []
        files = self._evidence(record, log, events, folder)
        meta = {
            "task_id": rubric.task_id or rubric.file,
            "task_file": str(task_file),
            "mode": "general_rollout" if self.mode == "general" else self.mode,
            "driver": f"proctor:{log.protocol if log else self.mode}",
            "model": record.model,
            "temperature": next((e.parameters.get("temperature") for e in record.exchanges), None),
            "usage": record.token_usage,
            "paths": {"run_dir": str(folder), "tool_images_dir": str(folder / "tool_images")},
            "effective_tool_calls": official_call_count(log, events) if log else 0,
            "total_images": len(log.inputs) + len(log.images) if log else 0,
            **_analyses(self.mode, events),
            "warnings": list(filter(None, [record.metadata.get("failure_reason")])),
        }
        level = record.task_metadata["level"]
        case = ExportedTask(stem, level, rubric, outcome, events, {})
        case.result = {"run_dir": str(folder), **meta} | result(case, record, self.rules)
        files |= {
            # The official scorer reads the checkpoints from the file that run_meta.json names.
            task_file.name: to_json(
                record.rubric
                | {"meta": {"level": int(level[1:])}, "input": {"prompt": record.problem}}
            ),
            "model_answer.txt": outcome.answer.encode(),
            "tool_use_list.json": to_json(events),
            "result_scored.json": to_json(case.result),
        }
        # Its absence is how the official layout marks an attempt that was cut off.
        if log is None or log.finished:
            files["run_meta.json"] = to_json(meta)
        for name, data in files.items():
            (draft / stem / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / stem / name).write_bytes(data)
        return case

    def _path(self, path: str) -> Path:
        run_dir = self.run.path.resolve()
        found = (run_dir / path).resolve()
        if run_dir not in found.parents or not found.is_file():
            raise ProctorError(f"{self.run.path} has no file {path}. Restore it from a copy.")
        return found

    def _evidence(
        self, record: Record, log: ToolLog | None, events: list[Json], folder: Path
    ) -> dict[str, bytes]:
        """The images, code and conversation, by file name. Events get their paths and responses."""
        inputs = [entry["path"] for entry in record.metadata["image_proof"]]
        names = [f"orig_{n}.png" for n in range(len(inputs))] if len(inputs) > 1 else ["orig.png"]
        files = {name: _as_png(self._path(path)) for name, path in zip(names, inputs, strict=False)}
        index = [{"path": str(folder / name), "label": "original"} for name in files]
        calls = {call.id: call for call in log.calls} if log else {}
        for call in calls.values():
            for image in call.images:
                name = image.exported_path
                files[name] = self._path(image.path).read_bytes()
                label = str(call.arguments.get("label") or call.tool)
                index.append({"path": str(folder / name), "label": label})
            if call.is_code:
                files[f"model_code_turn_{call.turn}.py"] = call.arguments["code"].encode()
                for stream in ("stdout", "stderr"):
                    text = self._path(call.files[stream]).read_bytes()
                    files[f"exec_{stream}_turn_{call.turn}.txt"] = text
        if log and log.metrics_keys is not None:
            kept = [call.files["metrics"] for call in log.calls if "metrics" in call.files]
            # An older record has only the keys, which is all that the official scorer reads.
            keys = to_json(dict.fromkeys(log.metrics_keys))
            files["tool_images/metrics.json"] = self._path(kept[-1]).read_bytes() if kept else keys
        for event in events:
            output, call = event["output"], calls[event["call_id"]]
            if "output_path" in output:
                output["output_path"] = str(folder / output["output_path"])
            if "response" in call.files:
                recorded = self._path(call.files["response"]).read_bytes()
                output["raw"] = msgspec.json.decode(recorded)["response"]
        files["image_index.json"] = to_json([{"index": n, **e} for n, e in enumerate(index)])
        files |= self._conversation(record, [entry["path"] for entry in index])
        return files

    def _conversation(self, record: Record, images: list[str]) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        messages, reasoning = [], ""
        last_round = self.manifest.identity.get("harness max_rounds")
        for step in record.trajectory:
            content = step.content
            if step.type == "reasoning":
                reasoning = f"<think>{content}</think>\n"
                continue
            if step.type == "tool_call":
                content = msgspec.json.encode(
                    {"name": step.tool, "arguments": step.arguments}
                ).decode()
            elif step.role == "assistant":
                content, reasoning = reasoning + content, ""
                turn = "final" if len(files) == last_round else f"turn_{len(files)}"
                files[f"raw_model_output_{turn}.txt"] = content.encode()
            messages.append({"role": _ROLES.get(step.type, step.role), "content": content})
        tools = f"{record.artifact_manifest.local_artifact_root}/tools.json"
        saved = tools in record.artifact_manifest.files
        conversation = {
            "task_id": record.rubric.get("task_id", record.task_id),
            "tools": self._path(tools).read_text("utf-8") if saved else "[]",
            "images": images,
            "messages": messages,
            "final_answer": record.score_metadata[self.rules]["answer"],
        }
        return files | {"conversation.json": to_json(conversation)}


def _as_png(path: Path) -> bytes:
    picture = prepare(Attachment.from_file(path))
    return Frame(picture.name, picture.data, picture.size).png()


def _analyses(mode: str, events: list[Json]) -> Json:
    searches = [event for event in events if event["tool_name"] in RETRIEVAL]
    if mode == "general":
        name, visual = "code_analysis", [e for e in events if e["raw_tool_name"] == CODE_TOOL]
    else:
        name, visual = "image_tool_analysis", [event for event in events if event not in searches]
    return {
        name: {"total": len(visual), "by_tool": usage(visual)},
        "search_analysis": {"total": len(searches), "by_tool": usage(searches)},
    }
