"""Making an attachment safe to send: byte for byte where every server shows the same picture."""

from __future__ import annotations

import hashlib
import io
import math
import struct
import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pybase64

from proctor.core.errors import AttemptError, DataError
from proctor.core.image_formats import FORMATS, PNG, extension
from proctor.core.task import Attachment

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 64_000_000
MAX_BYTES = 64_000_000

# Chunks that can neither hide, turn nor animate a picture.
_INERT_CHUNKS = frozenset(b"IHDR PLTE IDAT IEND pHYs sRGB gAMA cHRM sBIT bKGD tIME".split())
_ORIENTATION = 0x0112

Size = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Picture:
    """An attachment as it is sent, beside what the dataset held."""

    name: str
    label: str
    data: bytes = field(repr=False)
    media_type: str
    sha256: str
    size: Size
    """Width and height."""
    source_data: bytes = field(repr=False)
    source_sha256: str
    source_size: Size
    conversion: str
    """What was changed, or "" when `data` is `source_data`."""

    @property
    def filename(self) -> str:
        return self.name + extension(self.data)

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{pybase64.b64encode_as_string(self.data)}"


def prepare(
    attachment: Attachment, max_side: int | None = None, max_bytes: int | None = None
) -> Picture:
    """Read and check an image, and convert it if need be. Blocks; any thread may call it.

    It is shrunk until its longer side and the length of its base64 text are within the limits.
    """
    name = attachment.name
    try:
        source = attachment.read()
        if len(source) > MAX_BYTES:
            raise _too_large(name, f"is over the limit of {MAX_BYTES // 10**6} MB")
        if source.startswith(PNG) and (plain := _plain_png(source, name)):
            data, size, source_size, conversion = source, plain, plain, ""
        else:
            data, size, source_size, conversion = _decode(source, name)
        if max(size) > (max_side or math.inf) or _base64_length(data) > (max_bytes or math.inf):
            data, size = _shrink(data, max_side or math.inf, max_bytes or math.inf)
            conversion = ", ".join(filter(None, [conversion, f"shrunk to {size[0]}x{size[1]}"]))
    except (OSError, ValueError, DataError) as error:
        raise AttemptError(
            f"{name} cannot be read: {str(error).rstrip('.')}. Replace it, or leave this row out.",
            reason="unreadable_image",
        ) from error
    source_sha256 = hashlib.sha256(source).hexdigest()
    return Picture(
        name=name,
        label=attachment.label,
        data=data,
        media_type="image/png" if data.startswith(PNG) else "image/jpeg",
        sha256=hashlib.sha256(data).hexdigest() if conversion else source_sha256,
        size=size,
        source_data=source,
        source_sha256=source_sha256,
        source_size=source_size,
        conversion=conversion,
    )


def _too_large(name: str, problem: str) -> AttemptError:
    return AttemptError(f"{name} {problem}. Scale it down.", reason="image_too_large")


def _too_many_pixels(name: str) -> AttemptError:
    return _too_large(name, f"is over the limit of {MAX_PIXELS // 10**6} million pixels")


def _plain_png(data: bytes, name: str) -> Size | None:
    """Verify every chunk's checksum. Return the size if that shows the file safe undecoded."""
    view, at, kinds = memoryview(data), len(PNG), set[bytes]()
    while b"IEND" not in kinds:
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end + 4 > len(data):
            raise ValueError("the PNG file is cut short")
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise ValueError("the PNG file is damaged (a checksum is wrong)")
        kinds.add(data[at + 4 : at + 8])
        at = end + 4
    if data[8:16] != b"\0\0\0\rIHDR" or b"IDAT" not in kinds:
        raise ValueError("the PNG file holds no picture")
    width, height, depth, colour_type = struct.unpack_from(">IIBB", data, 16)
    if width * height > MAX_PIXELS:
        raise _too_many_pixels(name)
    opaque = colour_type in (0, 2, 3) and kinds <= _INERT_CHUNKS
    return (width, height) if opaque and depth <= 8 and width and height else None


def _decode(source: bytes, name: str) -> tuple[bytes, Size, Size, str]:
    import PIL.Image

    if not source:
        raise ValueError("it is empty")
    if source.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, whose image `git lfs pull` would fetch")
    try:
        with PIL.Image.open(io.BytesIO(source), formats=FORMATS) as image:
            source_size = image.size
            if image.width * image.height > MAX_PIXELS:
                raise _too_many_pixels(name)
            is_jpeg = image.format in ("JPEG", "MPO")
            if is_jpeg and image.mode in ("L", "RGB") and not _is_turned(image):
                # An eighth of the size still reads every byte, so a cut file is noticed.
                image.draft(None, (1, 1))
                image.load()
                return source, source_size, source_size, ""
            converted, changes = _normalise(image, is_jpeg)
            if not changes:
                return source, source_size, source_size, ""
            return _encode(converted, is_jpeg), converted.size, source_size, ", ".join(changes)
    except PIL.UnidentifiedImageError:
        raise ValueError(f"it is none of {', '.join(FORMATS)}") from None
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise _too_many_pixels(name) from None
    except (SyntaxError, EOFError, LookupError, TypeError, RuntimeError, struct.error) as error:
        # Pillow's readers report damage in all these ways.
        raise ValueError(f"it is damaged ({error})") from error


def _is_turned(image: Image) -> bool:
    return image.getexif().get(_ORIENTATION) in range(2, 9)


def _normalise(image: Image, is_jpeg: bool) -> tuple[Image, list[str]]:
    """The picture as a person sees it, and what that took."""
    import PIL.Image
    import PIL.ImageOps

    changes = [] if is_jpeg or image.format == "PNG" else [f"{image.format} to PNG"]
    if not is_jpeg and getattr(image, "is_animated", False):
        changes.append("first frame only")
    image.load()
    if _is_turned(image):
        image = PIL.ImageOps.exif_transpose(image)
        changes.append("EXIF rotation applied")
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
        changes.append("reduced to 8 bits")
    elif image.has_transparency_data:
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = rgba.getchannel("A")
        if alpha.getextrema() != (255, 255):
            image = PIL.Image.new("RGB", rgba.size, "white")
            image.paste(rgba, mask=alpha)
            changes.append("transparency onto white")
    elif image.mode not in ("1", "L", "P", "RGB"):
        changes.append(f"{image.mode} to RGB")
        image = image.convert("RGB")
    return image, changes


def _base64_length(data: bytes) -> int:
    return math.ceil(len(data) / 3) * 4


def _shrink(data: bytes, max_side: float, max_bytes: float) -> tuple[bytes, Size]:
    import PIL.Image

    as_jpeg = not data.startswith(PNG)
    with PIL.Image.open(io.BytesIO(data), formats=FORMATS) as opened:
        # Palette and one-bit images would be resized without smoothing, which breaks thin lines.
        image = opened.convert("L" if opened.mode in ("1", "L") else "RGB")
    scale = min(1, max_side / max(image.size))
    while True:
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        data = _encode(image.resize(size, PIL.Image.Resampling.LANCZOS), as_jpeg)
        if _base64_length(data) <= max_bytes or size == (1, 1):
            return data, size
        scale *= 0.95 * math.sqrt(max_bytes / _base64_length(data))


def _to_8_bits(image: Image) -> Image:
    # A plain conversion clips at 255, which turns nearly all of a 16-bit scan white.
    values = image.convert("F")
    brightest = values.getextrema()[1]
    assert isinstance(brightest, float)
    full = next((top for top in (1, 255, 4095, 65535) if brightest <= top), brightest)
    return values.point(lambda value: value * (255 / full)).convert("L")


def _encode(image: Image, as_jpeg: bool) -> bytes:
    encoded = io.BytesIO()
    # The old profile and metadata describe the pixels as they were.
    image.info = {}
    if as_jpeg:
        # As a PNG, a photograph grows tenfold, past what many servers accept.
        image.save(encoded, "JPEG", quality=95, subsampling=0)
    else:
        image.save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()
