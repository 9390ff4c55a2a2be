"""The witness of one process: every call to a model, a helper or the judge goes through it."""

import asyncio
import dataclasses
import itertools
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from proctor.core.errors import AttemptError, ProctorError, cannot_write
from proctor.core.provenance import question_of
from proctor.core.record import Record
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import helper_names, name_of, options_of
from proctor.options.run import (
    MAX_ATTEMPT_TOKENS,
    MAX_REQUESTS,
    REDO_ALL,
    REQUESTS_PER_MINUTE,
    TASK_TIMEOUT,
)
from proctor.store.artifacts import AttemptFiles
from proctor.store.wire_log import THIS_RUN, Role, Writer
from proctor.witness import messages as chat
from proctor.witness import replay
from proctor.witness.application import Route, route_of
from proctor.witness.calls import ModelCalls
from proctor.witness.deadline import Deadline
from proctor.witness.endpoint import Endpoint, require_endpoint, served_name
from proctor.witness.image_check import ImageCheck
from proctor.witness.judge import Judge
from proctor.witness.prompt_check import PromptCheck
from proctor.witness.protocols import Outgoing, RequestSettings
from proctor.witness.recorded_run import RecordedLog, RowName
from proctor.witness.replay import RecordedAttempt, RecordedCall, RecordedReplies
from proctor.witness.reply import Reply
from proctor.witness.run_files import RunFiles
from proctor.witness.shared import Shared
from proctor.witness.transcript import Transcript
from proctor.witness.upstream import Upstream


@dataclasses.dataclass
class _ServerChecks:
    """Implements Checks. A row whose replies are all reused needs no preflight."""

    prompt: PromptCheck
    preflight: Callable[[], Awaitable[tuple[str, ImageCheck]]] | None
    """Only for a task with images."""
    record: Record
    same_server: Callable[[], Awaitable[None]]

    async def before(self) -> None:
        await self.same_server()
        if self.preflight:
            self.record.facts["image_preflight"], self._images = await self.preflight()

    async def after(self, out: Outgoing, reply: Reply) -> None:
        if self.preflight and any(chat.inline_images(out.messages)):
            await self._images.check(out, reply)
        await self.prompt.check(out, reply)


class _JudgeLogs(NamedTuple):
    log: Writer | None
    """The record's, unless it has none or that is gone."""
    others: list[RecordedAttempt]
    indexes: Iterator[int]


class Witness:
    """Gives each attempt its `calls` and each scorer its `judge`.

    In a run, `shared` is the coordinator's, and `remote` says that this host lacks the run's disk.
    Raises ProctorError if there is a judge that has no endpoint.
    """

    def __init__(
        self, options: Options, shared: Shared | None = None, *, remote: bool = False
    ) -> None:
        if options[opt.JUDGE_MODEL]:
            Endpoint.for_judge(options)
        self._options, self._in_run = options, shared is not None
        self._shared = shared or Shared(options, Path())
        self.files = RunFiles(self._shared.folder if remote else None)
        self._replay = options[opt.REPLAY] if shared else ""
        self._helpers = helper_names(options)
        self._upstreams: dict[tuple[Role, str], Upstream] = {}
        self._of_applications: dict[tuple[str, Endpoint], Upstream] = {}
        self._preflights: dict[str, tuple[str, ImageCheck]] = {}
        self._stopped: set[str] = set()
        self._compared: set[str] = set()
        self._prompt_check = cache(PromptCheck)
        self._no_upstream = Upstream(Endpoint("", ""), RequestSettings())

    async def upstream(self, role: Role = "model", name: str = "") -> Upstream:
        """This process's connection to a model. With no name, that is the run's first."""
        if (role, name) not in self._upstreams:
            model = self._shared.model(role, name)
            options = self._options if role == "judge" else options_of(self._options, name)
            made = Upstream.of(options, role, await model.address(), model.pace)
            made.watch, made.count_overhead = model.watch, model.count_overhead
            self._upstreams.setdefault((role, name), made)
            for stopped in self._stopped:
                self.stop_retrying(stopped)
        return self._upstreams[role, name]

    @asynccontextmanager
    async def calls(
        self,
        record: Record,
        files: AttemptFiles,
        deadline: Deadline,
        *,
        model_name: str,
        system_prompt: str,
        has_images: bool,
        needs_model: bool,
        has_own_limit: bool = False,
        again: RecordedReplies | None = None,
    ) -> AsyncIterator[ModelCalls]:
        """The calls of one attempt. Raises AttemptError if its model cannot take the row.

        However it ends, the record is then up to date with the row's wire log. To run a saved
        attempt `again`, give its replies: nothing is then sent or logged.
        """
        if again:
            transcript = Transcript(
                files, None, again, deadline=deadline, has_own_limit=has_own_limit
            )
            yield self._offline_calls(transcript, model_name, system_prompt)
            return
        restarted, record.attempt_id = record.attempt_id, secrets.token_hex(8)
        log = await self.files.open_log(record, files)
        transcript = Transcript(
            files, log, deadline=deadline, first_try=not record.earlier_attempts
        )
        transcript.logprobs_of, transcript.has_own_limit = self._logprobs_of, has_own_limit
        transcript.spare_logprobs = partial(self.files.spare_logprobs, files, record.attempt_id)
        try:
            own = replay.interrupted(log, record, files, restarted, redo=self._options[REDO_ALL])
            attempts = [*([] if self._replay else own), *await self._recorded(record)]
            transcript.recorded = self._replies(attempts, record, self._replay)
            # A harness that says that it calls no model would find no address.
            upstream = (
                await self.upstream("model", model_name) if needs_model else self._no_upstream
            )
            checks = _ServerChecks(
                self._prompt_check(upstream), None, record, partial(self._same_server, model_name)
            )
            if has_images and needs_model:
                checks.preflight = partial(self._preflight, model_name, upstream)
                record.facts["image_preflight"] = "reused"
                if not transcript.recorded:
                    await checks.before()
            calls = self._calls(upstream, transcript, "model", model_name, system_prompt, checks)
            yield self._with_helpers(calls, model_name)
        finally:
            if transcript.replay_differences:
                record.facts["replay_differences"] = transcript.replay_differences
            try:
                log.close()
            finally:
                await self.files.note_log(log, record, files)

    def _replies(
        self, attempts: list[RecordedAttempt], record: Record, run: str
    ) -> RecordedReplies:
        """Only a replay of a `run` overlooks a new time or id. A reused reply must fit exactly."""
        volatile = replay.volatile_for(record, self._options) if run else None
        return RecordedReplies(attempts, run, volatile, question_of(record))

    async def saved_replies(self, record: Record) -> RecordedReplies:
        """Those of a saved attempt of this run. Raises AttemptError if its log is damaged."""
        data = await self._shared.folder.read_log(record.wire_log)
        attempts = RecordedLog.of(record.run_id, data, record).attempts(record, True)
        return self._replies(attempts, record, record.run_id)

    async def replies_to(self, record: Record, run_dir: Path) -> list[Reply] | None:
        """What the evaluated model said in a record's attempt. None if it has no wire log."""
        if not record.wire_log:
            return None
        files = AttemptFiles(run_dir, record.cell, record.task_id, record.sample_index)
        return replay.replies_in((await self.files.open_log(record, files)).attempt.calls, "model")

    def _offline_calls(self, transcript: Transcript, name: str, system_prompt: str) -> ModelCalls:
        options = options_of(self._options, name)
        served = served_name(options[opt.MODEL])
        settings = dataclasses.replace(RequestSettings.for_model(options), top_logprobs=None)
        upstream = Upstream(Endpoint.for_model(options, ("", served)), settings)
        return self._with_helpers(
            self._calls(upstream, transcript, "model", name, system_prompt), name
        )

    async def _route(
        self, evaluated: str, transcript: Transcript, model: str, protocol: str, meant_for: str
    ) -> tuple[Route, Upstream]:
        recorded = transcript.recorded
        # Where nothing is sent, any address will do.
        address = "http://replay.invalid" if recorded.replay else meant_for
        route = route_of(self._options, evaluated, model, protocol, address)
        spoken = recorded.protocol_for(route.name, route.endpoint.protocol)
        endpoint = dataclasses.replace(route.endpoint, protocol=spoken)
        if (evaluated, endpoint) not in self._of_applications:
            options = options_of(
                self._options, route.name if route.name in self._helpers else evaluated
            )
            settings = dataclasses.replace(RequestSettings.for_model(options), top_logprobs=None)
            if spoken.startswith("/"):
                settings = dataclasses.replace(settings, stream=False)
            pace = (
                self._shared.model("model", evaluated).pace
                if options[REQUESTS_PER_MINUTE]
                else None
            )
            self._of_applications[evaluated, endpoint] = Upstream(endpoint, settings, pace)
        return route, self._of_applications[evaluated, endpoint]

    def _with_helpers(self, calls: ModelCalls, name: str) -> ModelCalls:
        calls.find_route = partial(self._route, name, calls.transcript)
        calls.helper_names = self._helpers
        calls.find_helper = partial(self._helper, calls.transcript, {}, calls.model)
        return calls

    def _calls(
        self,
        upstream: Upstream,
        transcript: Transcript,
        role: Role,
        name: str,
        system_prompt: str,
        checks: _ServerChecks | None = None,
    ) -> ModelCalls:
        # A task's own time limit takes the place of the budgets that nobody chose.
        options = options_of(self._options, name) if role == "model" else self._options
        requests, tokens = (
            math.inf if transcript.has_own_limit and o not in options else options[o]
            for o in (MAX_REQUESTS, MAX_ATTEMPT_TOKENS)
        )
        return ModelCalls(
            upstream,
            transcript.files if role == "model" else None,
            system_prompt=system_prompt,
            max_requests=requests,
            max_tokens=tokens,
            transcript=transcript,
            role=role,
            name=name_of(self._options, name),
            checks=checks,
        )

    async def _helper(
        self, transcript: Transcript, made: dict[str, ModelCalls], evaluated: str, asked: str
    ) -> ModelCalls | None:
        served = {options_of(self._options, name)[opt.MODEL]: name for name in self._helpers}
        # One model may play both parts. Its served name then means the evaluated one.
        served.pop(evaluated, None)
        name = asked if asked in self._helpers else served.get(asked)
        if name and name not in made:
            with transcript.deadline.paused():
                upstream = await self.upstream("helper", name)
            prompt = options_of(self._options, name)[opt.SYSTEM_PROMPT] or ""
            made.setdefault(name, self._calls(upstream, transcript, "helper", name, prompt))
        return made[name] if name else None

    @asynccontextmanager
    async def judge(self, record: Record, run_dir: Path) -> AsyncIterator[Judge | None]:
        """The record's judge, if the run has one. Its calls go into the record and its wire log."""
        if not (name := self._options[opt.JUDGE_MODEL]):
            yield None
            return
        files = AttemptFiles(run_dir, record.cell, record.task_id, record.sample_index)
        first_try = not record.judge_calls

        opened: list[asyncio.Task[_JudgeLogs]] = []

        async def connect() -> ModelCalls:
            # The logs are read only once the judge is asked, which for most rows is never.
            if not opened:
                opened.append(asyncio.create_task(self._judge_logs(record, files)))
            log, others, indexes = await asyncio.shield(opened[0])
            own = replay.rulings(log, record) if log else []
            transcript = Transcript(
                files if log else None,
                log,
                self._replies([*own, *others], record, self._replay),
                deadline=Deadline(self._options[TASK_TIMEOUT]),
                first_try=first_try,
                indexes=indexes,
            )
            upstream = await self.upstream("judge", name)
            return ModelCalls(upstream, transcript=transcript, role="judge")

        try:
            yield Judge(name, self._options[opt.JUDGE_EXTRA_BODY], record.judge_calls, connect)
        finally:
            if opened and (log := (await opened[0]).log):
                try:
                    if log.calls():
                        log.close()
                    await self.files.note_log(log, record, files)
                except OSError as error:
                    raise cannot_write(error) from None

    def unlogged_judge(self) -> Judge | None:
        """A judge for a reply that belongs to no run."""

        async def connect() -> ModelCalls:
            transcript = Transcript(deadline=Deadline(self._options[TASK_TIMEOUT]))
            upstream = await self.upstream("judge", name)
            return ModelCalls(upstream, transcript=transcript, role="judge")

        name = self._options[opt.JUDGE_MODEL]
        return Judge(name, self._options[opt.JUDGE_EXTRA_BODY], [], connect) if name else None

    async def _judge_logs(self, record: Record, files: AttemptFiles) -> _JudgeLogs:
        others = await self._recorded(record)
        log = await self.files.open_log(record, files) if record.wire_log else None
        if not (log and record.wire_digest in (log.attempt.digest, *log.attempt.earlier_digests)):
            return _JudgeLogs(None, others, itertools.count())
        asked = [call.call_index for call in log.attempt.calls if call.role == "judge"]
        return _JudgeLogs(log, others, itertools.count(max(asked, default=-1) + 1))

    async def _recorded(self, record: Record) -> list[RecordedAttempt]:
        """The row's attempts in the run that is being reused or replayed, best first."""
        if not (self._in_run and (self._replay or self._options[opt.REUSE])):
            return []
        logs = await self._shared.recorded_run.logs(RowName.of(record))
        return [found for log in logs for found in log.attempts(record, bool(self._replay))]

    async def _logprobs_of(self, found: RecordedCall) -> bytes:
        own, shared = found.source.run == THIS_RUN, self._shared
        folder = shared.folder if own else shared.recorded_run.folder()
        return await folder.read_logprobs(found.source.logprob_files, found.call.call_index)

    async def _same_server(self, name: str) -> None:
        if name not in self._compared:
            try:  # An application's suite may name no model, and then only its own calls work.
                require_endpoint(options_of(self._options, name))
            except ProctorError as error:
                raise AttemptError(str(error), reason="bad_setup", permanent=True) from None
            if await self._shared.model("model", name).is_same_server():
                self._compared.add(name)

    async def _preflight(self, name: str, upstream: Upstream) -> tuple[str, ImageCheck]:
        if name not in self._preflights:
            status, tokens = await self._shared.model("model", name).preflight()
            self._preflights.setdefault(name, (status, ImageCheck(upstream, tokens)))
        return self._preflights[name]

    def stop_retrying(self, model_name: str = "") -> None:
        """Give up the waits of one evaluated model or, with no name, of every model."""
        self._stopped.add(model_name)
        for (name, _), upstream in self._of_applications.items():
            if model_name in ("", name):
                upstream.halted.set()
        for key, upstream in self._upstreams.items():
            if not model_name or key == ("model", model_name):
                upstream.halted.set()

    async def close(self) -> None:
        if not self._in_run:
            await self._shared.close()
        for upstream in (*self._upstreams.values(), *self._of_applications.values()):
            await upstream.close()
