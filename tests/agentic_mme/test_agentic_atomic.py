"""The image tools, and the conversation that both modes share."""

import json
import random

import numpy as np
import pytest
from agentic_tasks import ANSWER, CROP, call, decode, results, scene, tool_log
from PIL import Image, ImageDraw
from provider import Raw, Say, event

from proctor.agentic_mme.frames import Frame, SizeLimit, limit_after
from proctor.agentic_mme.harnesses.image_tools import IMAGE_TOOLS
from proctor.agentic_mme.harnesses.tool import parse
from proctor.data.images.compare import same_picture

PIXELS = np.asarray(scene())
GREY = np.asarray(scene().convert("L"))


def apply(name, image=None, **arguments):
    tool = next(tool for tool in IMAGE_TOOLS if tool.name == name)
    made = parse(tool, arguments).apply(image or scene())
    assert made.mode == "RGB"
    return np.asarray(made)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("crop", {"bbox_2d": [104, 200, 509, 1000]}, PIXELS[20:, 20:101]),
        ("crop", {"bbox_2d": [2000, 500, 500, -9], "zoom_scale": 0.5}, PIXELS[:50, 100:]),
        ("rotate", {"angle": "90"}, np.rot90(PIXELS)),
        ("flip", {}, PIXELS[:, ::-1]),
        ("flip", {"direction": "vertical"}, PIXELS[::-1]),
        ("flip", {"direction": "both"}, PIXELS[::-1, ::-1]),
        ("enhance", {"brightness": 2, "contrast": None}, np.minimum(PIXELS * 2.0, 255)),
        ("invert", {"label": "negative", "unknown": 1}, 255 - PIXELS),
        ("grayscale", {}, GREY[..., None]),
        ("threshold", {}, np.where(GREY > 128, 255, 0)[..., None]),
        ("threshold", {"value": 9, "mode": "binary_inv"}, np.where(GREY > 9, 0, 255)[..., None]),
        ("threshold", {"value": 90, "mode": "trunc"}, np.minimum(GREY, 90)[..., None]),
        ("threshold", {"value": 90, "mode": "tozero"}, np.where(GREY > 90, GREY, 0)[..., None]),
    ],
)
def test_a_tool_gives_exactly_these_pixels(name, arguments, expected):
    made = apply(name, **arguments)
    assert made.shape[:2] == expected.shape[:2]
    assert (made == expected).all()


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("crop", {"bbox_2d": [0, 0, 500, 500], "zoom_scale": 6}, (300, 600)),
        ("rotate", {"angle": 90, "expand": False}, (100, 200)),
        ("resize", {"width": 30, "height": 40, "scale": 9}, (40, 30)),
        ("resize", {"width": 30, "scale": 1.5}, (150, 300)),
    ],
)
def test_a_tool_gives_this_size(name, arguments, shape):
    assert apply(name, **arguments).shape[:2] == shape


def test_filters_do_what_they_are_named_for():
    grain = np.random.default_rng(0).integers(110, 140, (40, 40, 3), dtype="uint8")
    noisy = Image.fromarray(grain)
    for smoother in ("blur", "denoise"):
        assert apply(smoother, noisy).std() < grain.std() / 2
    for stronger in ("sharpen", "autocontrast", "equalize"):
        assert apply(stronger, noisy).std() > grain.std() * 1.5
    square = Image.new("RGB", (40, 40))
    square.paste("white", (10, 10, 30, 30))
    for method in ("canny", "sobel", "simple"):
        edges = apply("edge_detect", square, method=method)
        assert (edges[20, 8:12].max(), edges[20, 20].max(), edges[4, 4].max()) == (255, 0, 0)


async def test_parallel_calls_are_answered_in_order_and_their_images_follow(agentic):
    agentic.task(images=[scene(), scene((80, 60))])
    flip = ("flip", {"image_index": 2})
    record = await agentic.attempt(
        "atomic", call(("crop", CROP[1] | {"image_index": 1}), flip), ANSWER
    )
    first, second = agentic.requests
    assert len(first.body["tools"]) == 14
    assert [first.body[key] for key in ("temperature", "max_tokens")] == [0, 4000]
    assert [m["role"] for m in second.body["messages"]][2:] == ["assistant", "tool", "tool", "user"]
    assert json.loads(second.body["messages"][3]["content"]) == {
        "ok": "true",
        "op": "crop",
        "source_image_index": 1,
        "new_image_index": 2,
        "output_path": "tool_images/transformed_image_2.png",
        "size": [40, 30],
        "label": "",
        "bbox_normalized": [0, 0, 500, 500],
        "bbox_absolute": [0, 0, 40, 30],
        "zoom_scale": 1,
    }
    assert np.array_equal(decode(second.images[3]), np.asarray(scene((80, 60)))[:30, 39::-1])
    assert [(agentic.run_dir / s.images[0]).read_bytes() for s in results(record)] == second.images[
        2:
    ]
    assert record.correct


async def test_bad_calls_become_errors_that_the_model_can_read(agentic):
    bad = {
        "missing required field `angle`": ("rotate", {}),
        "length >= 4": ("crop", {"bbox_2d": [1, 2, 3]}),
        "holds no pixel": ("crop", {"bbox_2d": [0.1, 0.1, 0.5, 0.5]}),
        "There is no image -1": ("invert", {"image_index": -1}),
        "There is no image 1.": ("invert", {"image_index": 1}),
        "not a JSON object": ("crop", '{"bbox_2d": [1, '),
        "they are not an object": ("crop", "[1]"),
        "nested too deeply": ("crop", '{"a": ' + "[" * 900 + "]" * 900 + "}"),
        "must be finite": ("rotate", {"angle": "nan"}),
        "Expected `str`": ("flip", {"direction": 1}),
        "64 million pixels": ("resize", {"scale": 1e6}),
        "Ask for less": ("crop", CROP[1] | {"zoom_scale": 1e308}),
        "no pixels": ("resize", {"scale": -1}),
        "both width and height": ("resize", {"width": 5}),
        "up to 1000": ("blur", {"radius": 1e12}),
        "no tool 'google_search'": ("google_search", {"query": "retrieval is off"}),
        "no tool 'python'": ("python", {"code": "print(1)"}),
    }
    record = await agentic.attempt("atomic", call(*bad.values()), ANSWER, max_tool_calls=20)
    replies = [json.loads(m["content"]) for m in agentic.requests[1].body["messages"][3:]]
    for words, reply in zip(bad, replies, strict=True):
        assert reply["ok"] == "false"
        assert words in reply["error"]
    assert record.correct


async def test_calls_past_the_budget_get_a_reply_but_do_not_run(agentic):
    record = await agentic.attempt("atomic", call(("rotate", {}), *[CROP] * 16), ANSWER)
    assert [step.failed for step in results(record)] == [True] + [False] * 14 + [True] * 2
    assert "budget" in results(record)[-1].content
    assert "tools" not in agentic.requests[1].body
    assert "final answer now" in agentic.requests[1].text


async def test_a_model_that_never_answers_gets_one_last_call_and_scores_0(agentic):
    record = await agentic.attempt("atomic", call(CROP))
    assert ["tools" in request.body for request in agentic.requests] == [True] * 14 + [False] * 2
    assert agentic.requests[-1].body["max_tokens"] == 2000
    assert (record.score, record.metadata["failure_reason"]) == (0, "max_rounds")
    assert len(record.metadata["tool_log"]["calls"]) == 15


async def test_the_last_call_can_still_answer(agentic):
    record = await agentic.attempt("atomic", call(CROP), call(CROP), ANSWER, max_rounds=2)
    assert record.correct


async def test_an_empty_reply_draws_a_request_to_answer(agentic):
    record = await agentic.attempt("atomic", Say("", reasoning="Hm."), ANSWER)
    assert "tools" not in agentic.requests[1].body
    assert record.correct


async def test_an_answer_inside_the_reasoning_does_not_count(agentic):
    record = await agentic.attempt("atomic", f"<think>Maybe {ANSWER}</think><ANSWER>Bergen")
    assert (record.predicted, record.score_metadata["official"]["correct"]) == ("Bergen", False)


async def test_repeated_call_ids_are_made_unique_and_a_thought_signature_goes_back(agentic):
    signed = {"google": {"thought_signature": "opaque"}}
    made = {"index": 0, "id": "same", "function": {"name": "invert", "arguments": ""}}
    made["extra_content"] = signed
    reply = Raw(event({"tool_calls": [made]}) + event(finish="tool_calls") + b"data: [DONE]\n\n")
    record = await agentic.attempt("atomic", reply, reply, ANSWER)
    assert [step.failed for step in results(record)] == [False, False]
    assert agentic.requests[1].body["messages"][2]["tool_calls"][0]["extra_content"] == signed


@pytest.mark.parametrize("protocol", ["thyme", "deepeyes"])
async def test_text_protocols_demand_a_tool_first_and_explain_a_bad_log(agentic, protocol):
    replies = [ANSWER, "<tool_log>crop it</tool_log>", tool_log(CROP, ("sharpen", {})), ANSWER]
    record = await agentic.attempt("atomic", *replies, tool_protocol=protocol)
    assert '"bbox_2d"' in agentic.requests[0].text
    assert "discarded" in agentic.requests[1].text
    assert "must hold a JSON array" in agentic.requests[2].text
    assert len(agentic.requests[3].images) == 3
    assert record.correct


async def test_images_shrink_as_the_conversation_grows_and_tools_work_at_full_size(agentic):
    agentic.task(images=[scene((2200, 2200))])
    small = call(("crop", {"bbox_2d": [0, 0, 10, 10]}))
    large = call(("crop", {"bbox_2d": [0, 0, 750, 750]}))
    record = await agentic.attempt("atomic", small, large, large, ANSWER)
    images = agentic.requests[-1].images
    assert [decode(data).width for data in images] == [2048, 22, 1650, 1536]
    assert [data[1:4] == b"PNG" for data in images] == [False, True, True, False]
    assert record.metadata["image_proof"][0]["status"] == "transformed"
    assert decode((agentic.run_dir / results(record)[2].images[0]).read_bytes()).width == 1650


def test_a_shrunken_chart_can_still_be_proved_to_be_the_tasks_image():
    chart, points = Image.new("RGB", (700, 500), "white"), random.Random(0)
    for _ in range(400):
        ImageDraw.Draw(chart).line([points.randrange(500) for _ in range(4)], fill="red")
        corner = points.randrange(600), points.randrange(500)
        ImageDraw.Draw(chart).text(corner, "12.5%", fill=points.choice(["lime", "magenta", "blue"]))
    frame = Frame.of("chart", chart)
    assert same_picture(frame.data, frame.within(SizeLimit(550, 95, 8)).data)


def test_the_caps_by_number_of_messages_with_images():
    sides = [limit_after(count).side for count in range(1, 15)]
    assert sides == [2048] * 2 + [1536] * 3 + [1280] * 3 + [1024] * 4 + [800] * 2
    noise = Image.frombytes("RGB", (300, 300), random.Random(0).randbytes(270_000))
    assert len(Frame.of("n", noise).within(SizeLimit(800, 55, 0.01)).data) <= 0.01 * 2**20


async def test_a_sliver_is_padded_so_that_servers_take_it(agentic):
    await agentic.attempt("atomic", call(("resize", {"width": 3000, "height": 1})), ANSWER)
    assert decode(agentic.requests[1].images[1]).size == (3000, 20)
