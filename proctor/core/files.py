"""Writing strict JSON and other files so that a crash never leaves half of one."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,119}(?<!\.)")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LINE_BREAKS = [(c.encode(), b"\\u%04x" % ord(c)) for c in "\x85\u2028\u2029"]


def safe_name(text: str) -> str:
    """A file name for any id. Ordinary ids stay as they are, and no two ids share a name."""
    if _SAFE_NAME.fullmatch(text) and not _WINDOWS_DEVICE.fullmatch(text):
        return text
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:60]
    return f"{stem or 'id'}+{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:12]}"


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` in one step, making its folder if need be."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        try:
            temporary.write_bytes(data)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(data)
        temporary.replace(path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise


def scratch_folder() -> Path:
    """A new private folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="proctor-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def whole_characters(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which could be neither sent nor saved."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any) -> Any:
    """The nearest JSON value: whatever JSON has no form for becomes its text."""
    if isinstance(value, str):
        return whole_characters(str.__str__(value))
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return msgspec.to_builtins(value, enc_hook=str, str_keys=True)


def to_json(value: object) -> bytes:
    """Indented, strict JSON: NaN and the infinities become null."""
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def write_json(path: Path, value: object) -> None:
    """Replace the file in one step, making its folder if need be."""
    write_atomically(path, to_json(value))


def escape_line_breaks(json: bytes) -> bytes:
    """Escape the Unicode line breaks on which `str.splitlines` would cut a JSONL line."""
    if not json.isascii():
        for raw, escaped in _LINE_BREAKS:
            json = json.replace(raw, escaped)
    return json


def json_line(value: object) -> bytes:
    return escape_line_breaks(msgspec.json.encode(value)) + b"\n"


def digest(value: object) -> str:
    """A short, stable fingerprint of a JSON value."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb", buffering=0) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where downloads and copies are kept from one run to the next."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor")


def file_in_run(run_dir: Path, relative: str) -> Path | None:
    """The file, if the run holds it. Someone else's record may name any path."""
    try:
        path = (run_dir / relative).resolve()
        return path if path.is_relative_to(run_dir.resolve()) and path.is_file() else None
    except (OSError, ValueError):
        return None
