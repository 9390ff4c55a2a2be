import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, ImageOps
from suite import ROOT

from proctor.data.images.compare import same_picture

QUESTION = "A beam of 38 m carries a load of 56 kN. Which moment is the largest?"


def screenshot(question=QUESTION, *, size=16, ink="black", bar="#2050c0", paper="white"):
    page = Image.new("RGBA", (800, 400), paper)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    draw.rectangle((0, 0, 800, 50), fill=bar)
    lines = [question, "(A) 12 kN m", "(B) 14 kN m", "(C) 18 kN m", "(D) 20 kN m"]
    draw.multiline_text((30, 90), "\n".join(lines), font=font, fill=ink, spacing=12)
    return page


def encoded(image, scale=1.0, quality=None, how=Image.LANCZOS, kind=None):
    image = image.resize((round(image.width * scale), round(image.height * scale)), how)
    data = io.BytesIO()
    if quality:
        image.convert("RGB").save(data, kind or "JPEG", quality=quality)
    else:
        image.save(data, kind or "PNG")
    return data.getvalue()


@pytest.mark.parametrize("ink", ["black", "red"])
@pytest.mark.parametrize(
    "change",
    [
        {"kind": "GIF"},
        {"quality": 55},
        {"quality": 80, "kind": "WEBP"},
        {"scale": 0.77, "how": Image.BICUBIC},
        {"scale": 0.6, "quality": 85, "how": Image.BILINEAR},
        {"scale": 0.5, "quality": 55},
        {"scale": 1.5, "quality": 90},
    ],
    ids=str,
)
def test_a_re_encoded_or_resized_copy_matches(ink, change):
    page = screenshot(ink=ink)
    assert same_picture(encoded(page), encoded(page, **change))


def test_a_noisy_photograph_matches_its_worst_jpeg():
    noise = Image.frombytes("RGB", (500, 400), random.Random(1).randbytes(600_000))
    assert same_picture(encoded(noise), encoded(noise, 0.9, 55))


@pytest.mark.parametrize(("scale", "quality"), [(1, None), (1, 55), (0.75, 85)])
@pytest.mark.parametrize(
    ("old", "new"), [("38", "33"), ("56", "58"), ("largest", "lowest"), (QUESTION, "Who won?")]
)
def test_a_screenshot_of_another_question_does_not_match(old, new, scale, quality):
    other = screenshot(QUESTION.replace(old, new))
    assert not same_picture(encoded(screenshot()), encoded(other, scale, quality))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda page: page.crop((0, 0, 800, 300)),
        lambda page: page.crop((0, 0, 760, 380)),
        lambda page: Image.new("RGB", page.size, "white"),
        lambda page: page.resize((64, 32)),
        lambda page: page.convert("L"),
        lambda page: screenshot(bar="#b02030"),
        ImageOps.mirror,
    ],
    ids=["cut", "cropped", "blank", "thumbnail", "grey", "recoloured", "mirrored"],
)
def test_a_copy_that_lost_something_does_not_match(spoil):
    assert not same_picture(encoded(screenshot()), encoded(spoil(screenshot()), quality=90))


def test_transparency_may_be_flattened_unless_that_hides_the_drawing():
    drawing = screenshot(paper=(0, 0, 0, 0), bar=(0, 0, 0, 0))

    def on(colour):
        flat = Image.alpha_composite(Image.new("RGBA", drawing.size, colour), drawing)
        return encoded(flat, quality=70)

    assert same_picture(encoded(drawing), on("white"))
    assert not same_picture(encoded(drawing), on("black"))


@pytest.mark.parametrize("source", ["sample", "real"])
def test_figures_match_their_own_copy_and_no_other(request, source):
    if source == "real":
        folder = request.getfixturevalue("shared_data") / "mmmu-pro-sample"
    else:
        folder = ROOT / "proctor" / "benchmarks" / "samples" / "mmmu_pro" / "images"
    files = sorted(folder.glob("*.png"))
    figures = [Image.open(io.BytesIO(file.read_bytes())).convert("RGBA") for file in files]
    white = [Image.alpha_composite(Image.new("RGBA", f.size, "white"), f) for f in figures]
    assert len(files) > 5
    for index, file in enumerate(files):
        assert same_picture(file.read_bytes(), encoded(white[index], 0.7, 55)), file.name
        neighbour = white[index - 1].resize(white[index].size)
        assert not same_picture(file.read_bytes(), encoded(neighbour, 0.7, 55)), file.name


TILE = screenshot().crop((20, 80, 120, 130))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([None, 80]), st.floats(0, 0.8), st.binary(max_size=20))
def test_a_damaged_file_is_no_match_and_no_crash(quality, kept, tail):
    whole = encoded(TILE, quality=quality)
    assert not same_picture(encoded(TILE), whole[: int(len(whole) * kept)] + tail)


@pytest.mark.parametrize("width", [1, 3, 5])
def test_thin_coloured_lines_survive_an_ordinary_jpeg(width):
    def chart(seed, kind="PNG", size=(1300, 1000), **settings):
        chance, image = random.Random(seed), Image.new("RGB", (1300, 1000), "white")
        for colour in ("red", "blue", "green", "magenta", "orange"):
            points = [(x, chance.randrange(1000)) for x in range(0, 1300, 65)]
            ImageDraw.Draw(image).line(points, fill=colour, width=width)
        image.resize(size, Image.Resampling.LANCZOS).save(saved := io.BytesIO(), kind, **settings)
        return saved.getvalue()

    for size, quality in [((1168, 898), 95), ((1300, 1000), 85), ((600, 462), 85)]:
        assert same_picture(chart(0), chart(0, "JPEG", size, quality=quality))
        assert not same_picture(chart(0), chart(1, "JPEG", size, quality=quality))
