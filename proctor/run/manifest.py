"""Describing a cell before it runs."""

import contextlib
from collections.abc import Collection, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from proctor.core.errors import DataError
from proctor.core.files import digest, plain, safe_name
from proctor.core.record import Json, Manifest
from proctor.core.redaction import redact_fields
from proctor.core.text import read_text
from proctor.data.benchmark import Dataset
from proctor.options import SANDBOX, Option, Options
from proctor.options import model as opt
from proctor.options.data import PROMPT_TEMPLATE
from proctor.options.models import (
    MODELS,
    evaluated_names,
    folder_name,
    helper_names,
    name_of,
    options_of,
    own_options,
    saved_form,
)
from proctor.options.run import NUM_SAMPLES, SHARD
from proctor.results import cost
from proctor.run.components import CellSetup


def fixed_options(options: Options, names: Collection[str] = ()) -> list[Option[Any]]:
    """Those that a resume must not change in a cell of these plug-ins, or without any, in a run."""
    shaping = options.affecting("answer", names)
    return [o for o in shaping if o.recorded and not (o.by_owner or o.adjustable)]


def folder_suffix(manifest: Manifest) -> str:
    """The end of a cell's name that says which model it has, if it does."""
    suffix = f"--{folder_name(manifest.model_name)}"
    return suffix if manifest.model_name and manifest.cell.endswith(suffix) else ""


def folder_suffixes(options: Options, earlier: Sequence[Manifest]) -> dict[str, str]:
    """That of each evaluated model. The model with which a run began alone keeps having none."""
    evaluated = evaluated_names(options)
    if len(evaluated) == 1 and not earlier:
        return {evaluated[0]: ""}
    # Another lone `--model` is a mistake to be refused, unless the run has named models.
    if evaluated == [""] and not any(manifest.model_name for manifest in earlier):
        return {"": ""}
    first = {m.model_name or m.model for m in earlier if not folder_suffix(m)}
    names = {key: name_of(options, key) for key in evaluated}
    return {key: "" if name in first else f"--{folder_name(name)}" for key, name in names.items()}


def cell_name(benchmark: str, dataset: Dataset, harness: str, label: str) -> str:
    parts = (benchmark, dataset.setting, "sample" if dataset.info.is_sample else "", harness, label)
    return safe_name("-".join(filter(None, parts)))


def describe_cell(
    benchmark: str,
    dataset: Dataset,
    task_ids: Sequence[str],
    setup: CellSetup,
    label: str,
    run_options: Options,
    suffix: str = "",
) -> Manifest:
    options = options_of(run_options, setup.model_name)
    first = None
    with contextlib.suppress(DataError):  # A bad row is an error of its own test alone.
        first = dataset.task(next(iter(dataset.ids)))
    names = {benchmark, setup.harness.name, setup.scorer.name}
    sandboxed = setup.harness.sandboxed or (first and (first.check or first.environment))
    fixed = fixed_options(options, names | {SANDBOX} if sandboxed else names)
    identity: Json = {f"--{option.name}": options[option] for option in fixed}
    identity |= dataset.identity
    identity |= {
        "data": "the sample" if dataset.info.is_sample else "not the sample",
        "dataset contents": dataset.info.fingerprint,
        "harness version": setup.harness.version,
    }
    if first:
        identity[f"prompt text of {first.id}"] = digest([first.prompt, first.system_prompt])
    identity |= {f"harness {name}": value for name, value in setup.harness.settings().items()}
    for name in helper_names(run_options):
        helper = options_of(run_options, name)
        shaping = (o for o in own_options() if o.affects == "answer")
        identity |= {f"--{option.name} of {name}": helper[option] for option in shaping}
    shard, template = options[SHARD], options[PROMPT_TEMPLATE]
    files = {
        PROMPT_TEMPLATE.name: template and read_text(Path(template).expanduser()),
        MODELS.name: saved_form(run_options),
    }
    manifest = Manifest(
        cell=cell_name(benchmark, dataset, setup.harness.name, label) + suffix,
        benchmark_name=benchmark,
        setting=dataset.setting,
        agent_name=setup.harness.name,
        scorer_name=setup.scorer.name,
        model=options[opt.MODEL],
        model_name=name_of(run_options, setup.model_name) if suffix else setup.model_name,
        model_position=[*evaluated_names(run_options), setup.model_name].index(setup.model_name),
        prices=cost.prices_of(run_options, setup.model_name),
        shards=[f"{shard[0]}/{shard[1]}"] if shard else [],
        dataset=dataset.info,
        identity=redact_fields(plain(identity)),
        settings=redact_fields(plain(options.recorded())),
        affects={
            option.key: option.affects
            for option in options.known
            if option.recorded and option.affects != "nothing" and option.applies_to(names)
        },
        files={name: text for name, text in files.items() if text},
        proctor_version=_version(),
    )
    manifest.plan(list(task_ids), options[NUM_SAMPLES])
    # Through JSON, so that it compares equal to itself when it is read back.
    return msgspec.json.decode(msgspec.json.encode(manifest), type=Manifest)


@cache
def _version() -> str:
    return version("pytest-proctor")
