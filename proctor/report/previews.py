"""Copies of a run's images that fit inside the page, so that it can be moved or uploaded."""

import base64
import io
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from proctor.core.files import file_in_run

_SHOWN = {"PNG": "png", "JPEG": "jpeg", "GIF": "gif", "WEBP": "webp"}
_LARGEST = 120_000
_SMALLEST = 3_000
"""Bytes below which a preview shows nothing. Images that would get less are only linked."""
_SIDES = (240, 1600)
_BYTES_PER_PIXEL = 0.05
"""Of a WebP preview, over the square of its longer side: a first guess that is then checked."""
_AT_ONCE = 16
_SLOW = 300
"""Reducing this many images takes long enough to deserve a word."""


@dataclass
class _Image:
    number: int
    path: Path
    urgent: bool = False


class Previews:
    """Numbers each distinct image, and later shares out a budget among them."""

    def __init__(self, megabytes: float) -> None:
        self._budget = megabytes * 1e6 * 3 / 4  # Base64 makes four bytes of three.
        self._images: dict[str, _Image] = {}
        self.left_out = 0

    def add(self, run_dir: Path, relative: str, sha256: str, urgent: bool) -> int | None:
        """The image's number, or None if the run does not hold it."""
        stored = relative.startswith("images/")  # Under its hash.
        key = Path(relative).stem if stored else sha256 or f"{run_dir}/{relative}"
        if key not in self._images:
            if not (path := file_in_run(run_dir, relative)):
                return None
            self._images[key] = _Image(len(self._images), path)
        image = self._images[key]
        image.urgent |= urgent
        return image.number

    def paths(self) -> list[Path]:
        return [image.path for image in self._images.values()]

    def encoded(self) -> Iterator[tuple[int, bytes]]:
        """Each number with a data URL. Rows that failed come first, in case room runs out."""
        queue = sorted(self._images.values(), key=lambda image: not image.urgent)
        self.left_out, room = len(queue), self._budget
        if len(queue) > _SLOW and room:
            print(
                f"Copying {len(queue):,} images into the page; --image-budget 0 is quicker.",
                file=sys.stderr,
            )
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            while queue and room >= _SMALLEST:
                share = min(_LARGEST, max(_SMALLEST, room / len(queue)))
                batch, queue = queue[:_AT_ONCE], queue[_AT_ONCE:]
                made = pool.map(_preview, [image.path for image in batch], [share] * len(batch))
                for image, (kind, data) in zip(batch, made, strict=True):
                    if data and len(data) <= room:
                        room -= len(data)
                        self.left_out -= 1
                        head = f"data:image/{kind};base64,".encode()
                        yield image.number, head + base64.b64encode(data)


def _preview(path: Path, share: float) -> tuple[str, bytes]:
    """The file itself if it is small enough, else a reduced copy. Empty if it is no image."""
    from PIL import Image, ImageOps

    side = min(_SIDES[1], max(_SIDES[0], int(math.sqrt(share / _BYTES_PER_PIXEL))))
    try:
        with Image.open(path) as image:
            if image.format in _SHOWN and path.stat().st_size <= share:
                return _SHOWN[image.format], path.read_bytes()
            image.draft("RGB", (side, side))
            ImageOps.exif_transpose(image, in_place=True)
            mode = "RGBA" if image.has_transparency_data else "RGB"
            copy = image if image.mode == mode else image.convert(mode)
            while True:
                copy.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=1.5)
                copy.save(buffer := io.BytesIO(), "WEBP", quality=70, method=0)
                if buffer.tell() <= 1.5 * share or side <= _SIDES[0]:
                    return "webp", buffer.getvalue()
                side = max(_SIDES[0], int(max(copy.size) * math.sqrt(share / buffer.tell())))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return "", b""
