"""The run's models, each with the options that apply to it."""

import difflib
import json
import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from proctor.core.errors import ProctorError
from proctor.core.files import digest
from proctor.core.redaction import redact_fields
from proctor.options import Option, Options, data, declared_in, model, prices, repeated, run, value
from proctor.options.models_file import ModelEntry, read_models

TITLE = "several models"

MODELS = value(
    "models",
    "FILE",
    read_models,
    None,
    "named models in TOML or YAML, each with its own endpoint, sampling, prices and concurrency",
    recorded=False,
    affects="answer",
    by_owner=True,
)
HELPER_MODEL = repeated(
    "helper-model",
    "A,B",
    str,
    "further models on the same endpoint that a harness may call, such as a simulated user",
    commas=True,
    affects="answer",
    by_owner=True,
)

_CREDENTIALS = ("header", "api_key_env", "endpoint_label")
VENDORS = {
    "https://api.openai.com": "OPENAI_API_KEY",
    "https://api.anthropic.com": "ANTHROPIC_API_KEY",
}


def evaluated_names(options: Options) -> list[str]:
    """The names of the models to evaluate. It is [""] where `--model` gives the only one."""
    asked = _asked_for(options)
    if listed := _listed(options):
        by_model = [name for name in listed if _entries(options)[name]["model"] in asked]
        return [name for name in asked if name in listed] or by_model or listed
    return asked if len(asked) > 1 else [""]


def helper_names(options: Options) -> list[str]:
    """The further models that a harness may call, and that are not evaluated."""
    return list(dict.fromkeys([*_listed(options, evaluate=False), *options[HELPER_MODEL]]))


@lru_cache(maxsize=1024)
def options_of(options: Options, model_name: str) -> Options:
    """The run's options as one model, evaluated or helper, has them. "" is the first evaluated."""
    name = model_name or evaluated_names(options)[0]
    if not name:
        return (
            options.replace(model=_asked_for(options)) if "," in options[model.MODEL] else options
        )
    own = {"model": name} | _entries(options).get(name, {})
    dropped = []
    if name in helper_names(options):
        # The evaluated model's prompt, sampling and prices are not those of a simulated user.
        dropped += [o.key for o in own_options() if o.affects == "answer" and o.key != "protocol"]
        dropped += [o.key for o in declared_in([prices]) if o in own_options()]
    changes: dict[str, object] = dict.fromkeys(dropped)
    if "base_url" in own and not _has_runs_credentials(options, str(own["base_url"])):
        vendors_key = VENDORS.get(origin(str(own["base_url"])), model.NO_KEY)
        # With an endpoint of the run's, the usual variable may hold that one's key.
        is_free = not options[model.BASE_URL] or model.API_KEY_ENV in options
        is_free |= vendors_key != "OPENAI_API_KEY" and options[model.PROTOCOL] != "messages"
        changes |= dict.fromkeys(_CREDENTIALS)
        changes["api_key_env"] = vendors_key if is_free else model.NO_KEY
    changes |= own
    return options.replace(**{k: v for k, v in changes.items() if k not in ("name", "evaluate")})


def _has_runs_credentials(options: Options, url: str) -> bool:
    """Whether the run's key and headers are for this address."""
    if options[model.BASE_URL]:
        return origin(url) == origin(options[model.BASE_URL])
    served = {origin(str(e["base_url"])) for e in _entries(options).values() if "base_url" in e}
    return len(served) == 1 and model.API_KEY_ENV in options


def origin(url: str) -> str:
    """Its scheme, host and port, which say whom a key is for. Empty for no address."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower() if url else ""


def name_of(options: Options, model_name: str) -> str:
    """What the run's files and messages call a model, also where it has only one."""
    return model_name or options_of(options, "")[model.MODEL]


def own_options() -> list[Option[Any]]:
    """The options that each model may have a value of its own for."""
    about_models = [*declared_in([model, prices]), run.CONCURRENCY, run.REQUESTS_PER_MINUTE]
    of_the_run = ("reuse", "replay", "witness-port")
    return [o for o in about_models if "judge" not in o.name and o.name not in of_the_run]


def with_entry(options: Options, model_name: str) -> Options:
    """The run's options, with what a model's entry sets of its rows, harness and sandbox."""
    entry = _entries(options).get(model_name or evaluated_names(options)[0], {})
    own = tuple(
        (o.name, json.dumps(entry[o.key])) for o in _cell_options(options) if o.key in entry
    )
    return _replaced(options, own) if own else options


@lru_cache(maxsize=1024)
def _replaced(options: Options, changes: tuple[tuple[str, str], ...]) -> Options:
    """The same object for entries that set the same, so that they share what is made from it."""
    return options.replace(**{name: json.loads(value) for name, value in changes})


def _cell_options(options: Options) -> list[Option[Any]]:
    """All else that affects an answer."""
    taken = (*own_options(), MODELS, HELPER_MODEL, data.DATA_OPTION, model.REUSE, model.REPLAY)
    return [o for o in options.known if o.affects == "answer" and o not in taken]


def folder_name(name: str) -> str:
    """A model's name as a part of a file's name."""
    name = unicodedata.normalize("NFC", name)
    stem = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-100:].strip("._") or "model"
    # Names in another script would otherwise all get the same one.
    return stem if name.isascii() else f"{stem}-{digest(name.casefold())[:8]}"


def with_models_read(options: Options) -> Options:
    """Checks every model, and puts the file's contents in place of its name for other hosts."""
    if entries := options[MODELS]:
        options = options.replace(models=json.dumps(entries, default=str))
    settable = {option.key: option for option in (*own_options(), *_cell_options(options))}
    known = ["name", "evaluate", *settable]
    for entry in entries or ():
        for key in (key for key in settable if isinstance(entry.get(key), list)):
            if settable[key].kind != "repeated":
                raise ProctorError(
                    f"--models: {key} of {entry['name']} has a list, and takes one value. Give "
                    "each value an entry of its own."
                )
        for key in sorted(entry.keys() - set(known)):
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
            raise ProctorError(f"--models: {entry['name']} has the unknown setting {key!r}. {hint}")
    evaluated = [name for name in evaluated_names(options) if name]
    chosen = {
        *evaluated,
        *(entry["model"] for entry in entries or () if entry["name"] in evaluated),
    }
    if evaluated and (unknown := [name for name in _asked_for(options) if name not in chosen]):
        raise ProctorError(
            f"--model {unknown[0]} is not among the models of --models. Choose from "
            f"{', '.join(_listed(options))}, or leave --model out to run them all."
        )
    names = [e["name"] for e in entries or ()]
    names += [name for name in evaluated if name not in names]
    folders = Counter(folder_name(name).lower() for name in names)
    alike = [name for name in names if folders[folder_name(name).lower()] > 1]
    if alike := alike or [name for name in evaluated if name in helper_names(options)]:
        raise ProctorError(
            f"Several models have the name {alike[0]!r}, or one that differs only in case or "
            "punctuation. Give each a `name` of its own in a --models file."
        )
    for name in (*names, *options[HELPER_MODEL]):
        try:
            options_of(options, name)
        except ProctorError as error:
            raise ProctorError(f"--models: {name} has {error}") from None
    return options


def without_usual_model(options: Options) -> Options:
    """Lets a file's models outrank a model from the environment or the ini file."""
    return options.replace(model="") if _listed(options) else options


def saved_form(options: Options) -> str:
    """The file's models for a replay, without their addresses and keys. Empty if there is none."""
    kept = {"name", "evaluate", *(o.key for o in options.known if o.recorded)} - set(_CREDENTIALS)
    entries = [{k: v for k, v in e.items() if k in kept} for e in options[MODELS] or ()]
    return json.dumps(list(map(redact_fields, entries)), default=str) if entries else ""


def _asked_for(options: Options) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, options[model.MODEL].split(",")))))


def _listed(options: Options, *, evaluate: bool = True) -> list[str]:
    entries = _entries(options).items()
    return [name for name, entry in entries if entry.get("evaluate", True) == evaluate]


def _entries(options: Options) -> dict[str, ModelEntry]:
    return {entry["name"]: entry for entry in options[MODELS] or ()}
