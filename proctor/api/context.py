"""Everything that a harness may use during one attempt."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from proctor.api.other_loop import call_on, enter_on
from proctor.api.sandbox import Sandbox, SandboxInfo
from proctor.core.record import Json, Step
from proctor.core.task import Task
from proctor.options import Options
from proctor.witness.application import ROW_HEADER

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from proctor.data.images.prepare import Picture
    from proctor.store.artifacts import AttemptFiles
    from proctor.witness.calls import ModelCalls
    from proctor.witness.reply import Reply


@dataclass
class Context:
    model: str
    options: Options
    sample_index: int
    images: Sequence[Picture]
    """The task's attachments, read and made safe to send."""
    system_prompt: str
    """The run's, else the benchmark's. The witness adds it to a request that lacks it."""

    _task: Task
    _calls: ModelCalls
    _files: AttemptFiles
    _open_sandbox: Callable[[str, bool], AbstractAsyncContextManager[Sandbox]]
    _hold: Callable[[asyncio.Task[Any] | None], None] = lambda task: None
    _address: Callable[[], tuple[str, str]] = lambda: ("", "")
    _sandboxes: list[SandboxInfo] = field(default_factory=list)
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    trajectory: list[Step] = field(default_factory=list)
    """Add steps as they happen. Left empty, it is filled from what the witness saw."""
    metadata: Json = field(default_factory=dict)
    """JSON values for the record's `metadata`, such as `transport`.

    A key that Proctor keeps for itself, such as `forfeit`, is saved as `harness_forfeit`.
    """
    agent_version: str = ""
    tool_failed: Callable[[Step], bool | None] = lambda result: None
    """Set it to say of each tool result that the witness saw whether the tool failed."""

    def messages(self) -> list[Json]:
        """The task as chat messages: earlier turns, then the question with its images."""
        return self._task.conversation(self.images, self.system_prompt)

    async def complete(self, messages: Sequence[Json], **parameters: Any) -> Reply:
        """One model call through the witness. The run's sampling options outrank `parameters`.

        `model="NAME"` asks one of `helper_models` in place of the evaluated one.
        """
        return await call_on(self._loop, self._complete({"messages": messages, **parameters}))

    def complete_sync(self, messages: Sequence[Json], **parameters: Any) -> Reply:
        """`complete`, for a harness that is a plain `def`."""
        call = self._complete({"messages": messages, **parameters})
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    async def _complete(self, request: Json) -> Reply:
        self._hold(asyncio.current_task())
        helper = await self._calls.for_model(str(request.get("model", "")))
        calls = helper or self._calls
        return await calls.complete(request)

    @property
    def helper_models(self) -> Sequence[str]:
        """The names of the further models that this run declares, such as a simulated user."""
        return tuple(self._calls.helper_names)

    @property
    def base_url(self) -> str:
        """The witness on loopback, for a client of your own, such as `openai` or `anthropic`."""
        return self._address()[0]

    @property
    def api_key(self) -> str:
        """The key for `base_url`. It is a token for this attempt alone, not the provider's key."""
        return self._address()[1]

    @property
    def headers(self) -> dict[str, str]:
        """This row's identity, for a service to pass on when it calls a model."""
        return {ROW_HEADER: self.api_key}

    @cached_property
    def client(self) -> AsyncOpenAI:
        """An `openai` client whose chat completions go through the witness."""
        from proctor.witness.client import client_for

        return client_for(self._calls, self._loop)

    @property
    def replies(self) -> Sequence[Reply]:
        """Every whole reply that the witness has heard, whatever the agent made of them."""
        return tuple(self._calls.replies)

    @property
    def sandboxes(self) -> Sequence[SandboxInfo]:
        """The sandboxes that this attempt has opened."""
        return tuple(self._sandboxes)

    @asynccontextmanager
    async def sandbox(self, image: str, *, witness: bool = True) -> AsyncIterator[Sandbox]:
        """A fresh sandbox on the run's runtime. Without `witness`, it cannot call the model."""
        opening = self._open_sandbox(image, witness)
        async with enter_on(self._loop, opening, self._hold) as sandbox:
            self._sandboxes.append(sandbox.info)
            yield sandbox

    def save(self, name: str, data: bytes | str) -> str:
        """Keep a file among the attempt's artifacts, and return its path for use in the record.

        A sandboxed harness keeps at least one log, under a name that starts with `logs/`.
        """
        return self._files.save(name, data)

    def save_image(self, name: str, data: bytes) -> str:
        """Like `save`, for an image: its bytes are stored once per run, and linked to here."""
        return self._files.save_image(name, data)
