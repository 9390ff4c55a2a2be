"""A user's prompt template: Jinja, sandboxed, and strict about names that it does not know."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError
from proctor.core.files import digest
from proctor.core.task import Task
from proctor.core.text import read_text
from proctor.data.prompts import option_lines
from proctor.data.values import LETTERS, listed_choices

MAX_BYTES = 1_000_000
OWN_NAMES = frozenset(
    ("id", "question", "options", "letters", "choices", "prompt", "metadata", "examples")
)
"""What every template may use. Any other name is looked for in the task's metadata."""


class Template:
    """Raises DataError, which names the file and the line."""

    def __init__(self, file: str) -> None:
        from jinja2 import StrictUndefined, TemplateSyntaxError, meta
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        path = Path(file).expanduser()
        text, self._name = read_text(path, limit=MAX_BYTES), path.name
        self.digest = digest(text)
        jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
        try:
            self._template = jinja.from_string(text)
        except TemplateSyntaxError as error:
            raise DataError(
                f"{path.name}, line {error.lineno}: {error.message} Mend the template. Put text "
                "that holds {{, {% or {# between {% raw %} and {% endraw %}."
            ) from None
        self.names = meta.find_undeclared_variables(jinja.parse(text))
        """The variables that it uses."""
        if not self.names:
            raise DataError(
                f"{path.name} uses no variable, so every row would get the same prompt. Write "
                "{{ question }}, with two braces on each side, where the question goes."
            )

    def render(self, task: Task, examples: Sequence[Mapping[str, Any]] = ()) -> str:
        known = variables(task) | {"examples": examples}
        try:
            text = self._template.render(known).strip()
        except Exception as error:  # noqa: BLE001 - a template can raise what any expression can.
            raise DataError(
                f"{self._name} fails on the row {task.id}: {error}. A template may use: "
                f"{', '.join(sorted(known))}."
            ) from None
        if not text:
            raise DataError(f"{self._name} gives the row {task.id} an empty prompt. Mend it.")
        return text

    def leaves_out(self, task: Task, text: str) -> str:
        """What the benchmark's own prompt shows of a row, and the rendered `text` does not."""
        is_placed = self.names & {"question", "prompt"}
        if not is_placed and (task.question or task.prompt)[-40:] not in text:
            return "question"
        shown = [option for option in task.options if option in task.prompt]
        return "options" if any(option not in text for option in shown) else ""


def variables(task: Task) -> dict[str, Any]:
    """What a template sees of a row. The reference is no part of it."""
    question = task.question or task.prompt
    options = () if listed_choices(question) == tuple(task.options) else task.options
    return {
        **task.metadata,
        "id": task.id,
        "question": question,
        "options": [option for option in options if option],
        "letters": [letter for letter, option in zip(LETTERS, options, strict=False) if option],
        "choices": option_lines(options),
        "prompt": task.prompt,
        "metadata": task.metadata,
    }
