"""The one interface of every runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from proctor.core.check import Environment, Files
from proctor.core.errors import SandboxError
from proctor.options import Options

if TYPE_CHECKING:
    from proctor.witness.calls import ModelCalls
    from proctor.witness.proxy import Proxy

AGENT_FOLDER = "/opt/proctor/agent"
"""Where an agent's image keeps the programs that are mounted into a task's image."""


@dataclass(frozen=True)
class Completed:
    """How a command ended. An output past the run's limit keeps its start and its end."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    truncated: bool = False
    stdout_truncated: bool = False


@dataclass(frozen=True)
class SandboxInfo:
    engine: str
    """What the engine says it is, not what was asked for."""
    id: str
    isolated: bool = True
    image: str = ""
    image_digest: str = ""
    network: bool = False
    warnings: tuple[str, ...] = ()
    for_task: bool = False
    """Whether this is a task's own environment, which stays for the check."""
    programs: str = ""
    """The digest of the image whose programs are mounted into that environment."""


class Sandbox(ABC):
    """One attempt's machine. A relative path is inside `workspace`. Faults raise SandboxError."""

    info: SandboxInfo
    workspace: str
    """The absolute path, as commands see it, of a writable folder that starts empty.

    In a task's own environment, it is the task's working folder.
    """
    home: str
    """Another such folder, for an agent's own settings and state. It is $HOME."""
    base_url: str = ""
    """The attempt's witness as commands reach it, ending in /v1. Empty without one."""
    api_key: str = "proctor"
    """What commands send to the witness as their key. Never the provider's key."""

    @abstractmethod
    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Completed:
        """Run a command in `workspace`, with no shell.

        A timeout or a cancellation ends it with its children, and the sandbox stays. What a
        finished command left in the background runs until the sandbox is removed.
        """

    @abstractmethod
    async def put(self, files: Mapping[str, bytes]) -> None:
        """Write files, making their folders."""

    @abstractmethod
    async def get(self, path: str) -> dict[str, bytes]:
        """The regular files below a folder by relative path, or one file by its name.

        Empty when the path does not exist. Links are never followed. At most 256 MiB are read.
        """

    def through(self, proxy: Proxy) -> AbstractAsyncContextManager[None]:
        """While this lasts, commands reach the web through that proxy, and in no other way."""
        raise SandboxError(
            f"The {self.info.engine} runtime cannot keep a sandbox to the hosts of --allow-host. "
            "Use --runtime podman, docker or bwrap.",
            reason="unsupported_runtime",
            permanent=True,
        )


class TaskSandbox(Sandbox):
    """A task's own environment. `run` and `put` act as the task's user."""

    tools: str = ""
    """A folder with `sh`, `tar`, `find` and the like, which nothing in the sandbox can change."""
    writable: Sequence[str] = ("/",)
    """The folders below which files can change."""

    @abstractmethod
    async def acting_as(self, user: str) -> TaskSandbox:
        """The same machine for another user, by name or number. "" is the image's."""

    @abstractmethod
    async def run_internal(
        self, goal: str, script: str, *, stdin: bytes = b"", limit: int = 2**20
    ) -> bytes:
        """Run shell code as root, with only `tools` on its PATH, and return its output.

        If it fails, the SandboxError says "Cannot `goal`".
        """

    @abstractmethod
    async def put_files(self, files: Files) -> None:
        """Like `put`, also for texts, and for this machine's files and folders with their modes."""

    @abstractmethod
    def witness(self, calls: ModelCalls) -> AbstractAsyncContextManager[None]:
        """While this lasts, commands can reach the witness at `base_url`, and add to `calls`."""


class Runtime(ABC):
    """Opens sandboxes. Making one is free: it touches no engine before the first `open`."""

    name: str

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def open(self, image: str, calls: ModelCalls | None) -> AbstractAsyncContextManager[Sandbox]:
        """A fresh sandbox that is removed on exit, even after cancellation.

        `image` is the name of an image that `proctor images build` makes, such as `opencode`,
        or any other image reference. With `calls`, commands can reach the witness.
        """

    async def image_digest(self, image: str) -> str:
        """What `SandboxInfo.image_digest` would be for this image. Empty if that is unknown."""
        return ""

    async def prepare(self, environment: Environment, agent_image: str) -> None:
        """Do the slow part of `open_task`, such as a build, or raise why the task cannot run."""
        raise SandboxError(
            f"The {self.name} runtime does not run tasks that have a check or an environment. "
            "Use --runtime podman, docker or bwrap.",
            reason="unsupported_runtime",
            permanent=True,
        )

    def open_task(
        self, environment: Environment, agent_image: str
    ) -> AbstractAsyncContextManager[TaskSandbox]:
        """A task's environment, with the programs of `agent_image`, if any, mounted read-only.

        Its files are in place. The caller waits for its health check.
        """
        raise NotImplementedError

    async def close(self) -> None:  # noqa: B027
        """Stop whatever was started for the run."""
