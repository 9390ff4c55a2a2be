"""Reading what one row asks: its text or conversation, its context and its options."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from proctor.core import turns
from proctor.core.task import MESSAGE_IMAGE, Attachment
from proctor.core.tool_calls import as_tool, calls_in
from proctor.data.chat import Message, read_chat, read_history
from proctor.data.choices import Choices, marked, read_choices
from proctor.data.columns import is_filled
from proctor.data.prompts import bound_images
from proctor.data.quiz.layout import Layout
from proctor.data.quiz.shapes import MARKED
from proctor.data.rows import DataRow
from proctor.data.tables import cell_text
from proctor.data.values import list_of_texts, unpacked, with_numbers


@dataclass(slots=True)
class Question:
    text: str
    """With its context. For a conversation, the user's last turn."""
    choices: Choices
    wrong: Sequence[str]
    """Wrong answers, among which the right one is yet to be placed."""
    messages: Sequence[Message] = ()
    images: Sequence[object] = ()
    """What the images of `messages` are read from."""
    reply: str | None = None
    """The assistant's turn with which the conversation ended."""
    right: Sequence[str] = ()
    """The right options, where the answer's cell marks them among the wrong ones."""
    tools: Sequence[Message] = ()


def composed(text: str) -> str:
    """Without what the eye cannot see: macOS's separate accents, a web page's hard spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").rstrip("\0")


def read_question(row: DataRow, layout: Layout, asks: str = "") -> Question:
    """`asks` words the question around its cell. Raises DataError."""
    *before, last = layout["question"]
    is_marked = any(key in MARKED for key in layout["answer"])
    try:
        messages, images = read_chat(row.cells.get(last))
        context = [_context(key, row.cells.get(key)) for key in layout["context"]]
        wrong = [text for key in layout["wrong"] for text in _wrong(key, row.cells.get(key))]
        right, others = marked(row.value("answer")) if is_marked else ([], [])
        wrong += map(composed, others)
        offered = [unpacked(row.cells[key]) for key in layout["tools"] if row.cells.get(key)]
        listed = (one for cell in offered for one in (cell if isinstance(cell, list) else [cell]))
        tools = [as_tool(with_numbers(unpacked(one))) for one in listed]
    except ValueError as error:
        raise row.error(f"{error}. Mend the row, or choose columns with --data-column.") from None
    reply = None
    if messages and messages[-1]["role"] == "assistant":
        ending = messages.pop()
        calls = calls_in(ending.get("tool_calls"))
        reply = json.dumps(calls, ensure_ascii=False) if calls else turns.text_of(ending)
    if messages or reply is not None:
        roles = [message["role"] for message in messages]
        if "user" not in roles or roles[-1] not in ("user", "tool"):
            raise row.error("the messages have no question at their end. Add the user's turn.")
        own = turns.text_of(messages[turns.last_question(messages)])
    else:
        own = (asks or "{}").format(composed(row.text("question", key=last)))
    if earlier := [turn for key in layout["history"] for turn in read_history(row.cells.get(key))]:
        messages = [*earlier, *(messages or [{"role": "user", "content": own}])]
    parts = [*(composed(row.text("question", key=key)) for key in before), own]
    if not any(parts) and not images:
        raise row.error("the question is empty. Fill it in, or remove the row.")
    text = "\n\n".join(filter(None, (*context, *parts)))
    choices = _choices(row, layout["options"])
    return Question(text, choices, wrong, messages, images, reply, right, tools)


def _context(key: str, cell: object) -> str:
    text = composed(_flat(list_of_texts(cell) or cell))
    if text in ("nan", "NaN"):  # How pandas spells an empty cell once it is text.
        return ""
    if text and key.endswith(("code", "snippet", "program")) and "```" not in text:
        return f"```\n{text}\n```"
    return f"Hint: {text}" if text and key.endswith(("hint", "hints")) else text


def _flat(cell: object, gap: str = "\n\n") -> str:
    if isinstance(cell, dict):
        return "\n".join(f"{k}: {text}" for k, one in cell.items() if (text := _flat(one, "\n")))
    if isinstance(cell, list):
        return gap.join(filter(None, (_flat(item, "\n") for item in cell)))
    try:
        return cell_text(cell)
    except ValueError as error:
        raise ValueError(f"the context {error}") from None


def _wrong(key: str, cell: object) -> list[str]:
    items = cell if isinstance(cell, list) else list_of_texts(cell)
    if not items and isinstance(cell, str) and key.endswith("s"):
        items = cell.split(next((mark for mark in "\n|" if mark in cell), ";"))
    try:
        return [composed(cell_text(item)) for item in items or [cell] if is_filled(item)]
    except ValueError as error:
        raise ValueError(f"a wrong answer {error}") from None


def _choices(row: DataRow, keys: Sequence[str]) -> Choices:
    cells = [row.cells.get(key) for key in keys]
    while cells and not is_filled(cells[-1]):
        cells.pop()
    if not cells:
        return Choices()
    try:
        found = (
            read_choices(cells[0]) if len(keys) == 1 else read_choices(cells, keys[: len(cells)])
        )
    except ValueError as error:
        raise row.error(f"the options {error}.") from None
    if sum(map(bool, found.texts)) < 2:
        raise row.error("all options but one are empty. Fill them in, or remove the row.")
    return found._replace(texts=tuple(map(composed, found.texts)))


def attachments(
    row: DataRow, layout: Layout, asked: Question, prompt: str
) -> tuple[Attachment, ...]:
    """The images of the conversation, then those of the image columns."""
    held: dict[int, Callable[[], bytes]] = {}
    for key in layout["image"]:
        number = re.fullmatch(r"image_?(\d+)", key)
        for read in row.images(key):
            free = max(held, default=0) + 1
            held[max(free, int(number[1])) if number else free] = read
    placed = []
    for count, item in enumerate(asked.images, 1):
        if item is None and not held:
            raise row.error(f"image {count} of the messages has no file. Give it an image_url.")
        read = held.pop(min(held)) if item is None else row.image_reader(item)
        placed.append(Attachment(MESSAGE_IMAGE.format(count), read))
    return (*placed, *bound_images("" if placed else prompt, held, unnamed=True))
