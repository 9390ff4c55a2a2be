"""The page's rows: a small index that loads at once, and details that load when a row opens."""

import base64
import gzip
import os
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec

from proctor.core.files import file_in_run, write_atomically
from proctor.core.record import Exchange, Json, Record, Step
from proctor.report import trajectories
from proctor.report.previews import Previews
from proctor.results.agents import activity
from proctor.results.causes import KINDS, marks_of
from proctor.results.summary import credit, first_try, groups_of, outcome, reused_replies
from proctor.store import Cell

EMBEDDED_BYTES = 64_000_000
"""Details past this size go to files beside the page, which a browser reads only on demand."""
_CHUNK_BYTES = 400_000
_LONGEST_TEXT = 400_000
_FILES_SHOWN, _FILE_BYTES = 20, 20_000
_SHOWN_ELSEWHERE = ("image_proof", "raw_reasoning")


class PageRows:
    def __init__(self, page: Path | None, spool: IO[bytes], previews: Previews) -> None:
        self._page, self._spool, self._previews = page, spool, previews
        self._index: list[list[Any]] = []
        self._texts: dict[str, int] = {}
        """Questions, reasons and subjects repeat from cell to cell, so the index numbers them."""
        self._open: list[bytes] = []
        self._open_bytes = 0
        self._starts: list[int] = []
        self.folder = page.with_name(f"{page.stem}_files") if page else None
        self.spilled = False

    def add(self, number: int, cell: Cell, record: Record) -> None:
        result, entropy = outcome(record), record.token_entropy_stats
        reason = record.error.error if record.error else record.rationale
        kind = record.error.error_type if record.error else None
        causes = record.score_status, record.facts.get("failure_reason"), kind
        flags = {
            "no_answer": result == "wrong"
            and not (record.score or (record.predicted or "").strip()),
            "truncated": record.scored and record.finish_reason == "length",
            "undecided": record.scored and record.score_metadata.get("undecided"),
            "partial": record.scored and 0 < credit(record) < 1,
            "second_try": first_try(record) is not None,
            "reused": reused_replies(record),
            "must_pass": record.must_pass,
            **{f"cause:{name}": True for name in marks_of(record, activity(record))},
            **{f"gate:{name}": gate.status == "failed" for name, gate in record.gates.items()},
        }
        # In the order that data.js unpacks.
        self._index.append(
            [
                number,
                record.task_id,
                record.sample_index,
                result,
                self._number(_start(" ".join(record.problem[:2000].split()), 240)),
                record.predicted and _start(record.predicted, 160),
                record.ground_truth and _start(record.ground_truth, 160),
                self._number(reason[:240]),
                [self._number(f"{name}: {value}") for name, value in groups_of(record)],
                [name for name, holds in flags.items() if holds],
                record.token_usage.completion_tokens,
                round(record.wall_time_sec, 2),
                round(entropy.mean, 3) if entropy.n_tokens else None,
                credit(record) if record.scored else None,
                self._number(" ".join(filter(None, causes))),
            ]
        )
        details = msgspec.json.encode(self._details(cell, record, urgent=result != "correct"))
        self._open.append(details)
        self._open_bytes += len(details)
        if self._open_bytes >= _CHUNK_BYTES:
            self._close_chunk()

    def finish(self) -> Json:
        self._close_chunk()
        return {
            "rows": self._index,
            "causes": {name: kind.label for name, kind in KINDS.items()},
            "texts": list(self._texts),
            "chunkStarts": self._starts,
            "folder": quote(self.folder.name) if self.folder and self.spilled else None,
            "originals": [self.link(path) for path in self._previews.paths()],
        }

    def link(self, path: Path) -> str:
        """A URL for a file of the run, from where the page will lie."""
        home = self._page.resolve().parent if self._page else Path.cwd()
        return quote(os.fsencode(Path(os.path.relpath(path.resolve(), home)).as_posix()))

    def _number(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _close_chunk(self) -> None:
        if not self._open:
            return
        chunk = len(self._starts)
        self._starts.append(len(self._index) - len(self._open))
        packed = base64.b64encode(gzip.compress(b"[%b]" % b",".join(self._open), 4, mtime=0))
        self._open, self._open_bytes = [], 0
        if self.folder and self._spool.tell() + len(packed) > EMBEDDED_BYTES:
            self.spilled = True
            write_atomically(
                self.folder / f"{chunk}.js", b'receiveChunk(%d,"%b")' % (chunk, packed)
            )
        else:
            self._spool.write(data_element(f"chunk-{chunk}", packed))

    def _details(self, cell: Cell, record: Record, urgent: bool) -> Json:
        def image(path: object, sha256: object = "") -> int | None:
            if not path or not isinstance(path, str):
                return None
            known = record.artifact_manifest.files.get(path) or str(sha256 or "")
            return self._previews.add(cell.run_dir, path, known, urgent)

        def link(path: str) -> str | None:
            return self.link(cell.run_dir / path) if path else None

        proof, check = record.facts.get("image_proof"), record.check
        return {
            "file": cell.task_file(record.task_id).name,
            "status": record.score_status,
            "scorer": record.scorer_name,
            "problem": _clipped(record.problem),
            "system": _clipped(record.system_prompt),
            "earlier": [
                [t.get("role"), _clipped(str(t.get("content")))] for t in record.earlier_turns
            ],
            "options": record.options,
            "reply": _clipped(record.raw_output),
            "predicted": record.predicted and _clipped(record.predicted),
            "expected": record.ground_truth,
            "accepted": record.also_accepted,
            "reason": record.rationale,
            "metrics": record.metrics,
            "tries": [
                [
                    each.score_status,
                    each.score,
                    each.failure_reason,
                    each.answered,
                    link(each.kept_at),
                ]
                for each in record.earlier_attempts
            ],
            "check": check
            and {
                "found": check,
                "output": link(check.output_path),
                "files": [
                    [
                        link(change.saved_as),
                        n < _FILES_SHOWN and _text_of(cell.run_dir, change.saved_as),
                    ]
                    for n, change in enumerate(check.changes)
                ],
            },
            "finish": record.finish_reason,
            "error": record.error,
            "verdict": record.score_metadata,
            "gates": record.gates,
            "proof": [
                entry
                | {
                    "image": image(entry.get("path"), entry.get("sha256")),
                    "sent": image(entry.get("sent_path")),
                }
                for entry in (proof if isinstance(proof, list) else [])
                if isinstance(entry, dict)
            ],
            "steps": [
                {
                    "role": step.role,
                    "type": step.type,
                    "content": _clipped(step.content),
                    "tool": step.tool,
                    "arguments": step.arguments,
                    "failed": step.failed,
                    "conversation": number,
                    "model": step.model,
                    "images": [image(path) for path in step.images],
                }
                for number, step in _numbered_steps(record)
            ],
            "requests": [_request(exchange) for exchange in record.exchanges],
            "connections": record.connections,
            "judge": [
                {"model": call.model, "reply": _clipped(call.reply), "error": call.error}
                for call in record.judge_calls
            ],
            "more": {
                "task_metadata": record.task_metadata,
                "token_usage": record.token_usage,
                "token_entropy_stats": record.token_entropy_stats,
                "metadata": {k: v for k, v in record.metadata.items() if k not in _SHOWN_ELSEWHERE},
                "earlier_verdicts": record.earlier_verdicts,
                "artifacts": record.artifact_manifest.local_artifact_root,
            },
        }


def _numbered_steps(record: Record) -> list[tuple[int, Step]]:
    """Each step with its conversation's number.

    The prompt and the final reply have places of their own, so a lone conversation goes without.
    """
    talks = trajectories.conversations(record)
    if len(talks) == 1:
        (steps,) = talks
        if (asked := trajectories.question_at(steps, record)) >= 0:
            del steps[: asked + trajectories.repeats_question(steps[asked], record)]
        if steps and steps[-1].type == "message" and steps[-1].content == record.raw_output:
            del steps[-1]
    return [(number, step) for number, steps in enumerate(talks) for step in steps]


def _text_of(run_dir: Path, path: str) -> str | None:
    """A saved file's content, if it is short text."""
    file = file_in_run(run_dir, path)
    try:
        return file.read_text("utf-8") if file and file.stat().st_size <= _FILE_BYTES else None
    except (OSError, ValueError):
        return None


def _start(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length].rstrip("$") + "…"


def _request(exchange: Exchange) -> list[object]:
    ending = exchange.http_status, exchange.fault, exchange.message, exchange.finish_reason
    sizes = len(exchange.images), exchange.usage.prompt_tokens, exchange.usage.completion_tokens
    source = exchange.helper, exchange.reused_from
    return [exchange.call_index, *source, *ending, *sizes, round(exchange.seconds, 2)]


def _clipped(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    half, gap = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return f"{text[:half]}\n\n[{gap:,} more characters are in the record]\n\n{text[-half:]}"


def data_element(name: str, content: bytes) -> bytes:
    """An element that the browser keeps as text. `content` must hold no `<`."""
    return b'<script type="text/plain" id="%b">%b</script>\n' % (name.encode(), content)
