"""A task's environment, its hidden check, and what came of running that check."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

Files = Mapping[str, str | bytes | Path]
"""Files by their path in the sandbox: a text, bytes, or a file or folder of this machine."""

TESTS = "/tests"
REWARDS = "/logs/verifier"
REPLY = "/logs/agent/reply.txt"
ARTIFACTS = "/logs/artifacts"

RUNNER = Path(__file__).with_name("check_runner.py")
# The runner is no part of a task, so this stands for it in a fingerprint whatever its version.
_RUNNER_MARK = ("1a879fde8f64355ab719c756bc491a14dcfaf674c03d006f36ef5026cfad04e2", False)


class _Fingerprinted:
    def fingerprint(self) -> str:
        """A digest of every setting and of every file's content, wherever the files lie."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return content_digest(self)


@dataclass(frozen=True)
class Healthcheck:
    """A shell command that has to succeed before the harness starts."""

    command: str
    interval: float = 5.0
    """The seconds between two tries."""
    timeout: float = 30.0
    """The seconds that one try may take."""
    retries: int = 3
    """How many tries may fail, once `start_period` is over."""
    start_period: float = 0.0


@dataclass(frozen=True)
class Environment(_Fingerprinted):
    """The machine in which a task is worked on. A harness may see all of it."""

    image: str = ""
    """An image reference. With neither this nor `build`, it is Proctor's `base` image."""
    files: Files = field(default_factory=dict)
    """Written before the harness starts. A relative path is inside `workdir`."""
    build: Path | None = None
    """A folder with a Dockerfile, which is built once. With `image`, only if that is not found."""
    workdir: str = ""
    """Where commands start. The default is the image's WORKDIR, else /workspace."""
    user: str = ""
    """Whom the harness acts as: a name or number. The default is the image's USER."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables. A value `${NAME}` or `${NAME:-default}` is the host's only with `--task-env`."""
    timeout: float | None = None
    """The harness's seconds. This, `cpus` and `memory` hold unless their option is given."""
    cpus: float | None = None
    memory: int | None = None
    """In bytes."""
    network: bool | None = None
    """False keeps the network off whatever the run allows. True never opens it."""
    healthcheck: Healthcheck | None = None
    build_timeout: float = 1800.0
    unsupported: Sequence[str] = ()
    """What the task needs and Proctor cannot give. Its attempts are errors that name these."""
    hosts: Sequence[str] | None = field(default=None, compare=False)
    """The only hosts that the harness may reach, of those that `--allow-host` names."""

    def __post_init__(self) -> None:
        if self.build is not None:
            object.__setattr__(self, "build", Path(self.build).absolute())
        if self.workdir and not self.workdir.startswith("/"):
            raise ValueError(f"workdir {self.workdir!r} must be an absolute path, such as /app")
        _require_files(self.files)


@dataclass(frozen=True)
class Solution:
    """How the `oracle` harness solves a task: it writes `files`, then runs `command`."""

    files: Files = field(default_factory=dict)
    """A relative path is inside the working folder."""
    command: str = ""
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Collect:
    """A shell command that saves some state as a file, such as a database's, for the check."""

    command: str
    user: str = ""
    timeout: float = 60.0


@dataclass(frozen=True)
class Check(_Fingerprinted):
    """A shell command that decides the score, once the harness has ended. No harness sees it.

    It starts in the working folder. Exit code 0 scores 1, and any other 0. A check that runs out
    of time or cannot start (126 or 127) is an error if it does so without the solution too.
    """

    command: str
    files: Files = field(default_factory=dict)
    """Written only after the harness has ended. A relative path is inside /tests."""
    reply_file: str = ""
    """The file that the reply's code becomes, unless the harness has written that file itself."""
    solution: Solution | str | None = None
    """The reference, for `oracle` and the leak gate. A text is the content of `reply_file`."""
    timeout: float = 600.0
    """A check that takes longer gives no verdict."""
    reward_file: bool = False
    """The score is read from /logs/verifier/reward.json or reward.txt, not from the exit code."""
    user: str = ""
    """Whom the check runs as. The default is the image's USER."""
    env: Mapping[str, str] = field(default_factory=dict)
    environment: Environment | None = None
    """A fresh machine for the check, which gets only the reply, `artifacts` and /logs/artifacts."""
    artifacts: Sequence[str] | Mapping[str, Sequence[str]] = ()
    """The files and folders that are copied to that machine, each with any patterns to skip."""
    collect: Sequence[Collect] = ()
    """Run in the harness's machine once it has ended, before anything is copied."""
    hosts: Sequence[str] | None = field(default=None, compare=False)
    """As an environment's `hosts`, for the check. By default its environment's rule holds."""

    def __post_init__(self) -> None:
        if not isinstance(self.command, str) or not self.command.strip():
            raise ValueError("a Check's command is one line of shell, such as 'make test'")
        if isinstance(self.solution, str) and not self.reply_file:
            raise ValueError("a solution that is a text needs the Check's reply_file")
        _require_files(self.files)

    @classmethod
    def python(cls, source: str, *, seconds: int = 10, **settings: Any) -> Check:
        """Python code that scores 1 if it runs to its end, and then all its tests pass.

        It can import from the working folder. Leaving early earns nothing, whatever the exit
        code. So does using more than `seconds` of CPU time, or six times that on the clock.
        """
        files = {"check.py": source, "runner.py": RUNNER, **settings.pop("files", {})}
        settings.setdefault("timeout", 6.0 * seconds + 120)
        command = f"python3 -I -B {TESTS}/runner.py {TESTS}/check.py {seconds:d}"
        return cls(command, files, **settings)


class FileChange(Struct, omit_defaults=True):
    """A file that the harness added, changed or removed."""

    path: str
    """As the sandbox saw it."""
    change: Literal["added", "changed", "removed"]
    size: int = 0
    saved_as: str = ""
    """Its content among the run's files, if that was kept."""


class CheckResult(Struct, kw_only=True):
    """What a check found. Rescoring, the audit and the report need nothing else."""

    reward: float | None = None
    """From 0 to 1. None if the check could not run or gave no result."""
    rewards: dict[str, float] = {}
    """Each figure of reward.json, by name."""
    command: str = ""
    broken_by_solution: str = ""
    """Why it gave no verdict, although it gave one on the untouched environment. That scores 0."""
    exit_code: int | None = None
    seconds: float = 0.0
    output: str = ""
    """The start and the end of what it printed, on both streams."""
    output_path: str = ""
    """All of that, among the run's files."""
    separate: bool = False
    """Whether it ran in a machine of its own."""
    reply_file: str = ""
    """The file that was made from the reply, if one was."""
    changes: list[FileChange] = []
    """Those in the working folder come first."""
    changes_left_out: int = 0
    left_running: list[str] = []
    """The command lines of the processes that were alive when the check began."""
    limits: dict[str, float] = {}
    """The `timeout`, `cpus` and `memory` that the harness had."""
    leaks: list[str] = []
    """Hidden text that the harness put in a request."""
    reward_tampering: list[str] = []
    """Signs that something other than the check wrote a reward file."""
    replaced_tools: list[str] = []
    """Programs that the check relies on, and that the harness replaced."""


def _require_files(files: object) -> None:
    if not isinstance(files, Mapping) or not all(
        isinstance(name, str) and isinstance(content, str | bytes | Path)
        for name, content in files.items()
    ):
        raise ValueError("`files` maps each path in the sandbox to a text, bytes or a Path")


def content_digest(value: object) -> str:
    """A digest of settings in which a Path stands for its content. Links are not followed."""
    return hashlib.sha256(repr(_content(value)).encode()).hexdigest()[:16]


def _content(value: object) -> object:
    if dataclasses.is_dataclass(value):
        # Defaults are left out, so that a new field keeps the fingerprints of saved runs.
        given = (
            (each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.compare
        )
        return [(f.name, _content(v)) for f, v in given if v != f.default and v != {}]
    if isinstance(value, Mapping):
        return sorted((name, _content(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if not isinstance(value, Path):
        return value
    if value == RUNNER:
        return _RUNNER_MARK
    if value.is_dir():
        return [
            (path.name, str(path.readlink()) if path.is_symlink() else _content(path))
            for path in sorted(value.iterdir())
            if path.name != "__pycache__"
        ]
    if not value.is_file():
        return None  # The attempt says what is missing.
    with value.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest(), os.access(value, os.X_OK)
