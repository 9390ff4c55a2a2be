import hashlib
import io
import random
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from proctor.core.errors import AttemptError
from proctor.core.image_formats import extension
from proctor.core.task import Attachment
from proctor.data.images.prepare import prepare


def saved(image, format="PNG", **how):
    buffer = io.BytesIO()
    image.save(buffer, format, **how)
    return buffer.getvalue()


def prepared(data):
    return prepare(Attachment("image_1", lambda: data, "<image 1>"))


def shown(picture):
    return Image.open(io.BytesIO(picture.data)).convert("RGB")


NOISE = Image.frombytes("RGB", (64, 48), random.Random(0).randbytes(64 * 48 * 3))


@pytest.mark.parametrize(
    ("mode", "format"),
    [(m, "PNG") for m in ("RGB", "RGBA", "L", "LA", "P", "1")] + [("RGB", "JPEG"), ("L", "JPEG")],
)
def test_an_opaque_png_or_jpeg_goes_out_byte_for_byte(mode, format):
    data = saved(NOISE.convert(mode), format)
    picture = prepared(data)
    assert (picture.data, picture.conversion, picture.size) == (data, "", (64, 48))
    assert picture.sha256 == picture.source_sha256 == hashlib.sha256(data).hexdigest()
    assert picture.data_url().startswith(f"data:image/{format.lower()};base64,")
    assert picture.filename == {"PNG": "image_1.png", "JPEG": "image_1.jpg"}[format]


@pytest.mark.parametrize("kind", ["RGBA", "LA", "palette", "colour key"])
def test_black_lines_on_transparent_black_arrive_black_on_white(kind):
    if kind == "palette":
        image, ink, how = Image.new("P", (9, 9), 0), 1, {"transparency": 0}
        image.putpalette([0, 0, 0, 0, 0, 0])
    elif kind == "colour key":
        image, ink, how = Image.new("RGB", (9, 9), (1, 1, 1)), "black", {"transparency": (1, 1, 1)}
    else:
        image, ink, how = Image.new(kind, (9, 9)), "black", {}
    ImageDraw.Draw(image).line((0, 4, 8, 4), ink)
    picture = prepared(saved(image, **how))
    assert picture.conversion == "transparency onto white"
    assert [shown(picture).getpixel((4, y)) for y in (0, 4)] == [(255, 255, 255), (0, 0, 0)]
    assert picture.sha256 == hashlib.sha256(picture.data).hexdigest() != picture.source_sha256


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_rotated_photograph_arrives_upright(format):
    image = Image.new("RGB", (40, 20), "white")
    image.paste("black", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = prepared(saved(image, format, exif=exif))
    assert picture.size == (20, 40)
    assert shown(picture).getpixel((10, 5))[0] < 20 < 235 < shown(picture).getpixel((10, 35))[0]
    assert not Image.open(io.BytesIO(picture.data)).getexif()


def test_cmyk_becomes_rgb():
    picture = prepared(saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    assert (picture.conversion, picture.media_type) == ("CMYK to RGB", "image/jpeg")
    assert shown(picture).getpixel((4, 4)) == pytest.approx((255, 0, 0), abs=3)


def test_sixteen_bit_grey_is_scaled_not_clipped():
    picture = prepared(saved(Image.new("I;16", (4, 4), 32896)))
    assert shown(picture).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("format", ["WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_formats_that_servers_refuse_become_png(format):
    data = saved(NOISE, format)
    picture = prepared(data)
    assert extension(data) == f".{format.lower()}"
    assert (picture.conversion, picture.filename) == (f"{format} to PNG", "image_1.png")
    assert shown(picture).tobytes() == Image.open(io.BytesIO(data)).convert("RGB").tobytes()


def test_an_animation_sends_its_first_frame():
    red, blue = Image.new("RGB", (4, 4), "red"), Image.new("RGB", (4, 4), "blue")
    picture = prepared(saved(red, save_all=True, append_images=[blue]))
    assert picture.conversion == "first frame only"
    assert shown(picture).getpixel((0, 0)) == (255, 0, 0)


PNG = saved(NOISE)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "none of PNG"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (PNG[:-30], "cut short"),
        (PNG[:200] + b"\0\0\0\0" + PNG[204:], "checksum"),
        (saved(NOISE, "JPEG")[:-300], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_image_names_its_cause(data, cause):
    with pytest.raises(AttemptError, match=cause) as caught:
        prepared(data)
    assert (caught.value.reason, caught.value.permanent) == ("unreadable_image", False)


def test_a_missing_file_is_an_error_of_its_row(tmp_path):
    with pytest.raises(AttemptError, match=r"gone\.png"):
        prepare(Attachment.from_file(tmp_path / "gone.png"))


def test_a_bomb_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    png = PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]
    bmp = bytearray(saved(NOISE, "BMP"))
    for side in (8_500, 60_000):
        struct.pack_into("<II", bmp, 18, side, side)
        for data in (png, bytes(bmp)):
            with pytest.raises(AttemptError, match="64 million pixels") as caught:
                prepared(data)
            assert caught.value.reason == "image_too_large"


FILES = [saved(NOISE.resize((8, 8)), f) for f in ("PNG", "JPEG", "GIF", "WEBP", "BMP")]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(FILES), st.integers(0, 999), st.binary(max_size=4))
def test_damage_gives_a_picture_that_opens_or_an_error_of_the_row(data, at, junk):
    at %= len(data)
    try:
        picture = prepared(data[:at] + junk + data[at + 1 :])
    except AttemptError:
        return
    assert shown(picture).size == picture.size


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_an_image_is_shrunk_only_as_far_as_the_limits_ask(format):
    noise = saved(Image.frombytes("RGB", (200, 100), random.Random(0).randbytes(60000)), format)
    attachment = Attachment("image_1", lambda: noise, "<image 1>")
    assert prepare(attachment, 200, 10**6).data == noise
    narrow = prepare(attachment, max_side=50)
    assert (shown(narrow).size, narrow.conversion) == ((50, 25), "shrunk to 50x25")
    light = prepare(attachment, max_bytes=9000)
    assert 4000 < len(light.data_url().partition(",")[2]) <= 9000
    assert (light.source_data, light.source_size) == (noise, (200, 100))
