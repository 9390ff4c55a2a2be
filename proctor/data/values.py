"""Reading the cells that hold more than text: lists of options, and images."""

import ast
import base64
import json
import re
import string
import unicodedata
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from proctor.core.errors import DataError
from proctor.core.syntax import parse_python
from proctor.data.images.prepare import MAX_BYTES
from proctor.data.tables import Blob, cell_text
from proctor.data.tables.table import JsonFloat

_CHOICE = re.compile(r"^[ \t]*\(?([A-Z])[.)](?:[ \t]+|$)", re.MULTILINE)
LETTERS = string.ascii_uppercase

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ESCAPE = re.compile(r"""\\([\\'"abfnrtvxuU0-7\n])?""")
_LIST_OF_TEXTS = re.compile(rf"\[\s*+(?:(?:{_QUOTED})\s*+,?\s*+)++\]", re.DOTALL)
_BASE64_IMAGE = re.compile(r"(iVBORw0KGgo|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/]{20}")


def literal(text: str) -> Any:
    """A list or object that was saved as JSON or by Python. Raises ValueError."""
    if len(text) > 10_000_000:
        raise ValueError("too long")
    # `\frac` typed with one backslash would lose its `\f` to an escape, and `\times` its `\t`.
    if re.search(r"(?<!\\)\\(frac|times|theta|beta|text|alpha|sqrt|pi|rho|right|neq)\b", text):
        text = re.sub(r"\\(?=[A-Za-z{}(), ])", r"\\\\", text)
    try:
        return json.loads(text, parse_float=JsonFloat, strict=False)
    except (ValueError, RecursionError):
        pass
    # Python keeps an unknown escape as it is, but with a warning.
    text = _ESCAPE.sub(lambda m: m[0] if m[1] else "\\" + m[0], text)
    # The usual case needs no parser. NumPy prints such a list without its commas.
    if _LIST_OF_TEXTS.fullmatch(text):
        texts = re.findall(_QUOTED, text, re.DOTALL)
        return [
            t[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape") for t in texts
        ]
    try:
        return ast.literal_eval(parse_python(text.lstrip(" \t"), "eval"))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError(str(error)) from None


def unpacked(cell: Any) -> Any:
    """The list or object that a cell spells out. Any other cell stays as it is."""
    if isinstance(cell, str) and (text := cell.strip()).startswith(("[", "{")):
        with suppress(ValueError):
            return literal(text)
    return cell


def parse_options(value: object, *, lone: bool = False) -> tuple[str, ...]:
    """The choices in a cell. With `lone`, a list of one is allowed. Raises ValueError."""
    if isinstance(value, str):
        text = value.strip()
        if text.startswith(("[", "{")) and text.endswith(("]", "}")):
            try:
                value = literal(text)
            except ValueError:
                raise ValueError('are not a valid list, like ["red", "green"]') from None
        else:
            value = [part for part in text.split("\n" if "\n" in text else "|") if part.strip()]
            lone = False  # Text with no separator is more likely several options, misread.
    if isinstance(value, dict):
        named = value.get("text")
        value = named if isinstance(named, list) else [value[key] for key in sorted(value, key=str)]
        value = [item for item in value if item is not None]
    if value is None or value == []:
        return ()
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # One row of MMMU-Pro wraps its options in a second list.
    fewest = 1 if lone else 2
    if not isinstance(value, list | tuple) or not fewest <= len(value) <= len(LETTERS):
        raise ValueError('must be a list of 2 to 26, like ["red", "green"] or red|green')
    try:
        return tuple(
            cell_text(one.get("text", one) if isinstance(one, dict) else one) for one in value
        )
    except ValueError:
        raise ValueError("must each be text") from None


def list_of_texts(cell: object) -> list[Any]:
    """The items of a cell that spells out a list of quoted texts. Otherwise none."""
    if isinstance(cell, str) and _LIST_OF_TEXTS.fullmatch(text := cell.strip()):
        with suppress(ValueError):
            return list(literal(text))
    return []


def with_numbers(value: Any) -> Any:
    """A JSON value whose fractions are numbers again, and no longer their spelling."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return float(value) if isinstance(value, JsonFloat) else value


def image_items(value: object) -> list[Any]:
    """Each image in a cell: a path, a data URL, bytes, a `Blob` or what `datasets` stores."""
    if isinstance(value, str):
        value = value.strip()
        if value.startswith("[") and value.endswith("]"):
            value = unpacked(value)
    return [item for item in (value if isinstance(value, list) else [value]) if item]


def is_inline(text: str) -> bool:
    return text.startswith("data:") or bool(_BASE64_IMAGE.match(text))


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    # A name may have been typed on Windows, or its file saved on macOS.
    spellings = [name, name.replace("\\", "/")]
    spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]
    for folder in folders:
        for spelling in dict.fromkeys(spellings):
            try:
                if (folder / spelling).is_file():
                    return folder / spelling
            except OSError:
                return None
    return None


def image_mark(item: object, folders: Sequence[Path]) -> int | str:
    """What stands for an image in a fingerprint. No image file is opened."""
    if isinstance(item, dict):
        return str(item.get("path") or "")
    if not isinstance(item, str):
        return ""
    if is_inline(item):
        return zlib.crc32(item.encode())
    path = _find(item, folders)
    return f"{path.name}:{path.stat().st_size}" if path else ""


def read_image(item: object, folders: Sequence[Path], *, confined: bool) -> bytes:
    """Raises DataError. A `confined` name, from someone else's dataset, stays inside `folders`."""
    if isinstance(item, Blob):
        item = item.read()
    if isinstance(item, dict):
        item = item.get("bytes") or item.get("path") or item.get("url") or b""
    if isinstance(item, bytes):
        return item
    if not isinstance(item, str):
        raise DataError(f"{str(item)[:40]} is neither a file name nor a data URL")
    if is_inline(item):
        try:
            return base64.b64decode(item.rpartition(",")[2] + "==")
        except ValueError:
            raise DataError("its base64 is damaged") from None
    if re.match(r"https?://", item):
        raise DataError(f"{item[:80]} is not fetched; save the image beside the data instead")
    if confined and (item.startswith(("/", "\\")) or ".." in re.split(r"[/\\]", item)):
        raise DataError(f"{item[:80]} lies outside the dataset")
    path = _find(item, folders)
    if path is None:
        raise DataError(f"there is no file {item[:200]} beside the data")
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_BYTES + 1))


def listed_choices(question: str) -> tuple[str, ...]:
    """The options that a question lists as `A. ...` lines. HLE has no column for them."""
    question = question.rpartition("Answer Choices:")[2]
    run: list[re.Match[str]] = []
    for match in _CHOICE.finditer(question):
        if match[1] == "A":
            run = [match]
        elif match[1] == LETTERS[len(run) : len(run) + 1]:
            run.append(match)
    ends = [match.start() for match in run[1:]] + [len(question)]
    texts = (question[match.end() : end].strip() for match, end in zip(run, ends, strict=False))
    return tuple(texts) if len(run) > 1 else ()
