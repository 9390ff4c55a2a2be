"""Giving any benchmark's rows a template's wording, and answered examples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from proctor.core import turns
from proctor.core.errors import DataError
from proctor.core.task import MESSAGE_IMAGE, Task
from proctor.data.benchmark import Dataset
from proctor.data.template import Template, variables


class Examples:
    """Picks a row's examples from a dataset: the first of its own subject, else the first."""

    def __init__(self, pool: Dataset, count: int) -> None:
        self.pool, self._count = pool, count
        self.task = cache(pool.task)
        self._first = cache(self._first_of)

    def _rows_for(self, task: Task) -> list[int]:
        for subject in (_subject(task), ""):
            others = [row for row in self._first(subject) if not _same(self.task(row), task)]
            if len(others) >= self._count:
                return others[: self._count]
        raise DataError(
            f"--few-shot {self._count} needs that many other rows with an answer, and "
            f"{self.pool.info.source} has {len(others)}. Lower it, or give --few-shot-from."
        )

    def _first_of(self, subject: str) -> list[int]:
        fitting = (
            row
            for row in self.pool.ids
            if (task := self.task(row)).reference and subject in ("", _subject(task))
        )
        # Some to spare, since a row is never its own example.
        return list(islice(fitting, 2 * self._count + 1))

    def shots(self, task: Task) -> list[tuple[Task, str]]:
        """Each of the task's examples, with its working."""
        working = self.pool.worked_answer
        return [(self.task(row), working(row) if working else "") for row in self._rows_for(task)]


def _subject(task: Task) -> str:
    return str(task.metadata.get("subject") or task.metadata.get("category") or "")


def _same(example: Task, task: Task) -> bool:
    if example.attachments and example.id != task.id:
        return False  # The text of questions that are asked in a picture is all alike.
    asked = [
        (one.question or one.prompt, sorted(one.options), one.earlier_turns())
        for one in (example, task)
    ]
    return asked[0] == asked[1]


def with_prompts(dataset: Dataset, template: Template | None, examples: Examples | None) -> Dataset:
    """The same rows, as the template words them and after the examples."""
    identity = {**dataset.identity, "prompt template": template.digest if template else "none"}
    if examples:
        identity["few-shot examples"] = examples.pool.info.fingerprint
    if not (dataset.ids and (template or examples)):
        return replace(dataset, identity=identity)

    def build(row: int, sample: int = 0) -> Task:
        task = dataset.task_of(row, sample)
        shots = examples.shots(task) if examples else []
        if template and "examples" in template.names:
            return _reworded(task, template.render(task, [_as_text(*shot) for shot in shots]))
        worded = [
            _reworded(one, template.render(one)) if template else one
            for one in (*(example for example, _ in shots), task)
        ]
        replies = [_reply(shown, shot[1]) for shown, shot in zip(worded, shots, strict=False)]
        return _as_turns(worded, replies) if shots else worded[0]

    first = next(iter(dataset.ids))
    plain, built = dataset.task(first), build(first)
    if template and (lacking := template.leaves_out(plain, built.prompt)):
        dataset.info.warnings.append(
            f"The prompt template leaves out the {lacking} of {plain.id}. Use {{{{ question }}}} "
            "and {{ choices }}, or {{ prompt }} for the benchmark's whole wording."
        )
    return replace(dataset, task=build, sample_task=build, identity=identity)


def _as_text(example: Task, working: str) -> dict[str, Any]:
    if example.attachments:
        raise DataError(
            f"The example {example.id} has images, which a template cannot place. Leave "
            "`examples` out of the template, and they are sent as earlier turns."
        )
    return variables(example) | {"answer": example.reference, "working": working}


def _reply(example: Task, working: str) -> str:
    """The example's answer, in the form that its prompt asks for."""
    if "\\boxed" in example.prompt:
        ending = f"\\boxed{{{example.reference}}}"
    else:
        ending = str(example.reference) if example.messages else f"Answer: {example.reference}"
    return f"{working}\n\n{ending}".strip()


def _reworded(task: Task, prompt: str) -> Task:
    messages = list(task.messages)
    if messages:
        at = turns.last_question(messages)
        messages[at] = turns.with_text(messages[at], prompt)
    return replace(task, prompt=prompt, messages=messages)


def _as_turns(tasks: Sequence[Task], replies: Sequence[str]) -> Task:
    """The last task, after each of the others with its reply. Every image keeps its place."""
    messages: list[turns.Turn] = []
    for task, reply in zip(tasks, (*replies, None), strict=True):
        messages += task.conversation([_Placeholder(a.name, a.label) for a in task.attachments])
        messages += [{"role": "assistant", "content": reply}] if reply else []
    images = [attachment for task in tasks for attachment in task.attachments]
    named = [replace(a, name=MESSAGE_IMAGE.format(n)) for n, a in enumerate(images, 1)]
    return replace(tasks[-1], prompt="", messages=messages, attachments=tuple(named))


class _Placeholder:
    """Holds an image's place in a conversation until its attachment is read."""

    def __init__(self, name: str, label: str) -> None:
        self.name, self.label = name, label

    def data_url(self) -> str:
        return self.name
