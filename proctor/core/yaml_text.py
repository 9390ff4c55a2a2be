"""Reading a user's YAML, with every scalar kept as it was typed."""

import re
from collections.abc import Collection
from typing import Any

import yaml

from proctor.core.errors import DataError

MAX_VALUES = 100_000


class Unquoted(str):
    """An unquoted number or boolean. As text, `007`, `1.10` and `off` lose nothing."""


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Merged keys that are overridden are not given twice.
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: Unquoted(node.value))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def load(text: str, name: str) -> Any:
    """Mappings with text keys, lists, texts and None. A DataError calls the file `name`."""
    # What comes along when YAML is copied from a web page or a chat.
    text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)
    text = re.sub(r"(?m)^[ \xa0]*([\w.-]+:[ \xa0]*)?", lambda m: m[0].replace("\xa0", " "), text)
    room = iter(range(MAX_VALUES))

    def copied(value: Any) -> Any:
        if next(room, None) is None:
            raise DataError(f"{name} has aliases that make over {MAX_VALUES:,} values. Use fewer.")
        if isinstance(value, dict):
            return {str(key): copied(item) for key, item in value.items()}
        if isinstance(value, list):
            return [copied(item) for item in value]
        return value if isinstance(value, str | None) else str(value)

    try:
        return copied(yaml.load(text, _Loader))
    except yaml.YAMLError as error:
        raise DataError(_explain(name, text, error)) from None
    except RecursionError:
        raise DataError(f"{name} is nested too deeply. Remove its circular alias.") from None


def _explain(name: str, text: str, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{name} is not valid YAML ({str(error).splitlines()[0]}). Mend it."
    line = text.split("\n")[mark.line]
    advice = "Indent with spaces, not tabs" if "\t" in line else "Mend that line"
    problem = getattr(error, "problem", "")
    return f"{name}, line {mark.line + 1}: not valid YAML ({problem}). {advice}."


def as_json(value: Any, as_text: Collection[str] = ()) -> Any:
    """A part of a document with its numbers and booleans typed, except under the keys `as_text`."""
    if isinstance(value, dict):
        return {k: item if k in as_text else as_json(item, as_text) for k, item in value.items()}
    if isinstance(value, list):
        return [as_json(item, as_text) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false", "yes", "no", "on", "off"):
        return value.lower() in ("true", "yes", "on")
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            continue
    return str(value)
