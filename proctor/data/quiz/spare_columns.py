"""Finding what a question needs among the columns whose names do not settle their role."""

import re
from collections.abc import Iterator
from itertools import islice

from proctor.core.errors import DataError
from proctor.data.chat import read_history
from proctor.data.columns import Columns, is_filled
from proctor.data.source import IMAGE_SUFFIXES
from proctor.data.tables import Blob
from proctor.data.values import image_items, is_inline

_MATERIAL = ("input", "story", "document", "documents", "background", "table", "body", "scenario")
_OTHER_WORDING = ("prompt", "problem")
_HISTORY = ("history", "chat_history")
_CODE = ("code", "code_snippet", "snippet", "program", "source_code", "starter_code")
_TELLS_THE_ANSWER = re.compile(r"solution|answer|explanation|rationale|target|output|mask|label")
_LOOKS_LIKE_CODE = re.compile(r"[(){};=]|\n|\bSELECT\b")
_SOLVES = re.compile(r"\bdef (?:solution|solve|solver)\(\)")
_ASKS_FOR_CODE = re.compile(r"(?i)^\W*(?:please )?(?:write|implement|create|develop|generate)\b")
_ASKS_ABOUT_CODE = re.compile(
    r"(?i)\b(?:code|program|function|method|snippet|script|query|output|print|return|bug|complexity)"
)
_ROWS_READ = 20


def spare_roles(columns: Columns, used: set[str], question: str) -> Iterator[tuple[str, str]]:
    """The role and key of each further column to send. Raises DataError if that is unclear."""
    spare, asked = columns.unused(used), _texts(columns, question)
    chosen = "context" in columns.given or "question" in columns.given
    for key in columns.filled((*_CODE, *_MATERIAL, *_OTHER_WORDING, *_HISTORY, "system")):
        role = "system" if key == "system" else "context"
        if key not in spare or (role in columns.given if key == "system" else chosen):
            continue
        own = _texts(columns, key)
        pairs = [(one, other) for one, other in zip(own, asked, strict=True) if one]
        if pairs and all(one in other for one, other in pairs):
            continue
        repeats = any(len(other) > 10 and other in one for one, other in pairs)
        sent: bool | None = True
        if key == "system":
            words = max(len(one.split()) + (one[-1:] in ".!。") for one in own or [""])
            sent = None if words == 2 else words > 2 or any(len(one) > 30 for one in own)
        elif key in _HISTORY and read_history(columns.first_cell(key)):
            role = "history"
        elif key in _CODE:
            sent = not repeats and _sends_code(key, own, asked)
        elif repeats or key in _OTHER_WORDING:
            sent = False if repeats or all(len(one.split()) < 2 for one in own) else None
        if sent is None:
            name = columns.names[key]
            raise DataError(
                f"{columns.source} has the column {name!r} beside {columns.names[question]!r}, "
                "and it is unclear whether the model needs it. To send it, give --data-column "
                f"{role}={name}. If it is a label or a solution, give --data-column {role}=."
            )
        if sent:
            yield role, key


def _sends_code(key: str, own: list[str], asked: list[str]) -> bool | None:
    if key == "starter_code":
        return True
    if not any(map(_LOOKS_LIKE_CODE.search, own)) or any(map(_SOLVES.search, own)):
        return False
    if any(map(_ASKS_FOR_CODE.match, asked)):
        return False
    return 2 * sum(bool(_ASKS_ABOUT_CODE.search(one)) for one in asked) >= len(asked) or None


def picture_columns(columns: Columns) -> list[str]:
    """The columns that hold images or their names, whatever they are called."""
    used = [key for key in columns.keys.values() if key]
    keys = (key for key in columns.unused(used) if not _TELLS_THE_ANSWER.search(key))
    return [key for key in keys if any(map(_is_picture, image_items(columns.first_cell(key))))]


def _is_picture(item: object) -> bool:
    if isinstance(item, dict):
        return any(_is_picture(item.get(field)) for field in ("bytes", "path", "url"))
    if isinstance(item, bytes):
        return item.startswith((b"\x89PNG", b"\xff\xd8\xff", b"GIF8")) or item[8:12] == b"WEBP"
    if isinstance(item, str):
        is_name = item.lower().endswith(IMAGE_SUFFIXES) and "\n" not in item
        return is_name or (is_inline(item) and not item.startswith(("data: ", "data:audio")))
    return isinstance(item, Blob)


def _texts(columns: Columns, key: str) -> list[str]:
    cells = islice(columns.cells(key), _ROWS_READ)
    return [str(cell).strip() if is_filled(cell) else "" for cell in cells]
