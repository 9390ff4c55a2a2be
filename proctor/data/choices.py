"""A question's options: their labels, the ways in which answers name them, and their order."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from proctor.core.files import digest
from proctor.data.tables import cell_text
from proctor.data.values import LETTERS, parse_options, unpacked

_TYPED_LABEL = re.compile(r"(\(?)([A-Za-z])(\)\s*|[.:]\s+)(.+)", re.DOTALL)
_LETTER = re.compile(r"\(?([A-Za-z])[.):]?(?:\s+(.*))?", re.DOTALL)


class Choices(NamedTuple):
    texts: tuple[str, ...] = ()
    """Those of A, B, C and so on. An empty one is a gap in the letters."""
    labels: tuple[str, ...] = ()
    """What the file calls each, where that is not its letter."""


def read_choices(cell: object, labels: Sequence[str] = ()) -> Choices:
    """The options in a cell, each under its own letter if it has one. Raises ValueError."""
    cell = unpacked(cell)
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        cell, labels = cell["text"], cell.get("label") or ()
    elif isinstance(cell, dict):
        labels = [key for key in sorted(cell, key=str) if cell[key] is not None]
    elif isinstance(cell, list) and all(isinstance(one, dict) for one in cell):
        labels = [one.get("label", one.get("key")) for one in cell]
    texts, labels = parse_options(cell), [cell_text(label).strip("().") for label in labels]
    if not (all(labels) and len(set(labels)) == len(labels) == len(texts)):
        labels = []
    if typed := _typed_labels(texts):
        labels, texts = [match[2] for match in typed], tuple(match[4] for match in typed)
    elif texts and all(text.startswith((f"{n}. ", f"{n}) ")) for n, text in enumerate(texts, 1)):
        labels = [str(n) for n, _ in enumerate(texts, 1)]
    if labels and all(len(label) == 1 and label.upper() in LETTERS for label in labels):
        by_letter = dict(zip(map(str.upper, labels), texts, strict=True))
        letters = LETTERS[: LETTERS.index(max(by_letter)) + 1]
        return Choices(tuple(by_letter.get(letter, "") for letter in letters))
    return Choices(texts, tuple(map(_folded, labels)))


def _typed_labels(texts: Sequence[str]) -> list[re.Match[str]]:
    """The matches, if every option starts with a label such as `A. ` or `(A)`."""
    found = list(filter(None, takewhile(bool, map(_TYPED_LABEL.fullmatch, texts))))
    places = [LETTERS.index(match[2].upper()) for match in found]
    if not found or len(found) < len(texts) or places != sorted(set(places)):
        return []
    # `E. coli` beside `S. aureus` is no pair of labels, nor is `(a)(b)` beside `(b)(c)`.
    is_bracketed = all(match[3].startswith(")") and match[2].isupper() for match in found)
    is_spaced = all(match[3] != ")" for match in found)
    skipped = places[-1] - places[0] + 1 - len(places)
    is_run = skipped <= (len(places) > 2) and (places[0] == 0 or len(places) > 3)
    return found if is_bracketed or (is_spaced and is_run) else []


def _folded(label: str) -> str:
    return label.casefold().replace(" ", "_")


def _label(answer: str, choices: Choices) -> int | None:
    if choices.labels and (own := _folded(answer.strip("()."))) in choices.labels:
        return choices.labels.index(own)
    match = _LETTER.fullmatch(answer)
    at = LETTERS.index(match[1].upper()) if match else len(LETTERS)
    return (
        at if match and at < len(choices.texts) and match[2] in (None, choices.texts[at]) else None
    )


def _text(answer: str, choices: Choices) -> int | None:
    for fold in (str, str.casefold):
        found = [at for at, option in enumerate(choices.texts) if fold(option) == fold(answer)]
        if found:
            return found[0]
    return None


def _label_or_text(answer: str, choices: Choices) -> int | None:
    at = _label(answer, choices)
    return _text(answer, choices) if at is None else at


def _position(first: int, answer: str, choices: Choices) -> int | None:
    is_number = re.fullmatch(r"\d{1,2}(\.0)?", answer, re.ASCII)
    at = int(float(answer)) - first if is_number else -1
    return at if 0 <= at < len(choices.texts) else None


FORMS: dict[str, Callable[[str, Choices], int | None]] = {
    "letters": _label,
    "texts": _text,
    "letters and texts": _label_or_text,
    "from-0": partial(_position, 0),
    "from-1": partial(_position, 1),
}
"""The ways in which an answer names an option, likeliest first."""


def picked(answer: Sequence[str], choices: Choices, form: str, several: bool) -> str:
    """The letters that the parts of an answer name, as `B` or `A,C`. Empty if it names none."""
    for parts in _splits(answer) if several else [answer]:
        places = [FORMS[form](part, choices) for part in parts]
        found = {at for at in places if at is not None and choices.texts[at]}
        if len(found) == len(parts) and (several or len(parts) == 1):
            return ",".join(LETTERS[at] for at in sorted(found))
    return ""


def _splits(answer: Sequence[str]) -> Iterator[Sequence[str]]:
    yield answer
    if len(answer) == 1:
        text = answer[0]
        for separator in (r"[;|\n]", ",", r"[\s,;/&+]+(?:and\s+)?"):
            yield [part.strip() for part in re.split(separator, text.strip("[]")) if part.strip()]
        if re.fullmatch("[A-Z]+", text) and list(text) == sorted(text):
            yield list(text)


def marked(cell: object) -> tuple[list[str], list[str]]:
    """The right and the wrong texts of an object that marks each with 1 or 0, if it is one."""
    if not isinstance(cell, dict):
        return [], []
    pairs = list(cell.items())
    if cell.keys() == {"choices", "labels"} and all(isinstance(v, list) for v in cell.values()):
        pairs = list(zip(cell["choices"], cell["labels"], strict=True))
    right, wrong = (
        [cell_text(text) for text, mark in pairs if str(mark) in spellings]
        for spellings in (("1", "1.0"), ("0", "0.0"))
    )
    return (right, wrong) if right and wrong and len(right + wrong) == len(pairs) else ([], [])


def shuffled(
    right: str, wrong: Sequence[str], seed: int, row: int, sample: int
) -> tuple[tuple[str, ...], list[str]]:
    """The options in an order that these numbers fix, and the letters of the right text.

    With n options, n rows in a row put the right one once in each place, and so do n samples of
    one row. A model's liking for a letter therefore earns exactly chance.
    """
    count = len(wrong) + 1
    places = sorted(range(count), key=lambda at: digest([seed, row // count, sample // count, at]))
    order = sorted(range(count - 1), key=lambda at: digest([seed, row, sample, at, "wrong"]))
    options = [wrong[at] for at in order]
    options.insert((places[row % count] + sample) % count, right)
    return tuple(options), [LETTERS[at] for at, text in enumerate(options) if text == right]
