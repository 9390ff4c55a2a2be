"""The settings of a session that follow from its command line and from the run that it resumes."""

import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.record import Manifest
from proctor.data.hub import is_hub_id
from proctor.options import SANDBOX, Options
from proctor.options.data import NO_SHUFFLE, SHUFFLE
from proctor.options.model import MODEL, REPLAY, WITNESS_PORT
from proctor.options.models import with_models_read, without_usual_model
from proctor.options.run import (
    CONCURRENCY,
    DATA,
    DEFAULT_CONCURRENCY,
    MAX_TASKS,
    OUTPUT_DIR,
    RUN_ID,
    SCORER,
)
from proctor.options.sandbox import ALLOW_HOST, SANDBOX_NETWORK
from proctor.plugin import saved_command
from proctor.plugin.flags import Flags
from proctor.run.invocation import Invocation
from proctor.run.manifest import folder_suffixes
from proctor.store.cells import cells_in
from proctor.witness.recorded_run import source_cells, with_recorded_model

LAST_RUN = "proctor/last-run"
_NOT_TAKEN = (MODEL, SCORER)


@dataclass
class Settings:
    """What the controller works out, and hands to its workers."""

    options: Options
    run_dir: Path
    shown_dir: Path
    concurrency: int
    suffixes: dict[str, str]
    """The end of the names of each model's cells."""
    restored: saved_command.Given


def read(config: pytest.Config, flags: Flags) -> tuple[Settings, Invocation]:
    options = flags.read(config)
    run_dir, earlier = _run_folder(config, options), []
    # A damaged manifest is reported when the run is opened, so that other tests can still run.
    with contextlib.suppress(ProctorError):
        earlier = [cell.manifest for cell in cells_in(run_dir)]
    typed = saved_command.typed(config, options)
    restored = saved_command.to_restore(typed, options, earlier) if RUN_ID.name in typed else {}
    if restored:
        options = flags.read(config, saved_command.flags_of(restored))
    options = _with_pack_opened(options)
    if options[SANDBOX_NETWORK] and ALLOW_HOST in options:
        raise ProctorError("--sandbox-network opens every host, unlogged. Give it or --allow-host.")
    if options[WITNESS_PORT] and worker_count(config):
        raise ProctorError("Only one process can listen on --witness-port. Leave out -n.")
    if options[WITNESS_PORT] and CONCURRENCY not in options:
        options = options.replace(concurrency=1)
    if MODEL.name not in typed | restored:
        options = without_usual_model(options)
    # This finds the secrets to mask, so it comes before anything is saved.
    checked = with_models_read(with_recorded_model(_with_same_rows(options, earlier)))
    invocation = saved_command.invocation(config, typed, restored, options)
    invocation.notes = saved_command.notes(restored, options, earlier)
    here = config.invocation_params.dir
    shown = run_dir.relative_to(here) if run_dir.is_relative_to(here) else run_dir
    concurrency = options[CONCURRENCY] or worker_count(config) or DEFAULT_CONCURRENCY
    suffixes = folder_suffixes(checked, earlier)
    return Settings(checked, run_dir, shown, concurrency, suffixes, restored), invocation


def _with_pack_opened(options: Options) -> Options:
    """A pack to replay brings every setting that shaped its rows and that the command lacks."""
    if not (file := Path(options[REPLAY]).expanduser()).is_file():
        return options
    from proctor.audit import pack, rows

    folder = pack.unpack(file, partial(rows.tasks_of, options.raw.get(DATA.name, [])))
    given = {
        name: texts for cell in cells_in(folder) for name, texts in cell.manifest.given.items()
    }
    # A path or a piece of code that someone else's run names is never taken over.
    shaping = (o for o in options.known if o.recorded and o.affects != "nothing")
    wanted = [o for o in shaping if o not in options and o.name in given and o not in _NOT_TAKEN]
    saved = {o.key: given[o.name] for o in wanted if not set(o.owners) & {SANDBOX}}
    if SCORER not in options and ":" not in given.get(SCORER.name, [":"])[-1]:
        saved[SCORER.key] = given[SCORER.name]
    return options.replace(replay=folder, **saved)


def _with_same_rows(options: Options, earlier: Sequence[Manifest]) -> Options:
    """Unless told otherwise, draw and read rows as the run that is resumed or replayed did."""
    manifests = earlier or [cell.manifest for cell in source_cells(options)]
    drawn = [manifest.settings for manifest in manifests if manifest.settings.get(MAX_TASKS.key)]
    took_first = drawn and all(settings.get(NO_SHUFFLE.key) for settings in drawn)
    if took_first and not (SHUFFLE in options or NO_SHUFFLE in options):
        options = options.replace(no_shuffle=True)
    named = {name.rpartition(":")[2] for name, _ in options[DATA]}
    sources: dict[str, set[str]] = defaultdict(set)
    for manifest in () if "" in named else manifests:
        data = manifest.dataset
        from_hub = data.revision and is_hub_id(data.source)
        sources[manifest.benchmark_name].add(f"{data.source}@{data.revision}" if from_hub else "")
    same = [
        f"{name}={min(found)}"
        for name, found in sources.items()
        if name in set(registry.names("benchmarks")) - named and len(found) == 1 and min(found)
    ]
    return options.replace(data=[*options.raw.get(DATA.name, ()), *same]) if same else options


def _run_folder(config: pytest.Config, options: Options) -> Path:
    output = config.invocation_params.dir / Path(options[OUTPUT_DIR]).expanduser()
    if options[RUN_ID]:
        return output / options[RUN_ID]
    # A new run would ask the wrong answers again, and keep the lucky ones.
    if any(config.getoption(name, False) for name in ("lf", "failedfirst", "stepwise")):
        last = Path(config.cache.get(LAST_RUN, ""))
        if last.name and last.is_dir() and (OUTPUT_DIR not in options or last.parent == output):
            return last
    return output / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def worker_count(config: pytest.Config) -> int:
    """0 without xdist."""
    if config.getoption("dist", "no") == "no" or not config.getoption("tx", None):
        return 0
    from xdist.workermanage import parse_tx_spec_config

    return len(parse_tx_spec_config(config))
