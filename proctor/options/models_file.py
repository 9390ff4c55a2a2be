"""Reading a file of named models, in TOML or YAML. See docs/models.md."""

import json
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError
from proctor.core.text import read_text

ModelEntry = dict[str, Any]
"""One model: its `name`, perhaps `evaluate`, and options by their ini names."""

_SHAPE = "expected a list `models`, each of which has a `name`"
_LARGEST_BYTES = 2**20
_TEXTS = ("name", "model", "reasoning_effort", "reasoning-effort", "effort", "endpoint_label")
"""Settings that stay as they were typed: YAML would turn the name 1.10 into 1.1."""
_OTHER_SPELLINGS = {
    "endpoint": "base_url",
    "key_variable": "api_key_env",
    "effort": "reasoning_effort",
    "headers": "header",
}


def read_models(text: str) -> list[ModelEntry]:
    """The models of the file that `text` names, or of `text` itself if that is a JSON list."""
    document = json.loads(text) if text.startswith("[{") else _load(Path(text).expanduser())
    if isinstance(document, list):
        document = {"models": document}
    if not isinstance(document, dict) or not document.get("models"):
        raise ValueError(_SHAPE)
    listed = document.pop("models")
    if isinstance(listed, dict) and all(isinstance(v, dict | None) for v in listed.values()):
        listed = [{"name": name} | (entry or {}) for name, entry in listed.items()]
    if not isinstance(listed, list):
        raise ValueError(_SHAPE)
    shared = _settings(document)
    entries = [shared | _settings({"name": e} if isinstance(e, str) else e) for e in listed]
    return [one for entry in entries for one in _for_each_effort(_named(entry))]


def _load(path: Path) -> object:
    import tomllib

    from proctor.core import yaml_text

    try:
        text = read_text(path, limit=_LARGEST_BYTES)
        if path.suffix.lower() == ".toml":
            return tomllib.loads(text)
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            raise ValueError("expected a file whose name ends in .toml or .yaml")
        return yaml_text.as_json(yaml_text.load(text, path.name), as_text=_TEXTS)
    except DataError as error:
        raise ValueError(str(error).rstrip(".")) from None


def _settings(given: object) -> ModelEntry:
    if not isinstance(given, dict):
        raise ValueError(_SHAPE)
    found: ModelEntry = {}
    for spelt, value in given.items():
        key = _OTHER_SPELLINGS.get(key := spelt.replace("-", "_"), key)
        if key == "prices" and isinstance(value, dict):
            found |= _settings({f"price_{kind}": price for kind, price in value.items()})
        elif key in ("sampling", "defaults") and isinstance(value, dict):
            found |= _settings(value)
        elif key == "header" and isinstance(value, dict):
            found[key] = [f"{name}={text}" for name, text in value.items()]
        else:
            found[key] = value
    return found


def _named(entry: ModelEntry) -> ModelEntry:
    name = str(entry.get("name") or entry.get("model") or "").strip()
    if not name:
        raise ValueError("a model has no `name`")
    if not isinstance(entry.get("evaluate", True), bool):
        raise ValueError(f"`evaluate` of {name} is neither true nor false")
    return entry | {"name": name, "model": entry.get("model") or name}


def _for_each_effort(entry: ModelEntry) -> list[ModelEntry]:
    efforts = entry.get("reasoning_effort")
    if not isinstance(efforts, list):
        return [entry]
    if not efforts:
        raise ValueError(f"the list `reasoning_effort` of {entry['name']} is empty")
    return [entry | {"name": f"{entry['name']}-{e}", "reasoning_effort": e} for e in efforts]
