"""A task's variables, which take a value from this machine only when the user says so."""

import os
import re
from collections.abc import Mapping

from proctor.core import redaction
from proctor.core.errors import AttemptError
from proctor.options import Options
from proctor.options.sandbox import TASK_ENV

_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")


def expand_variables(env: Mapping[str, str], options: Options) -> dict[str, str]:
    """Fill in each `${NAME}` that `--task-env` lets in, or its default. Raises AttemptError."""
    return {name: _value(str(value), options) for name, value in env.items()}


def _value(text: str, options: Options) -> str:
    if not (found := _REFERENCE.fullmatch(text)):
        return text
    name = found["name"]
    if name in options[TASK_ENV] and name in os.environ:
        redaction.hide_variable(name)
        return os.environ[name]
    if found["default"] is not None:
        return found["default"]
    raise AttemptError(
        f"The task asks for this machine's variable {name}. If you trust it with that, set the "
        f"variable and give --task-env {name}.",
        reason="unsupported_task",
    )
