"""Putting a question, its options and its images into a prompt."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from proctor.core.errors import DataError
from proctor.core.task import Attachment
from proctor.data.values import LETTERS

IMAGE_TOKEN = re.compile(r"<image[ _]?(\d{1,4})>")

_CHOOSE = {
    "cot": "Work through the question step by step. Then finish with a line of the form "
    '"Answer: X", where X is the letter of the one correct option.',
    "direct": 'Reply with only a line of the form "Answer: X", where X is the letter of the one '
    "correct option.",
}
_ANSWER = {
    "cot": "Work through the question step by step. Then finish with a line of the form "
    '"Answer: X", where X is your final answer and nothing else.',
    "direct": 'Reply with only a line of the form "Answer: X", where X is your final answer.',
}
_BOX = r"Solve the problem step by step, and end with your final answer in \boxed{}."
_ONE = "is the letter of the one correct option"
_SEVERAL = "lists the letter of every correct option, with commas between. There may be several"


def option_lines(options: Sequence[str], gaps: bool = True) -> str:
    """`A. red` and so on. With `gaps`, an empty option has no line, and its letter is skipped."""
    labelled = zip(LETTERS, options, strict=False)
    return "\n".join(f"{letter}. {text}" for letter, text in labelled if text or not gaps)


def choice_prompt(
    question: str, options: Sequence[str], style: str, *, several: bool = False, gaps: bool = False
) -> str:
    """The question, its lettered options, and the instruction of a `--prompt-style`.

    With `several`, it says that more than one option may be right.
    """
    instruction = _CHOOSE.get(style, "")
    if several:
        instruction = instruction.replace(_ONE, _SEVERAL)
    return "\n\n".join(filter(None, (question, option_lines(options, gaps), instruction)))


def open_prompt(question: str, style: str) -> str:
    return "\n\n".join(filter(None, (question, _ANSWER.get(style))))


def boxed_prompt(problem: str) -> str:
    """The problem, with the instruction to box the final answer."""
    return f"{problem}\n\n{_BOX}"


def style_setting(setting: str, style: str) -> str:
    """A `Dataset.setting` that names any `--prompt-style` but the default."""
    return "-".join(filter(None, (setting, "" if style == "cot" else style)))


def bound_images(
    prompt: str, held: Mapping[int, Callable[[], bytes]], *, unnamed: bool
) -> tuple[Attachment, ...]:
    """Each image once, in the order of its first `<image N>`; then, if asked, the `unnamed` rest.

    Options are shuffled, so tokens are bound by their number and never by their position.
    """
    tokens: dict[int, str] = {}
    for match in IMAGE_TOKEN.finditer(prompt):
        tokens.setdefault(int(match[1]), match[0])
    if unnamed:
        tokens |= {number: "" for number in sorted(held) if number not in tokens}
    return tuple(
        Attachment(f"image_{number}", held.get(number) or partial(_absent, token), token)
        for number, token in tokens.items()
    )


def _absent(token: str) -> bytes:
    raise DataError(f"the question refers to {token}, but its row has no such image")
