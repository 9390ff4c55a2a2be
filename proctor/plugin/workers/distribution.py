"""The controller's ties to its xdist workers, on this machine or on others."""

import asyncio
import contextlib
import math
import time
from collections.abc import Generator
from typing import Any

import pytest

from proctor.core import redaction
from proctor.options.model import MODEL
from proctor.options.models import evaluated_names, helper_names, options_of
from proctor.options.run import WORKER_TIMEOUT
from proctor.plugin.session import Session
from proctor.plugin.workers.scheduler import RowScheduling
from proctor.run.coordinator import Coordinator
from proctor.run.rpc import RpcServer
from proctor.witness.endpoint import LOCAL_PREFIX


def _is_remote(spec: Any) -> bool:
    """Whether a worker may lack this machine's disk."""
    return not spec.popen or bool(spec.via or spec.chdir or spec.python)


class Distribution:
    """The controller's xdist hooks, which connect each worker to the coordinator."""

    def __init__(self, config: pytest.Config, session: Session, coordinator: Coordinator) -> None:
        self._config = config
        self._session = session
        self._coordinator = coordinator
        self._servers: dict[Any, RpcServer] = {}
        self._scheduler: RowScheduling | None = None
        self._any_remote = False
        self._pytest: pytest.Session | None = None
        self._halted = False
        coordinator.on_stop.append(lambda model_name: self._tell_all("stop", model_name))

    def _tell_all(self, notice: str, value: object = None) -> None:
        for server in list(self._servers.values()):
            server.tell(notice, value)

    def _halt(self) -> None:
        if not self._halted and self._coordinator.plan:
            self._halted = True
            self._tell_all("halt")

    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        """Without --rsyncdir, each host has its own copy of the suite, and paths mean that copy.

        Left to itself, xdist would refuse every path, and copy pytest's source into that folder.
        """
        if not (config.getoption("rsyncdir", None) or config.getini("rsyncdirs")):
            patch = pytest.MonkeyPatch()
            config.add_cleanup(patch.undo)
            patch.setattr(self._xdist.nodemanager, "roots", [])
            patch.setattr("xdist.workermanage.make_reltoroot", lambda roots, arguments: arguments)

    @property
    def _xdist(self) -> Any:
        return self._config.pluginmanager.getplugin("dsession")

    def pytest_configure_node(self, node: Any) -> None:
        session, spec = self._session, node.gateway.spec
        remote = _is_remote(spec)
        names = (*evaluated_names(session.options), *helper_names(session.options))
        served = [options_of(session.options, name)[MODEL] for name in names]
        if not spec.popen and any(name.startswith(LOCAL_PREFIX) for name in served):
            raise pytest.UsageError(
                "--model local: listens on this machine's loopback, which --tx workers cannot "
                "reach. Serve the model yourself, and give --base-url."
            )
        self._any_remote |= remote
        channel = node.gateway.newchannel()
        self._servers[node] = RpcServer(self._coordinator, channel, session.loop.loop)
        node.workerinput["proctor"] = {
            "channel": channel,
            "options": session.options.raw,
            "run_dir": str(session.run_dir),
            "shown_dir": str(session.shown_dir),
            "concurrency": session.concurrency,
            "suffixes": session.settings.suffixes,
            "restored": session.settings.restored,
            "attempts": sum(self._coordinator.concurrency.values()),
            "share": math.ceil(session.concurrency / node.workerinput["workercount"]),
            "remote": remote,
            "each": self._config.getoption("dist") == "each",
            "secrets": redaction.from_environment() if remote else {},
        }
        if remote:
            asyncio.run_coroutine_threadsafe(self._watch(node), session.loop.loop)

    async def _watch(self, node: Any) -> None:
        """A host that loses power or its network closes no connection. It just goes quiet."""
        server, timeout = self._servers[node], self._session.options[WORKER_TIMEOUT]
        while not server.gone:
            await asyncio.sleep(0.5)
            if server.heard_at and time.monotonic() - server.heard_at > timeout and not server.gone:
                server.dismiss()
                await asyncio.to_thread(_cut_off, node)

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> RowScheduling | None:
        if config.getoption("dist") not in ("load", "worksteal"):
            return None
        self._scheduler = RowScheduling(
            config,
            log,
            lambda: self._coordinator.plan,
            lambda node, positions: self._servers[node].tell("rows", positions),
            keep_workers=self._any_remote,
        )
        return self._scheduler

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and node in self._servers:
            self._session.loop.loop.call_soon_threadsafe(self._servers[node].dismiss)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        decided = report.when == "call" or not report.passed
        if self._scheduler and decided and hasattr(report, "item_index"):
            self._scheduler.last_reported[report.node] = report.item_index
        # xdist lets a worker finish the tests it holds, and ours hold all of theirs.
        if self._pytest and self._pytest.shouldfail:
            self._halt()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._pytest = session
        self._replace_no_lost_host()
        try:
            result = yield
        except RuntimeError:
            if not (self._scheduler and self._coordinator.plan and not self._scheduler.nodes):
                raise
            result = True
        finally:
            self._halt()
        if self._scheduler and self._coordinator.plan and self._scheduler.has_pending:
            self._session.loop.wait(self._coordinator.stop("Too many workers were lost."))
        return result

    def _replace_no_lost_host(self) -> None:
        """xdist reconnects to the host of a worker that died, and crashes if that host is gone."""
        clone = self._xdist._clone_node

        def replace(node: Any) -> None:
            scheduler = self._scheduler
            if node.gateway.spec.popen or not (scheduler and self._coordinator.plan):
                clone(node)
            elif scheduler.collection is None:
                scheduler.numnodes -= node not in scheduler.node2collection
                if scheduler.nodes and scheduler.collection_is_completed:
                    scheduler.schedule()

        self._xdist._clone_node = replace


def _cut_off(node: Any) -> None:
    """End the connection from this side, which xdist then handles as any worker's death."""
    connection = node.gateway._io
    with contextlib.suppress(OSError, ValueError):
        connection.kill()
        connection.close_write()
        connection.close_read()
