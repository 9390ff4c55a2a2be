"""The course of one check: the reply's file, the evidence, the hidden files, the command."""

import asyncio
import math
import posixpath
import shlex
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

from proctor.api.sandbox import Completed, TaskSandbox
from proctor.core.check import ARTIFACTS, REPLY, REWARDS, TESTS, Check, CheckResult, FileChange
from proctor.core.errors import SandboxError
from proctor.core.record import Connection
from proctor.core.redaction import redact_text
from proctor.sandboxes.output import Capture
from proctor.store.artifacts import AttemptFiles
from proctor.verifier import changes, downloads, reply, rewards, texts, watch
from proctor.verifier.rewards import CheckError
from proctor.verifier.tools import Tools
from proctor.witness.proxy import Proxy

SHOWN_BYTES = 8000
MAX_REPORTS = 20


class Verifier:
    """Fills `result`. The variables of `check` have been filled in."""

    def __init__(self, check: Check, prompt: str, files: AttemptFiles, name: str = "check") -> None:
        self._check, self._prompt, self._files, self._name = check, prompt, files, name
        self.result = CheckResult(command=check.command, separate=bool(check.environment))
        self._before: tuple[changes.Listing, Tools] | None = None
        self._touched_tests, self._output = False, ""

    @cached_property
    def texts(self) -> dict[str, str]:
        return texts.of_check(self._check)

    def control(self, most_seconds: float = math.inf) -> "Verifier":
        """The same check, for a machine that nobody has worked in."""
        check = replace(self._check, timeout=min(self._check.timeout, most_seconds))
        return Verifier(check, self._prompt, self._files, "untouched-check")

    async def note(self, sandbox: TaskSandbox) -> None:
        """See how things stand before a harness works in the sandbox."""
        tools = Tools(self.texts, self._prompt)
        if not self._check.environment:
            await tools.note(sandbox)
        self._before = await changes.Listing.of(sandbox), tools

    async def gather(self, sandbox: TaskSandbox, text: str) -> None:
        """Keep what the harness did, and add its reply."""
        check, result, changed = self._check, self.result, []
        if self._before:
            if check.reward_file:
                result.reward_tampering += await watch.planted(sandbox)
            result.left_running = list(map(redact_text, await watch.processes(sandbox)))[:50]
            (before, tools), after = self._before, await changes.Listing.of(sandbox)
            changed = await asyncio.to_thread(changes.between, before, after)
            self._touched_tests = any(changes.below(change.path, TESTS) for change in changed)
            if not check.environment:
                result.replaced_tools += await tools.replaced(sandbox, changed, after)
            folders = [sandbox.workspace, ARTIFACTS, *check.artifacts]
            result.changes = await changes.keep(sandbox, changed, folders, self._files)
            result.changes_left_out = len(changed) - len(result.changes)
        written = {REPLY: text}
        path = posixpath.normpath(posixpath.join(sandbox.workspace, check.reply_file))
        # An agent's closing words are no program, but its code block is, if it wrote no file.
        meant = reply.code_blocks(text) if self._before else text.strip()
        if check.reply_file and meant and all(each.path != path for each in changed):
            is_python = path.endswith(".py")
            code = written[path] = reply.code_of(text, self._prompt, is_python=is_python)
            saved_as = self._files.save(f"changed{path}", code)
            test = f"[ ! -e {shlex.quote(path)} ] || echo there"
            there = await sandbox.run_internal("look for the reply's file", test)
            change = FileChange(path, "changed" if there else "added", len(code), saved_as)
            result.changes.insert(0, change)
            result.reply_file = path
        await sandbox.put_files(written)
        for step in check.collect:
            user = await sandbox.acting_as(step.user)
            await user.run([f"{user.tools}/sh", "-c", step.command], timeout=step.timeout)

    async def carry_over(self, source: TaskSandbox, target: TaskSandbox) -> None:
        given = self._check.artifacts
        left_out = given if isinstance(given, Mapping) else dict.fromkeys(given, ())
        always = dict.fromkeys(filter(None, (ARTIFACTS, REPLY, self._check.reply_file)), ())
        for path, patterns in {**always, **left_out}.items():
            inside = posixpath.join(source.workspace, path).strip("/")
            words = shlex.join([*(f"--exclude={pattern}" for pattern in patterns), f"./{inside}"])
            limit = changes.MAX_READ
            script = f"tar -cf - -C / {words} 2>/dev/null | head -c {limit + 1}"
            packed = await source.run_internal(f"read {path}", script, limit=limit + 1)
            if len(packed) > limit:
                raise SandboxError(
                    f"{path} holds more than the {limit >> 20} MiB that go to a separate check.",
                    reason="download_too_large",
                )
            await target.run_internal(f"write {path}", "exec tar -xpf - -C /", stdin=packed)

    @property
    def downloads(self) -> bool:
        """Whether its command or its scripts seem to fetch something."""
        return any(map(downloads.FETCHES.search, self._scripts))

    @property
    def _scripts(self) -> list[str]:
        return [self._check.command, *(t for name, t in self.texts.items() if name.endswith(".sh"))]

    async def run(self, machine: TaskSandbox, proxy: Proxy | None, seen: list[Connection]) -> None:
        """Raises CheckError if there is no result. `seen` is the log of the `proxy`."""
        try:
            await self._run(machine, proxy)
        except CheckError:
            downloads.require_arrived(seen, self._output, self._scripts)
            raise
        if (self.result.reward or 0) < 1:
            reward, self.result.reward = self.result.reward, None
            downloads.require_arrived(seen, self._output, self._scripts)
            self.result.reward = reward

    async def _run(self, machine: TaskSandbox, proxy: Proxy | None) -> None:
        check, result = self._check, self.result
        sandbox = await machine.acting_as(check.user)
        if self._touched_tests and not check.environment:
            await sandbox.run_internal("clear the check's folder", watch.renew(TESTS))
        await sandbox.put_files({posixpath.join(TESTS, n): c for n, c in check.files.items()})
        watched = bool(result.left_running) and not check.environment
        scripts = await watch.scripts(sandbox) if watched else set()
        if watched and check.reward_file:
            result.reward_tampering += await watch.decoy(sandbox, "before")
        if check.reward_file:
            await sandbox.run_internal("clear the reward's folder", watch.renew(REWARDS))
        async with sandbox.through(proxy) if proxy else nullcontext():
            done, output = await self._execute(sandbox)
        self._output = output
        if watched:
            result.replaced_tools += watch.rewritten(scripts, await watch.scripts(sandbox))
        if done.timed_out:
            raise rewards.timed_out(check)
        if not check.reward_file:
            result.reward = rewards.from_exit_code(
                done, output, f"{self._prompt} {check.reply_file}"
            )
            return
        written = await sandbox.get(REWARDS)
        for name in sorted(written, key=lambda name: len(written[name]))[:MAX_REPORTS]:
            if len(written[name]) <= changes.MAX_SAVED_BYTES / MAX_REPORTS:
                self._files.save(f"{self._name}/{name}", written[name])
        reward, result.rewards = rewards.from_files(written)
        if not reward:
            rewards.require_a_real_zero(written, output, self.texts, self._prompt)
        result.reward_tampering += rewards.contradictions(written, self.texts, reward)
        if watched and reward:
            result.reward_tampering += await watch.decoy(sandbox, "after")
        result.reward = reward

    async def _execute(self, sandbox: TaskSandbox) -> tuple[Completed, str]:
        check, result, start = self._check, self.result, time.monotonic()
        argv = [f"{sandbox.tools}/sh", "-c", f"exec 2>&1\n{check.command}", "sh"]
        done = await sandbox.run(argv, env=check.env, timeout=check.timeout)
        result.seconds = round(time.monotonic() - start, 3)
        result.exit_code = None if done.timed_out else done.exit_code
        output = redact_text((done.stdout + done.stderr).decode(errors="replace"))
        result.output_path = self._files.save(f"logs/{self._name}.log", output)
        shown = Capture(SHOWN_BYTES)
        shown.add(output.encode())
        result.output = shown.value().decode(errors="replace")
        return done, output
