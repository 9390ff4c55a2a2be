"""What a harness gets and gives."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.task import Task
from proctor.options import Options

if TYPE_CHECKING:
    from proctor.api.context import Context


@dataclass(frozen=True)
class Attempt:
    """How a harness ended. Returning a plain string means `Attempt(text)`."""

    text: str
    """The final reply: never logs, and never an error's text."""
    exhausted: str = ""
    """The budget of its own that the agent used up, such as `max_steps`. That scores 0."""


class Harness:
    """Subclass this, or use a function `agent(task, context)` wherever a harness is wanted.

    An `async def` runs on an event loop. A plain `def` runs in a thread, and may block.
    """

    name = ""
    version = ""
    """An agent that learns its version only when it runs sets `context.agent_version`."""
    sandboxed = False
    """Whether every attempt must open a sandbox and leave a log, which gates then check."""
    may_block = True
    """False promises that `run` never blocks. It then shares the witness's loop, which is a
    little faster."""
    needs_model = True
    """False for a harness that calls none, so that its runs need no endpoint."""
    sees_answers = False
    """True hands it the task with its reference and its check, and every record says so."""
    declared = False
    """True if its `version` and `settings` say all that shapes its answers. Otherwise a resume
    runs it again on the logged replies, to see that it still asks and answers the same."""
    known_by_image = False
    """Whether a resume is refused once `image` has been built anew."""
    image = ""
    """The image of its sandboxes: a reference, or a short name if it has a `recipe`."""
    recipe: Path | None = None
    """The folder whose Containerfile `proctor images build` makes `image` from. Set it in the
    class, or on the instance, that sets `image`."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()

    def settings(self) -> Mapping[str, Any]:
        """JSON values that shape its answers. Resuming with others is refused."""
        return {}

    async def run(self, task: Task, context: Context) -> Attempt | str:
        """Make one attempt. Many run at once on one event loop, so blocking it slows the others.

        Raise AgentError for the agent's own failure, and let the witness's and the sandbox's
        errors pass. At the deadline this is cancelled; a `finally` may still collect logs.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Stop whatever was started for the run."""


class _FunctionHarness(Harness):
    def __init__(self, function: Callable[[Task, Context], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.declared = getattr(function, "declared", False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _FunctionHarness) and other.function == self.function

    async def run(self, task: Task, context: Context) -> Any:
        return await _call(self.function, task, context)


async def call_harness(harness: Harness, task: Task, context: Context) -> object:
    """What its `run` returns, whether that is an `async def` or a plain one."""
    return await _call(harness.run, task, context)


async def _call(function: Callable[[Task, Context], Any], task: Task, context: Context) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(task, context)

    def in_thread() -> Any:
        try:
            return function(task, context)
        except StopIteration as error:  # A future cannot carry it, and would never finish.
            raise RuntimeError("StopIteration") from error

    result = await asyncio.to_thread(in_thread)
    return await result if inspect.isawaitable(result) else result


def is_users(part: object) -> bool:
    """Whether a harness or a scorer runs code that is not Proctor's own."""
    return hasattr(part, "function") or not type(part).__module__.startswith("proctor.")


def as_harness(given: object) -> Harness:
    if isinstance(given, Harness):
        given.name = given.name or type(given).__name__
        return given
    if callable(given) and not isinstance(given, type):
        return _FunctionHarness(given)
    raise ProctorError(
        f"{given!r} is not a harness. Give a proctor.Harness instance, or a function written as "
        "`def agent(task, context)` or `async def agent(task, context)`."
    )


def load_harness(name: str, options: Options) -> Harness:
    found = registry.load("harnesses", name)
    return as_harness(found(options) if isinstance(found, type) else found)
