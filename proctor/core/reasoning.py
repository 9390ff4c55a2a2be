"""Telling a model's reasoning from its answer, where both come in one text."""

import re

_NAME = r"(?:think|thinking|thought|reasoning|scratchpad|reflection|seed:think)"
OPENING = re.compile(rf"<{_NAME}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>", re.IGNORECASE)
_CLOSING = re.compile(
    rf"</{_NAME}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)


def split_reasoning(content: str) -> tuple[str, str]:
    """The reasoning in a reply's tags, and the text outside them. Linear in the reply.

    An opening tag may be missing, because some chat templates put it in the prompt. A closing one
    is missing when the reply was cut short. A tag that is never closed counts only where it starts
    the reply or follows another block: in the middle of an answer, it is only being mentioned.
    """
    thoughts, kept, position = [], [], 0
    for closing in _CLOSING.finditer(content):
        if opening := OPENING.search(content, position, closing.start()):
            kept.append(content[position : opening.start()])
        thoughts.append(content[opening.end() if opening else position : closing.start()])
        position = closing.end()
    rest = content[position:]
    (thoughts if OPENING.match(rest.lstrip()) else kept).append(rest)
    if not thoughts:
        return "", content
    return OPENING.sub("", "\n".join(thoughts)).strip(), "\n".join(kept).strip()


def strip_reasoning(content: str) -> str:
    """The text to read an answer from. It ends at any block that is never closed."""
    return OPENING.split(split_reasoning(content)[1], maxsplit=1)[0]
