"""Reading a user's text file. This is the one place where such bytes become text."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from proctor.core.errors import DataError

MAX_BYTES = 2_000_000_000

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
_REFUSED = ("cp1251", "gb18030", "big5", "cp932", "cp949")
"""Offered to the library only so that it does not take text in these scripts for Western."""


def first_bytes(path: Path) -> bytes:
    """The start of a file, or a DataError that says why there is nothing to read."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not head:
        raise DataError(f"{path.name} is empty. Save or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{path.name} is only a Git LFS pointer. Run `git lfs pull` in its folder.")
    return head


def read_text(path: Path, warnings: list[str] | None = None, *, limit: int = MAX_BYTES) -> str:
    """A whole file, which may be gzipped, with `\\n` for each line end. Raises DataError."""
    import chardet

    data, encodings = _content(path, limit), (*_UNICODE, _WESTERN, *_REFUSED)
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)
    # It names none for text with control characters, which UTF-8 may hold.
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    try:
        if encoding in _REFUSED:
            raise UnicodeError
        text = data.decode(encoding)
    except UnicodeError:
        raise DataError(
            f"{path.name} is not UTF-8 text, and its encoding cannot be told for sure. "
            "Save the file as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from None
    if encoding == _WESTERN and warnings is not None:
        warnings.append(
            f"{path.name} is not UTF-8, so it was read as Windows-1252. "
            "If its accents look wrong, save it as UTF-8."
        )
    # Files that were joined with `cat` have a byte order mark at the start of each.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").removeprefix("\ufeff")


def _content(path: Path, limit: int) -> bytes:
    is_packed, data = first_bytes(path).startswith(b"\x1f\x8b"), bytearray()
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            while block := file.read(1 << 20):
                data += block
                if max(len(data), path.stat().st_size) > limit:
                    raise DataError(
                        f"{path.name} is over the limit of {limit // 10**6:,} MB. Check that it is "
                        "the right file. Save a table of that size as Parquet."
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot unpack {path.name}: {error}. Get a new copy.") from None
    return bytes(data)
