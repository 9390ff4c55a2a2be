"""Fetching one published file whose hash is known."""

import hashlib
import urllib.request
from pathlib import Path

from proctor.core.errors import DataError
from proctor.core.files import cache_folder, file_sha256, write_atomically

_MOST_BYTES = 256 * 2**20
_TIMEOUT = 60


def download(url: str, sha256: str) -> Path:
    """The file, from the cache if it is there. Raises DataError unless it has this hash."""
    from huggingface_hub import constants

    file = cache_folder() / sha256 / url.rpartition("/")[2]
    if file.is_file() and file_sha256(file) == sha256:
        return file
    advice = "Give a copy with --data BENCHMARK=PATH, or try --data sample."
    if constants.HF_HUB_OFFLINE:
        raise DataError(f"{url} is not downloaded while HF_HUB_OFFLINE is set. {advice}")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            data = response.read(_MOST_BYTES)
    except OSError as error:
        raise DataError(f"{url} could not be downloaded ({error}). {advice}") from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise DataError(f"What came from {url} is not the file that was published. {advice}")
    write_atomically(file, data)
    return file
