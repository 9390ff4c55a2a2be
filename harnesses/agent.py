"""The course of one attempt by a command-line agent: upload, run, keep the evidence, read."""

import asyncio
import gzip
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce

import msgspec

from proctor import (
    AgentError,
    Attempt,
    Completed,
    Context,
    Harness,
    Json,
    Options,
    Reply,
    Sandbox,
    SandboxError,
    Step,
    Task,
)

from .options import AGENT_CONFIG
from .prompts import attachment_paths

MAX_KEPT_FILES = 200
MAX_KEPT_BYTES = 32 * 2**20
_STOP_SECONDS = 5.0
_NOT_FOUND, _KILLED = 127, 137
_CANNOT_START = (126, _NOT_FOUND)
PROGRAMS = "/opt/proctor/agent"
"""The folder of an agent's image that is mounted into a task's own. Its programs are in `bin/`."""
# Last on the path, so that a task's own tools outrank any that come with the agent.
_FIND_PROGRAMS = f'export PATH="$PATH:{PROGRAMS}/bin"'


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Written first, by their path in the sandbox's home, and kept under `config/`."""
    helpers: Mapping[str, bytes] = field(default_factory=dict)
    """Like `files`, but the same in every attempt, and so not kept."""


@dataclass(frozen=True)
class AgentOutput:
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool
    """Whether some of `stdout` was left out."""
    state: Mapping[str, bytes]
    """The files below the agent's `state_folder`."""


class Agent(Harness):
    """A subclass says how its agent starts, and where the answer is."""

    sandboxed = True
    may_block = False
    version_command: Sequence[str] = ()
    state_folder = ""
    """Where, in its home, the agent keeps its own logs and history."""

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        self._versions: dict[str, str] = {}

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        """Raises AgentError if the agent cannot take the task whole."""
        raise NotImplementedError

    def read(self, outcome: AgentOutput) -> Attempt:
        raise NotImplementedError

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        """Whether a tool failed, by its result or by what the agent printed. None if unknown."""
        return None

    def settings(self) -> Json:
        return {"agent_config": self._patches()}

    def patched(self, config: Json) -> Json:
        """The agent's config, with the changes of `--agent-config`."""
        return reduce(_merge, self._patches(), config)

    def _patches(self) -> list[Json]:
        return [patch for name, patch in self.options[AGENT_CONFIG] if name == self.name]

    def transport(self, engine: str) -> str:
        return f"{self.name}_cli" if engine == "host" else f"{self.name}_cli_sandbox"

    @property
    def agent_timeout(self) -> int:
        """Seconds for the agent's own timeouts, which the attempt's deadline must come before.

        The witness is silent until a reply is whole, and time in its queue is not counted.
        The extra day also covers a task that brings a longer time limit of its own.
        """
        return math.ceil(float(self.options["task-timeout"])) + 24 * 3600

    async def run(self, task: Task, context: Context) -> Attempt:
        return await self.attempt(task, context)

    async def attempt(self, task: Task, context: Context, suffix: str = "") -> Attempt:
        """Run the agent in a fresh sandbox. `suffix` sets a repeat's artifacts apart."""
        paths = attachment_paths(context.images)
        attachments = {p: image.data for p, image in zip(paths, context.images, strict=True)}
        async with context.sandbox(self.image) as sandbox:
            context.metadata["transport"] = self.transport(sandbox.info.engine)
            context.tool_failed = partial(self.tool_failed, "")
            launch = self.launch(task, context, sandbox)
            context.agent_version = await self._version(sandbox, launch)
            given = {**launch.files, **launch.helpers}
            in_home = {f"{sandbox.home}/{name}": data for name, data in given.items()}
            await sandbox.put(attachments | in_home)
            await asyncio.to_thread(_keep_inputs, context, sandbox, launch, attachments)
            try:
                done = await _run(context, sandbox, launch, suffix)
            finally:
                state = await self._collect(context, sandbox, attachments, suffix)
            if done.exit_code in _CANNOT_START and sandbox.info.for_task and not context.replies:
                raise self._cannot_run(sandbox, done)
        stdout, stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
        context.tool_failed = partial(self.tool_failed, stdout)
        try:
            return self.read(
                AgentOutput(done.exit_code, stdout, stderr, done.stdout_truncated, state)
            )
        except AgentError as error:
            last = last_reply(context)
            # Some agents exit with an error when the model says nothing. That is its score.
            if error.reason == "cli_error" and last and not (last.text.strip() or last.tool_calls):
                return Attempt("")
            raise

    def failure(self, outcome: AgentOutput, cause: str = "") -> AgentError:
        """The error for an agent that ended without an answer. `cause` defaults to stderr's end."""
        plain = re.sub(r"\x1b\[[\d;]*m", "", cause or outcome.stderr[-4000:])
        cause = " ".join(plain.split())[-400:].rstrip(".")
        if outcome.exit_code == _NOT_FOUND and "not found" in cause:
            message = f"{self.name} is not installed in its sandbox ({cause}). Check its image."
            return AgentError(message, reason="agent_missing", permanent=True)
        if outcome.exit_code == _KILLED:
            message = f"{self.name} was killed. If it ran out of memory, raise --sandbox-memory."
            return AgentError(message, reason="agent_killed")
        if outcome.truncated and not outcome.exit_code:
            message = f"{self.name} printed more than --sandbox-output keeps. Raise that limit."
            return AgentError(message, reason="output_too_large")
        return AgentError(
            f"{self.name} failed with exit code {outcome.exit_code}: {cause or 'no message'}. "
            "See logs/ among the attempt's artifacts.",
            reason="cli_error",
        )

    async def _version(self, sandbox: Sandbox, launch: Launch) -> str:
        """What the program itself says, asked once for each image. That shows it can run there."""
        digest = sandbox.info.image_digest
        if self.version_command and digest not in self._versions:
            argv = ["sh", "-c", f'{_FIND_PROGRAMS}; exec "$@"', "sh", *self.version_command]
            done = await sandbox.run(argv, env=launch.env)
            if done.exit_code and sandbox.info.for_task:
                raise self._cannot_run(sandbox, done)
            words = done.stdout.decode(errors="replace").split()
            if version := next((word for word in words if word[0].isdigit()), ""):
                self._versions[digest] = version
        return self._versions.get(digest, self.version)

    def _cannot_run(self, sandbox: Sandbox, done: Completed) -> SandboxError:
        """An error for this task alone, as another may have another image."""
        cause = " ".join(done.stderr.decode(errors="replace").split())[-300:]
        if sandbox.info.programs:
            advice = (
                "The image lacks a library that the agent needs, as one without glibc does. Use "
                "another agent, or leave the task out."
            )
        else:
            advice = (
                f"Only {PROGRAMS} is mounted from the image {self.image}, which has no such "
                f"folder. Build it again, with the programs in {PROGRAMS}/bin."
            )
        return SandboxError(
            f"{self.name} cannot run in the task's image {sandbox.info.image} "
            f"({cause or f'exit code {done.exit_code}'}). {advice}",
            reason="agent_cannot_run",
        )

    async def _collect(
        self, context: Context, sandbox: Sandbox, attachments: Mapping[str, bytes], suffix: str
    ) -> dict[str, bytes]:
        """Keep the agent's state and what it made. Losing them does not cost the answer."""
        state: dict[str, bytes] = {}
        try:
            if self.state_folder:
                state = await sandbox.get(f"{sandbox.home}/{self.state_folder}")
                await asyncio.to_thread(_keep, context, f"state{suffix}", state)
            # A task's own folder may hold anything. The runner keeps what changed in it.
            files = {} if sandbox.info.for_task else await sandbox.get(sandbox.workspace)
        except SandboxError as error:
            context.metadata["artifacts_left_out"] = str(error)
        else:
            made = {path: data for path, data in files.items() if path not in attachments}
            await asyncio.to_thread(_keep, context, f"workspace{suffix}", made)
        return state


def json_lines(text: str) -> Iterator[Json]:
    """The lines that are JSON objects. Agents print warnings between them."""
    for line in text.split("\n"):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=Json)


def last_reply(context: Context) -> Reply | None:
    """What the witness heard last, whatever the agent made of it."""
    return context.replies[-1] if context.replies else None


def _merge(target: object, patch: Json) -> Json:
    """A JSON merge patch (RFC 7396): objects merge, null deletes, and all else replaces."""
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value) if isinstance(value, dict) else value
    return merged


async def _run(context: Context, sandbox: Sandbox, launch: Launch, suffix: str) -> Completed:
    """Run the agent, and keep its output even if the attempt is cancelled."""
    pid_file = f"{sandbox.home}/.agent-pid"
    argv = ["sh", "-c", f'{_FIND_PROGRAMS}; echo $$ >"$0" && exec "$@"', pid_file, *launch.argv]
    running = asyncio.ensure_future(sandbox.run(argv, stdin=launch.stdin, env=launch.env))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # A cancelled command returns nothing, and a killed one returns what it has printed.
        with suppress(SandboxError):
            kill = ["sh", "-c", 'read pid <"$0" && kill -s KILL "$pid"', pid_file]
            await sandbox.run(kill, timeout=_STOP_SECONDS)
            await asyncio.wait([running], timeout=_STOP_SECONDS)
        raise
    finally:
        if running.cancel():
            await asyncio.wait([running])
        elif not running.cancelled() and not running.exception():
            done = running.result()
            await asyncio.to_thread(context.save, f"logs/stdout{suffix}.log", done.stdout)
            await asyncio.to_thread(context.save, f"logs/stderr{suffix}.log", done.stderr)


def _keep_inputs(
    context: Context, sandbox: Sandbox, launch: Launch, attachments: Mapping[str, bytes]
) -> None:
    for path, data in attachments.items():
        context.save_image(f"workspace/{path}", data)
    for path, data in launch.files.items():
        if sandbox.api_key != Sandbox.api_key:  # Over TCP, it is the attempt's token.
            data = data.replace(sandbox.api_key.encode(), b"<redacted>")
        context.save(f"config/{path.rpartition('/')[2]}", data)


def _keep(context: Context, folder: str, files: Mapping[str, bytes]) -> None:
    """Small files first, so that one dump or a cloned repository cannot crowd out the rest."""
    room = MAX_KEPT_BYTES
    for count, path in enumerate(sorted(files, key=lambda path: len(files[path]))):
        data = files[path]
        room -= len(data)
        if count >= MAX_KEPT_FILES or room < 0:
            context.metadata["artifacts_left_out"] = (
                f"{len(files) - count} files of {folder}/, past the limit of {MAX_KEPT_FILES} "
                f"files and {MAX_KEPT_BYTES >> 20} MiB"
            )
            return
        try:
            if data.startswith(b"SQLite format 3\0") or path.endswith("-wal"):
                # A fresh database is nearly all empty pages.
                context.save(f"{folder}/{path}.gz", gzip.compress(data, 1, mtime=0))
            elif data.startswith((b"\x89PNG", b"\xff\xd8\xff")):
                context.save_image(f"{folder}/{path}", data)
            elif not path.endswith("-shm"):
                context.save(f"{folder}/{path}", data)
        except OSError as error:
            # An agent can nest folders deeper than the host's limit on a path.
            context.metadata["artifacts_left_out"] = f"a file of {folder}/: {error.strerror}"
