"""Reading a run file, with its variables and the overrides of `-o`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from proctor.core import yaml_text
from proctor.core.errors import DataError
from proctor.core.text import read_text

MAX_BYTES = 1_000_000

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_ALIASES = {"data": "benchmark", "env": "sandbox"}


def read(path: Path, overrides: Sequence[str], notes: list[str]) -> dict[str, Any]:
    """The file's keys after `-o a.b=value` and `${VARIABLE}`. Raises DataError."""
    text = read_text(path, notes, limit=MAX_BYTES)
    document = _expanded(yaml_text.load(text, path.name), notes)
    if not isinstance(document, dict):
        raise DataError(f"{path.name} has no keys. It needs at least `benchmark: {{name: ...}}`.")
    for alias, name in _ALIASES.items():
        if alias in document and name not in document:
            document[name] = document.pop(alias)
    for override in overrides:
        _override(document, override, notes)
    return document


def _expanded(value: Any, notes: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item, notes) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, notes) for item in value]
    if value is None or isinstance(value, yaml_text.Unquoted):
        return value

    def variable(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            notes.append(f"${match[1]} is not set, so it stands for nothing.")
        return found or ""

    return _VARIABLE.sub(variable, value)


def _override(document: dict[str, Any], override: str, notes: list[str]) -> None:
    dotted, equals, text = override.partition("=")
    keys = dotted.strip().split(".")
    if not equals or "" in keys:
        raise DataError(f"-o {override!r}: expected KEY=VALUE, like agent.config.temperature=0.")
    keys[0] = _ALIASES.get(keys[0], keys[0])
    try:
        parsed = yaml_text.load(text, "-o")
    except DataError:
        parsed = text
    # Free text, such as a prompt with a colon or a # in it, stays as it was typed.
    is_literal = isinstance(parsed, yaml_text.Unquoted) and parsed == text.strip()
    is_structure = isinstance(parsed, list | dict) and text.lstrip().startswith(("[", "{"))
    value = parsed if is_literal or is_structure or text.strip() in ("", "null", "~") else text
    section = document
    for key in keys[:-1]:
        if not isinstance(section.get(key), dict):
            name = section.get(key)
            section[key] = {"name": name} if name and section is document else {}
        section = section[key]
    section[keys[-1]] = _expanded(value, notes)
