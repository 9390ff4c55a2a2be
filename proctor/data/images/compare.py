"""Telling a re-encoded copy of a picture from another picture that resembles it.

Two screenshots of different questions can differ in a few pixels out of millions, so a perceptual
hash or any other average over the picture calls them equal. Instead, the attachment is brought to
the size of what was sent, and the single worst spot decides. A slight blur first cancels the noise
of compression, which alternates from pixel to pixel, and keeps a changed stroke, which does not.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from proctor.core.image_formats import FORMATS
from proctor.data.images.prepare import MAX_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

# A copy shrunk to less than half, and below this length, is too coarse to prove anything.
MIN_LONG_SIDE = 400

# Grey levels by which a blurred spot may differ: a floor, a share of the detail around it (since
# resampling errs near edges), and a share of the encoder's step. So a finer copy is held closer.
_BRIGHTNESS_BLUR, _BRIGHTNESS_FLOOR, _DETAIL_SHARE, _STEP_SHARE = 1.0, 8, 0.2, 0.7
# The step of JPEG quality 50. A file cannot earn more slack by claiming to be worse.
_COARSEST_STEP = 13.0
# JPEG keeps colour at half the resolution and in coarser steps.
_COLOUR_BLUR, _COLOUR_LIMIT = 3.0, 28


def same_picture(attachment: bytes, sent: bytes) -> bool:
    """Whether `sent` is the whole of `attachment`, at most resized, flattened and re-encoded."""
    original, copy = _decode(attachment), _decode(sent, as_stored=True)
    if original is None or copy is None or not _is_rescaled(original.size, copy.size):
        return False
    limit = _BRIGHTNESS_FLOOR + _STEP_SHARE * _step(sent)
    if copy.width > original.width:
        original, copy = copy.convert("RGB") if copy.mode == "YCbCr" else copy, original
    received = copy if copy.mode == "YCbCr" else next(_flattenings(copy)).convert("YCbCr")
    return any(
        _matches(candidate.convert("YCbCr"), received, limit)
        for flat in _flattenings(original)
        for candidate in _resizings(flat, copy.size)
    )


def _decode(data: bytes, *, as_stored: bool = False) -> Image | None:
    from PIL import Image, ImageOps

    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            return None
        if as_stored and image.format == "JPEG" and image.info.get("adobe_transform") != 0:
            # Going through RGB clips the colour around thin lines, which shifts their brightness.
            image.draft("YCbCr", None)
        upright = ImageOps.exif_transpose(image)
        if as_stored and upright.mode == "YCbCr":
            return upright
        return upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    except Exception:  # noqa: BLE001 - Pillow's readers report damage in many ways.
        return None


def _step(data: bytes) -> float:
    """How coarsely the encoder rounded the broad shapes that survive the blur."""
    from PIL import Image, JpegImagePlugin

    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        if isinstance(image, JpegImagePlugin.JpegImageFile) and 0 in image.quantization:
            table = image.quantization[0]
            lowest = [table[8 * row + column] for row in range(3) for column in range(3)]
            return min(sum(lowest) / len(lowest), _COARSEST_STEP)
        return _COARSEST_STEP if image.format == "WEBP" or image.mode == "P" else 0.0


def _is_rescaled(original: tuple[int, int], copy: tuple[int, int]) -> bool:
    """Whether one scale explains both sides, up to rounding, and leaves enough to compare."""
    scale = max(copy) / max(original)
    if scale < 0.5 and max(copy) < MIN_LONG_SIDE:
        return False
    return all(abs(side * scale - got) < 2 for side, got in zip(original, copy, strict=True))


def _flattenings(image: Image) -> Iterator[Image]:
    """What encoders do with transparency: put white or black behind it, or just drop it."""
    from PIL import Image

    if image.mode == "RGB":
        yield image
        return
    white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    yield white
    black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
    # Black lines on a transparent ground vanish on black: the model would see nothing.
    yield from (
        flat
        for flat in (black, image.convert("RGB"))
        if _detail_sum(flat) >= _detail_sum(white) / 2
    )


def _resizings(image: Image, size: tuple[int, int]) -> Iterator[Image]:
    from PIL.Image import Resampling

    if image.size == size:
        yield image
        return
    for kind in (Resampling.LANCZOS, Resampling.BILINEAR, Resampling.BOX, Resampling.NEAREST):
        yield image.resize(size, kind)


def _detail(grey: Image) -> Image:
    """How strongly brightness varies around each pixel."""
    from PIL import ImageChops, ImageFilter

    around = ImageFilter.BoxBlur(3)
    return ImageChops.difference(grey, grey.filter(around)).filter(around)


def _detail_sum(image: Image) -> float:
    from PIL import ImageStat

    return ImageStat.Stat(_detail(image.convert("L"))).sum[0]


def _blurred_difference(one: Image, other: Image, radius: float) -> Image:
    from PIL import ImageChops, ImageFilter

    blur = ImageFilter.GaussianBlur(radius)
    return ImageChops.difference(one.filter(blur), other.filter(blur))


def _peak(grey: Image) -> int:
    return max(level for level, count in enumerate(grey.histogram()) if count)


def _matches(expected: Image, received: Image, limit: float) -> bool:
    from PIL import ImageChops

    (brightness, *colours), (got_brightness, *got_colours) = expected.split(), received.split()
    allowed = _detail(brightness).point(lambda level: round(level * _DETAIL_SHARE))
    difference = _blurred_difference(brightness, got_brightness, _BRIGHTNESS_BLUR)
    return _peak(ImageChops.subtract(difference, allowed)) <= limit and all(
        _peak(_blurred_difference(colour, got, _COLOUR_BLUR)) <= _COLOUR_LIMIT
        for colour, got in zip(colours, got_colours, strict=True)
    )
