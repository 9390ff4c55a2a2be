"""The pytest plugin. Opt in with `pytest_plugins = ["proctor.plugin"]` in a conftest.py.

It has no effect on a session that collects no rows.
"""

import warnings
from importlib.resources import files
from pathlib import Path

import pytest

from proctor.core.errors import ProctorError
from proctor.options.run import DRY_RUN, HARNESS
from proctor.plugin.collection import Collector
from proctor.plugin.flags import Flags
from proctor.plugin.marks import IN_ORDER, ROWS
from proctor.plugin.outcomes import Outcomes
from proctor.plugin.session import SESSION, Session
from proctor.plugin.settings import worker_count
from proctor.plugin.shortcut import Shortcut
from proctor.run.coordinator import Coordinator
from proctor.store import MANIFEST
from proctor.witness.endpoint import require_endpoints

pytest_plugins = ["proctor.fixtures"]

_FLAGS = "proctor-flags"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.register(Flags(parser, pluginmanager), _FLAGS)


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_early(config: pytest.Config) -> None:
    if (config.getoption(DRY_RUN.dest, None) or [""])[-1] == "true":
        config.option.dist, config.option.tx = "no", []  # No test runs, so no worker is needed.
    # Evals name their own loop scope, so a suite need not set pytest-asyncio's default for them.
    warnings.filterwarnings("ignore", '.*"asyncio_default_fixture_loop_scope" is unset')


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A cell may hold an agent's workspace, whose `conftest.py` must never run on this machine."""
    return (collection_path / MANIFEST).is_file() or None


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{ROWS}: set by @rows(...), one test for each row")
    config.addinivalue_line("markers", f"{IN_ORDER}: under xdist, run on one worker and in order")
    if config.option.help:
        return
    flags = config.pluginmanager.getplugin(_FLAGS)
    assert isinstance(flags, Flags)
    try:
        session = config.stash[SESSION] = Session(config, flags)
        outcomes = Outcomes(session)
        plugins = [
            Collector(config, session.options),
            session,
            outcomes,
            Shortcut(session, outcomes),
        ]
        if session.coordinator:
            plugins += _controller_plugins(config, session, session.coordinator)
    except ProctorError as error:
        raise pytest.UsageError(str(error)) from None
    for plugin in plugins:
        config.pluginmanager.register(plugin, f"proctor-{type(plugin).__name__.lower()}")


def _controller_plugins(
    config: pytest.Config, session: Session, coordinator: Coordinator
) -> list[object]:
    """The plugins of the process that owns the run. A worker never imports them."""
    from proctor.plugin.controller import Controller
    from proctor.plugin.last_failed import LastFailed
    from proctor.plugin.terminal import Terminal
    from proctor.results import baseline

    baseline.validate_options(session.options)
    if session.options[DRY_RUN]:
        from proctor.plugin.dry_run import DryRun

        if worker_count(config):
            raise ProctorError("With -n, give --dry-run on the command line, not in the ini file.")
        return [DryRun(session, coordinator)]
    controller = Controller(session, coordinator)
    plugins: list[object] = [controller, Terminal(config, session, controller)]
    if hasattr(config, "cache"):
        plugins.append(LastFailed(config.cache, coordinator))
    if worker_count(config):
        from proctor.plugin.workers.distribution import Distribution

        if _runs_only_built_in_evals(config):
            require_endpoints(session.options, session.options[HARNESS] or ["direct_llm"])
        plugins.append(Distribution(config, session, coordinator))
    return plugins


def _runs_only_built_in_evals(config: pytest.Config) -> bool:
    """What those need is known without collecting them, and so before any worker starts."""
    evals = Path(str(files("proctor.evals"))).resolve()
    paths = [config.invocation_params.dir / word.partition("::")[0] for word in config.args]
    return not config.option.markexpr and all(p.resolve().is_relative_to(evals) for p in paths)
