"""What the witnesses of all of a run's processes share. A worker holds these by proxy."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from proctor.core.errors import AttemptError, AuditFailed, ProviderError
from proctor.core.files import write_json
from proctor.core.record import Record, Spent, Usage, now
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import name_of, options_of
from proctor.options.run import REDO_ALL, REQUESTS_PER_MINUTE, TASK_TIMEOUT
from proctor.store import MANIFEST, Cell
from proctor.store.wire_log import Role
from proctor.witness.endpoint import LOCAL_PREFIX, served_name
from proctor.witness.faults import Fault
from proctor.witness.local_server import LocalServer
from proctor.witness.preflight import changes_since, check_vision, explain_dropped, file_name
from proctor.witness.recorded_run import RecordedRun
from proctor.witness.run_files import RunFolder
from proctor.witness.upstream import Upstream
from proctor.witness.watch import Watch


class Shared:
    """The run's folder, its models and the run that it reuses.

    `show` is told what the run waits for, and `on_served` that a local server's start is over.
    """

    folder: RunFolder
    recorded_run: RecordedRun

    def __init__(
        self,
        options: Options,
        run_dir: Path,
        show: Callable[[str], None] = lambda activity: None,
        on_served: Callable[[], None] = lambda: None,
    ) -> None:
        self.options, self.run_dir, self.show, self.on_served = options, run_dir, show, on_served
        self.on_overhead: Callable[[Spent], None] = lambda spent: None
        self.folder, self.recorded_run = RunFolder(run_dir), RecordedRun(options)
        self.watches: dict[str, list[Watch]] = defaultdict(list)
        """By base URL."""
        self._models: dict[tuple[Role, str], SharedModel] = {}

    def model(self, role: Role, name: str) -> "SharedModel":
        if (role, name) not in self._models:
            self._models[role, name] = SharedModel(self, role, name)
        return self._models[role, name]

    @property
    def serving(self) -> bool:
        """Whether a local model server was started."""
        return any(model.server for model in self._models.values())

    async def close(self) -> list[str]:
        """Returns a warning for each model that had outages."""
        for model in self._models.values():
            await model.close()
        return [model.watch.report() for model in self._models.values() if model.watch.outages]


def _saved(cell: Cell) -> Iterator[Record]:
    return cell.records() if (cell.path / "tasks").is_dir() else iter(())


class SharedModel:
    """One model's local server, preflight, pace and health."""

    watch: Watch

    def __init__(self, run: Shared, role: Role, name: str) -> None:
        self._run, self._role, self._name = run, role, name
        self._options = options = run.options if role == "judge" else options_of(run.options, name)
        self.watch = Watch(
            "the judge" if role == "judge" else name_of(run.options, name),
            self._probe,
            options[opt.OUTAGE_WAIT],
            options[opt.ALLOW_MODEL],
            run.show,
        )
        url = (role == "judge" and options[opt.JUDGE_BASE_URL]) or options[opt.BASE_URL]
        self.watch.peers = run.watches[url]
        self.watch.peers.append(self.watch)
        self._saved = self._saved_records() if role != "judge" and not options[REDO_ALL] else []
        helper = name if role == "helper" else ""
        exchanges = (e for record in self._saved for e in record.exchanges if e.helper == helper)
        exchanges = (exchange for exchange in exchanges if not exchange.app_model)
        self.watch.first_served = next((e.model for e in exchanges if e.completed and e.model), "")
        self._comparing: asyncio.Task[bool] | None = None
        self.server: LocalServer | None = None
        self._next_request = 0.0
        self._serving: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[tuple[str, int]] | None = None

    def _saved_records(self) -> list[Record]:
        """A few from before the run was resumed. They tell enough, and a run may have very many."""
        cells = (Cell.open(file.parent) for file in self._run.run_dir.glob(f"*/{MANIFEST}"))
        own = (c for c in cells if self._role == "helper" or c.manifest.model_name == self._name)
        return list(itertools.islice((r for cell in own for r in _saved(cell) if r.scored), 20))

    async def is_same_server(self) -> bool:
        """False if it cannot be told yet. Raises AttemptError if a resumed run's server changed."""
        wanted = self._options[opt.PREFLIGHT]
        if not (wanted and self._saved):
            return True
        self._comparing = task = self._comparing or asyncio.create_task(self._compare_server())
        if not (known := await asyncio.shield(task)) and self._comparing is task:
            self._comparing = None
        return known

    async def _compare_server(self) -> bool:
        upstream = await self._upstream()
        try:
            async with asyncio.timeout(self._options[TASK_TIMEOUT]):
                changes = await changes_since(upstream, self._run.run_dir, self._saved)
        except (Fault, TimeoutError) as fault:
            return isinstance(fault, Fault) and not fault.passing
        finally:
            await upstream.close()
        if changes:
            raise ProviderError(
                f"The server is not the one that gave this run's saved replies. {changes} Restore "
                "it or start a new run. --no-preflight would mix the two in one score.",
                reason="model_changed",
                permanent=True,
            )
        return True

    async def _upstream(self) -> Upstream:
        """One of its own, for requests that belong to no row."""
        upstream = Upstream.of(self._options, self._role, await self.address(), self.pace)
        upstream.count_overhead = self.count_overhead
        return upstream

    async def count_overhead(self, usage: Usage) -> None:
        name = self._name if self._role == "judge" else name_of(self._run.options, self._name)
        self._run.on_overhead(Spent(role=self._role, model=name, requests=1, usage=usage))

    async def _probe(self) -> Fault | None:
        upstream = await self._upstream()
        try:
            return await upstream.probe()
        finally:
            await upstream.close()

    async def pace(self) -> None:
        """Wait until the limit on requests per minute allows another."""
        if rate := self._options[REQUESTS_PER_MINUTE]:
            turn = max(time.monotonic(), self._next_request)
            self._next_request = turn + 60 / rate
            await asyncio.sleep(turn - time.monotonic())

    async def address(self) -> tuple[str, str] | None:
        """The base URL and served name of a `local:` model, once its server is up."""
        name = self._options[opt.MODEL]
        if self._role == "judge" or not name.startswith(LOCAL_PREFIX):
            return None
        name = served_name(name)
        if self._options[opt.REPLAY]:
            return "", name
        arguments = self._options[opt.LOCAL_ARGS]
        self.server = self.server or LocalServer(name, arguments or [])
        self._serving = self._serving or asyncio.create_task(self._serve(self.server, name))
        await asyncio.shield(self._serving)
        return self.server.base_url, name

    async def _serve(self, server: LocalServer, name: str) -> None:
        self._run.show(f"starting {name}")
        try:
            await server.ready()
        finally:
            self._run.show("")
            self._run.on_served()

    async def preflight(self) -> tuple[str, int]:
        """How the server showed that it takes in images, and the prompt tokens that it counted.

        Raises AttemptError if it did not.
        """
        if not self._options[opt.PREFLIGHT]:
            return "skipped", 0
        self._checking = self._checking or asyncio.create_task(self._check_vision())
        return await asyncio.shield(self._checking)

    async def _check_vision(self) -> tuple[str, int]:
        upstream = await self._upstream()
        if self.watch.has_been_up:
            upstream.watch = self.watch
        self._run.show("checking that the server takes in images")
        try:
            evidence = await asyncio.wait_for(check_vision(upstream), self._options[TASK_TIMEOUT])
        except (AttemptError, TimeoutError) as error:
            reason = error.reason if isinstance(error, AttemptError) else "silent"
            message = f"The image preflight failed: {str(error) or 'no reply by --task-timeout'}"
            raise ProviderError(message, reason=reason, permanent=True) from None
        finally:
            self._run.show("")
            await upstream.close()
        with contextlib.suppress(OSError):
            write_json(self._run.run_dir / file_name(self._name), evidence | {"timestamp": now()})
        if evidence["status"] == "dropped":
            raise AuditFailed(explain_dropped(evidence), reason="images_dropped", permanent=True)
        self.watch.has_been_up = True
        return evidence["status"], evidence["prompt_tokens_with_image"] or 0

    async def close(self) -> None:
        await self.watch.close()
        for task in (self._checking, self._comparing, self._serving):
            if task and task.cancel():
                await asyncio.wait([task])
        if self.server:
            await asyncio.to_thread(self.server.stop)
            self.server = None
