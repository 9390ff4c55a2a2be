"""Where one attempt is worked on: the sandboxes that it opens, or its task's own environment."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from weakref import WeakKeyDictionary

from proctor.api.sandbox import Runtime, Sandbox, SandboxInfo, TaskSandbox
from proctor.core.check import Environment, Files, Healthcheck
from proctor.core.errors import AttemptError, SandboxError
from proctor.core.files import to_json
from proctor.core.hosts import Phase, of_task
from proctor.core.record import Connection, Record
from proctor.core.redaction import redact_text
from proctor.core.task import Task
from proctor.options import Options
from proctor.options.run import TASK_TIMEOUT
from proctor.options.sandbox import ALLOW_HOST, SANDBOX_CPUS, SANDBOX_MEMORY
from proctor.sandboxes import limits
from proctor.sandboxes.variables import expand_variables
from proctor.store.artifacts import AttemptFiles
from proctor.verifier import changes, leaks, texts
from proctor.verifier.rewards import CheckError
from proctor.verifier.verifier import Verifier
from proctor.witness.calls import ModelCalls
from proctor.witness.proxy import Proxy

_TRIAL_SECONDS = 120.0
_TRIED = WeakKeyDictionary[Runtime, set[tuple[str, str, str]]]()
"""The tasks whose check has been seen to start, so that further samples need no trial."""


def time_limit(task: Task, options: Options) -> float:
    """The seconds that the harness has: the user's, else the task's own, else the default."""
    own = task.environment.timeout if task.environment else None
    return own if own and TASK_TIMEOUT not in options else options[TASK_TIMEOUT]


class Workspace:
    """Opens an attempt's sandboxes, and runs its task's check."""

    def __init__(
        self,
        task: Task,
        record: Record,
        runtime: Runtime,
        agent_image: str,
        files: AttemptFiles,
        options: Options,
    ) -> None:
        self._task, self._record, self._files, self._options = task, record, files, options
        self.runtime, self._agent_image = runtime, agent_image
        self.opened: list[SandboxInfo] = []
        self._calls: ModelCalls | None = None
        self._environment: Environment | None = None

    @asynccontextmanager
    async def open(self, calls: ModelCalls, *, costs: bool = False) -> AsyncIterator[None]:
        """Lasts from before the harness's clock starts until after the check.

        What would keep the task from being checked is raised here, before any request. If the
        attempt `costs` something, a check that gives a reward file is first tried to that end.
        """
        self._calls, check = calls, self._task.check
        if not (check or self._task.environment):
            yield
            return
        own = self._task.environment or Environment()
        self._environment = await self._prepared(own, self._agent_image)
        self._separate: Environment | None = None
        self._verifier: Verifier | None = None
        if check:
            self._separate = check.environment and await self._prepared(check.environment, "")
            check = replace(check, env=expand_variables(check.env, self._options))
            self._verifier = Verifier(check, self._task.prompt, self._files)
        self._machine: TaskSandbox | None = None
        self._entering, self._witnessed = asyncio.Lock(), False
        async with AsyncExitStack() as self._stack, AsyncExitStack() as self._witness:
            if (
                costs
                and check
                and self._verifier
                and (check.reward_file or self._verifier.downloads)
            ):
                await self._try_check(self._verifier)
            yield

    async def _try_check(self, verifier: Verifier) -> None:
        """Raises CheckError if the check cannot work, whatever the harness does."""
        assert self._environment
        tried = _TRIED.setdefault(self.runtime, set())
        if (key := (self._task.id, self._task.fingerprint(), self._agent_image)) in tried:
            return
        seen: list[Connection] = []
        try:
            machine = await self._enter(self._environment, self._agent_image)
            await self._verify(verifier.control(_TRIAL_SECONDS), machine, "", seen)
        except CheckError as error:
            if error.reason == "check_download" or error.is_the_images:
                self._record.connections += seen
                error.args = (f"Nothing was sent. {error}",)
                raise
        finally:
            await self._stack.aclose()
        self.opened.clear()
        tried.add(key)

    def _proxy(self, phase: Phase, log: list[Connection]) -> Proxy:
        return Proxy(self._options, phase, of_task(self._task, phase), log)

    def _agents_way_out(self, sandbox: Sandbox) -> AbstractAsyncContextManager[None]:
        if not self._options[ALLOW_HOST]:
            return nullcontext()
        return sandbox.through(self._proxy("agent", self._record.connections))

    @asynccontextmanager
    async def sandbox(self, image: str, witness: bool) -> AsyncIterator[Sandbox]:
        """What `Context.sandbox` gives. A task's own environment is opened once, and stays."""
        assert self._calls
        if self._environment is None:
            async with self.runtime.open(image, self._calls if witness else None) as sandbox:
                self.opened.append(sandbox.info)
                async with self._agents_way_out(sandbox):
                    yield sandbox
            return
        async with self._entering:
            if self._machine is None:
                machine = await self._enter(self._environment, image)
                if self._verifier:
                    await self._verifier.note(machine)
                await self._witness.enter_async_context(self._agents_way_out(machine))
                self._machine = machine
            if witness and not self._witnessed:
                await self._witness.enter_async_context(self._machine.witness(self._calls))
                self._witnessed = True
        yield self._machine

    async def check(self, reply: str) -> None:
        """Run the task's check and set `record.check`. Raises AttemptError if it cannot run."""
        assert self._verifier
        assert self._environment
        verifier = self._verifier
        result = self._record.check = verifier.result
        held = limits.of_task(self._options, self._environment)
        result.limits = {"cpus": held[SANDBOX_CPUS], "memory": held[SANDBOX_MEMORY]}
        result.limits["timeout"] = time_limit(self._task, self._options)
        # What the harness left running must not show the model the hidden files.
        await self._witness.aclose()
        result.leaks = [redact_text(str(leak)) for leak in await self._leaks()]
        machine = self._machine or await self._enter(self._environment, self._agent_image)
        try:
            await self._verify(verifier, machine, reply, self._record.connections)
        except CheckError as error:
            # Cheating often breaks the check as well. The gates then say what really happened.
            if result.leaks or result.reward_tampering or result.replaced_tools:
                return
            if not (error.may_be_solutions and await self._works_untouched(verifier.control())):
                raise
            result.reward, result.broken_by_solution = 0.0, str(error).partition(". ")[0]

    async def _verify(
        self, verifier: Verifier, machine: TaskSandbox, reply: str, seen: list[Connection]
    ) -> None:
        await verifier.gather(machine, reply)
        if self._separate:
            worked_in, machine = machine, await self._enter(self._separate, "")
            # The record describes the last sandbox, which is to be the harness's.
            self.opened.insert(0, self.opened.pop())
            await verifier.carry_over(worked_in, machine)
        # A proxy that refuses everything still learns which hosts the check needs.
        is_proxied = self._options[ALLOW_HOST] or (verifier.downloads and not machine.info.network)
        await verifier.run(machine, self._proxy("check", seen) if is_proxied else None, seen)

    async def _works_untouched(self, control: Verifier) -> bool:
        """Whether the check gives a verdict without the harness's work."""
        assert self._environment
        await self._stack.aclose()  # Whatever hung there must not slow this run down.
        machine = await self._enter(self._environment, self._agent_image)
        self.opened.pop()
        try:
            await self._verify(control, machine, "", [])
        except CheckError:
            return False
        return True

    async def _prepared(self, environment: Environment, agent_image: str) -> Environment:
        if environment.unsupported:
            raise AttemptError(
                f"The task cannot run: {'; '.join(environment.unsupported)}. Mend it, or leave it "
                f"out with -k 'not {self._task.id}'.",
                reason="unsupported_task",
            )
        environment = replace(environment, env=expand_variables(environment.env, self._options))
        await self.runtime.prepare(environment, agent_image)
        return environment

    async def _enter(self, environment: Environment, agent_image: str) -> TaskSandbox:
        opening = self.runtime.open_task(environment, agent_image)
        machine = await self._stack.enter_async_context(opening)
        self.opened.append(machine.info)
        if environment.healthcheck:
            await _wait_until_healthy(await machine.acting_as(""), environment.healthcheck)
        return machine

    async def _leaks(self) -> list[leaks.Leak]:
        """Each wider search of what the task supplies is made only if a leak still stands."""
        task, environment, calls = self._task, self._environment, self._calls
        assert task.check and environment and calls  # noqa: PT018
        logged, hidden = calls.logged_calls(), texts.hidden_in(task.check)
        supplied = [task.as_text(), task.system_prompt]

        def find(*files: Files) -> list[leaks.Leak]:
            supplied.extend(text for each in files for text in texts.texts(each).values())
            return leaks.find(logged, hidden, supplied)

        if not (first := await asyncio.to_thread(find)):
            return []
        found = await asyncio.to_thread(find, environment.files, {"": environment.build or ""})
        if found and self._machine:
            # The image may hold the text itself, as when a solution rewrites one of its files.
            lines = [line for leak in found for line in leak.lines if len(line) > 15]
            async with self.runtime.open_task(environment, self._agent_image) as fresh:
                found = await asyncio.to_thread(find, await changes.holding(fresh, lines))
        seen = {leak.file: hidden[leak.file] for leak in first}
        self._files.save(leaks.SEARCHED, to_json((seen, leaks.bearing_on(seen, supplied[2:]))))
        return found


async def _wait_until_healthy(sandbox: TaskSandbox, health: Healthcheck) -> None:
    grace, failures = time.monotonic() + health.start_period, 0
    while True:
        argv = [f"{sandbox.tools}/sh", "-c", health.command]
        done = await sandbox.run(argv, timeout=health.timeout)
        if done.exit_code == 0:
            return
        failures += time.monotonic() >= grace
        if failures >= health.retries:
            said = (done.stdout + done.stderr).decode(errors="replace").strip()[-300:]
            raise SandboxError(
                f"The task's health check `{health.command}` failed {failures} times: "
                f"{said or 'no output'}. Check that its image starts the service.",
                reason="unhealthy",
            )
        await asyncio.sleep(health.interval)
