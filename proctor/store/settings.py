"""Reading a cell's saved settings. An option that they do not name had its default."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from proctor.core.errors import ProctorError
from proctor.core.files import plain, scratch_folder
from proctor.core.record import Json, Manifest
from proctor.options import SANDBOX, Affects, Option, Options, declared
from proctor.options.data import DATA_OPTION, PROMPT_TEMPLATE


def flag_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def saved_options(manifest: Manifest, *what: Affects) -> Options:
    """The options that the cell was made with, and that affect one of these things."""
    options = with_saved(Options(), manifest, (o for o in declared() if o.affects in what))
    if "answer" in what and PROMPT_TEMPLATE.name in manifest.files:
        others = [text for text in options.raw.get(DATA_OPTION.name, ()) if "template=" not in text]
        options = options.replace(prompt_template=None, data_option=others)
        return with_saved_templates(options, [manifest])
    return options


def with_saved_templates(options: Options, manifests: Sequence[Manifest]) -> Options:
    """Give each benchmark the template that its cell had, unless the options name one."""
    named = options.raw.get(DATA_OPTION.name, [])
    if PROMPT_TEMPLATE in options or any("template=" in text for text in named):
        return options
    texts = {m.benchmark_name: m.files.get(PROMPT_TEMPLATE.name) for m in manifests}
    own = [f"{name}:prompt-template={_as_file(text)}" for name, text in texts.items() if text]
    return options.replace(data_option=[*named, *own]) if own else options


@cache
def _as_file(text: str) -> Path:
    file = scratch_folder() / "template.jinja"
    file.write_bytes(text.encode())
    return file


def with_saved(options: Options, manifest: Manifest, wanted: Iterable[Option[Any]]) -> Options:
    """Add the cell's value of each wanted option that is not given, if it can be read here."""
    for option in wanted:
        if option in options:
            continue
        value, given = manifest.settings.get(option.key), manifest.given.get(option.name)
        # `settings` outranks `given` where it can, since rescoring updates only that.
        if option.kind == "value" and isinstance(value, str | int | float | dict):
            given = [value if isinstance(value, str) else json.dumps(value)]
        if given and given != [""] and (option.name in manifest.given or value != option.default):
            with contextlib.suppress(ProctorError):
                options = options.replace(**{option.key: given})
    return options


def affecting(manifest: Manifest, *what: Affects) -> Json:
    """The cell's settings that affect one of these things, by key."""
    names = (manifest.benchmark_name, manifest.agent_name, manifest.scorer_name, SANDBOX)
    options = [option for option in declared() if option.recorded and option.applies_to(names)]
    # The cell may have had plug-ins that are not installed here, and the other way round.
    effects = {option.key: option.affects for option in options} | manifest.affects
    values = _defaults(options) | manifest.settings
    return {key: values.get(key) for key, effect in effects.items() if effect in what}


def identity_of(manifest: Manifest, known: Sequence[Option[Any]]) -> Json:
    """Its `identity`, and by its flag the value that every other option had."""
    values = _defaults(known) | manifest.settings
    return {flag_of(key): value for key, value in values.items()} | manifest.identity


def mixed(manifests: Sequence[Manifest], known: Sequence[Option[Any]]) -> dict[str, list[Any]]:
    """The values of each answer option on which these sessions or shards of a cell differ."""
    keys = {o.key for o in known if o.affects == "answer" and not o.by_owner}
    values: dict[str, list[Any]] = {}
    for manifest in manifests:
        own = {flag_of(k): [v] for k, v in affecting(manifest, "answer").items() if k in keys}
        for flag, found in (*manifest.mixed_settings.items(), *own.items()):
            seen = values.setdefault(flag, [])
            seen += [value for value in found if value not in seen]
    return {flag: seen for flag, seen in values.items() if len(seen) > 1}


def describe_mixed(manifest: Manifest) -> str:
    """Such as `--task-timeout 60.0 and 90.0`. Empty if all rows had the same settings."""
    found = manifest.mixed_settings.items()
    return "; ".join(f"{flag} {' and '.join(map(str, values))}" for flag, values in found)


def _defaults(options: Sequence[Option[Any]]) -> Json:
    defaults = {option.key: option.default for option in options if option.recorded}
    return msgspec.json.decode(msgspec.json.encode(plain(defaults)), type=Json)
