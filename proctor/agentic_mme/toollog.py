"""What a tool loop did, kept in a record as `metadata.tool_log`.

The harnesses write it, and the scorer and the export read it. It holds facts and no verdicts, so
both rule sets work from the same evidence.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct

from proctor import Json, Record
from proctor.toolkit import safe_name

KEY = "tool_log"

CODE = "python"
BAD_LOG = "tool_log"
"""Stands for a `<tool_log>` that could not be read."""
UNKNOWN = "unknown"
"""Stands for any tool that was not on offer."""
SEARCH, LENS, FETCH = RETRIEVAL = ("google_search", "google_lens_search", "fetch_webpage")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class MadeImage(Struct, kw_only=True):
    index: int
    name: str
    """The file name that the model knows it by."""
    path: str
    untouched: bool = False
    """It shows exactly what one of the task's own images shows."""

    @property
    def exported_path(self) -> str:
        """Its path in the official layout, whose scorer goes by names and suffixes."""
        stem, _, suffix = self.name.rpartition(".")
        return f"tool_images/{safe_name(stem)}.{safe_name(suffix)}"


class Operation(Struct, kw_only=True):
    """An image operation that was seen to run and to change a picture."""

    name: str
    """An atomic tool's name, or `draw`."""
    line: int = 0


class LoggedCall(Struct, kw_only=True, omit_defaults=True):
    """A tool call or block of code that was run. Calls that were refused are not logged."""

    id: str
    """The `call_id` of its two steps in the trajectory."""
    turn: int
    tool: str
    ok: bool
    time: str
    images: list[MadeImage] = []
    operations: list[Operation] = []
    empty: bool = False
    """A retrieval that worked and found nothing."""
    files: dict[str, str] = {}
    """Paths of its artifacts, by role: `response`, `stdout`, `stderr`, `metrics`."""

    # These are saved in the trajectory alone.
    asked: str = ""
    """The name that the model called, even if there is no such tool."""
    arguments: Json = {}
    result: str = ""
    """The text that the model got."""

    @property
    def is_code(self) -> bool:
        return self.tool == CODE


class ToolLog(Struct, kw_only=True):
    mode: Literal["atomic", "general"]
    protocol: str
    inputs: list[str] = []
    """Paths of the task's images."""
    calls: list[LoggedCall] = []
    metrics_keys: list[str] | None = None
    """The keys of `tool_images/metrics.json`, if the model's code wrote one."""
    finished: bool = False
    """False when the attempt was cut off."""

    @classmethod
    def of(cls, record: Record) -> ToolLog | None:
        """The record's log, joined with its trajectory. None for any other harness."""
        if KEY not in record.metadata:
            return None
        log = msgspec.convert(record.metadata[KEY], cls)
        steps = {(step.call_id, step.type): step for step in record.trajectory}
        for call in log.calls:
            step = steps[call.id, "tool_call"]
            call.asked, call.arguments = step.tool, step.arguments
            call.result = steps[call.id, "tool_result"].content
        return log

    @property
    def images(self) -> list[MadeImage]:
        return [image for call in self.calls for image in call.images]

    @property
    def tagged(self) -> bool:
        """Whether it used a text-tag protocol, which the official code runs as a local model."""
        return self.protocol != "native"
