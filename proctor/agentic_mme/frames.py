"""Images at full size, and the copies of them that a model or a judge is sent.

Everything here blocks, so call it in a thread. Images are held encoded, as hundreds of attempts
may be in flight.
"""

from __future__ import annotations

import base64
import hashlib
import io
import math
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from proctor import Json

# JPEG ends at 65,500 pixels a side.
MAX_SIDE = 60_000
# Qwen-VL servers refuse a picture that is over 200 times as long as it is wide.
MAX_ASPECT = 150


@dataclass(frozen=True)
class SizeLimit:
    side: int
    """The area allowed is this squared."""
    quality: int
    megabytes: float


INPUT_LIMIT = SizeLimit(2048, 95, 8)
_LATER_LIMITS = (
    (2, SizeLimit(2048, 95, 5)),
    (5, SizeLimit(1536, 85, 3)),
    (8, SizeLimit(1280, 75, 2)),
    (12, SizeLimit(1024, 65, 1.5)),
    (math.inf, SizeLimit(800, 55, 1)),
)


def limit_after(messages_with_images: int) -> SizeLimit:
    return next(cap for most, cap in _LATER_LIMITS if messages_with_images <= most)


def same_pixels(one: Image.Image, other: Image.Image) -> bool:
    return one.size == other.size and one.tobytes() == other.tobytes()


@dataclass(frozen=True, eq=False)
class Frame:
    """One image at full size, as a PNG or JPEG with nothing transparent."""

    name: str
    data: bytes = field(repr=False)
    size: tuple[int, int]

    @classmethod
    def of(cls, name: str, image: Image.Image) -> Frame:
        encoded = io.BytesIO()
        image.save(encoded, "PNG", compress_level=3)
        return cls(name, encoded.getvalue(), image.size)

    @classmethod
    def read(cls, path: Path) -> Frame:
        data = path.read_bytes()
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as image:
            return cls(path.name, data, image.size)

    @property
    def is_png(self) -> bool:
        return self.data.startswith(b"\x89PNG")

    def open(self) -> Image.Image:
        with Image.open(io.BytesIO(self.data)) as image:
            return image.convert("RGB")

    def png(self) -> bytes:
        return self.data if self.is_png else Frame.of(self.name, self.open()).data

    def content_key(self) -> str:
        """A hash of the pixels, which is the same whichever library encoded them."""
        pixels = b"%dx%d:" % self.size + self.open().tobytes()
        return hashlib.sha256(pixels).hexdigest()

    def within(self, cap: SizeLimit) -> Frame:
        """Itself if it fits, else a JPEG that does."""
        width, height = self.size
        limit = cap.megabytes * 2**20
        scale = min(1.0, cap.side / math.sqrt(width * height), MAX_SIDE / max(self.size))
        if scale == 1 and len(self.data) <= limit:
            return self
        image = self.open()
        while True:
            size = max(1, int(width * scale)), max(1, int(height * scale))
            encoded = io.BytesIO()
            # With colour at half resolution, a chart's thin lines change too much to be proved.
            smaller = image.resize(size, Image.Resampling.LANCZOS)
            smaller.save(encoded, "JPEG", quality=cap.quality, subsampling=0)
            if encoded.tell() <= limit:
                return Frame(self.name, encoded.getvalue(), size)
            scale *= 0.85

    def padded_part(self, cap: SizeLimit) -> Json:
        """The part for an image that a tool made. A sliver gets enough white to be accepted."""
        least = math.ceil(max(self.size) / MAX_ASPECT)
        if min(self.size) >= least:
            return self.within(cap).part()
        canvas = Image.new("RGB", (max(self.size[0], least), max(self.size[1], least)), "white")
        canvas.paste(self.open())
        return Frame.of(self.name, canvas).within(cap).part()

    def part(self) -> Json:
        kind = "png" if self.is_png else "jpeg"
        url = f"data:image/{kind};base64,{base64.b64encode(self.data).decode('ascii')}"
        return {"type": "image_url", "image_url": {"url": url}}
