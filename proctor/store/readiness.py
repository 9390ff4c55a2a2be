"""What a readiness run planned and how its first stages went, kept in the run's folder."""

from __future__ import annotations

from pathlib import Path

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.files import write_json
from proctor.core.record import FORMAT_VERSION, Json
from proctor.store import old_runs

FILE = "readiness.json"
STAGES = ("validate", "preflight")


class Stage(msgspec.Struct, kw_only=True):
    passed: bool
    message: str = ""
    evidence: Json = {}


class Readiness(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    rows: dict[str, list[str]] = {}
    """The ids of the pilot's tasks, by the cell that has to hold them."""
    stages: dict[str, Stage] = {}

    @classmethod
    def load(cls, run_dir: Path) -> Readiness | None:
        """None for a run that was not a readiness run."""
        try:
            return old_runs.decode((run_dir / FILE).read_bytes(), "readiness", cls, run_dir / FILE)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ProctorError(
                f"Cannot read {run_dir / FILE}: {error}. Run smokes/ again with this --run-id."
            ) from error

    def save(self, run_dir: Path) -> None:
        write_json(run_dir / FILE, self)

    def stopped(self) -> str:
        """Why the pilot must not start, or "" if it may."""
        failed = (f"{name} failed: {s.message}" for name, s in self.stages.items() if not s.passed)
        return next(failed, "")
