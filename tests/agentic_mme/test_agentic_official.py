"""Edge cases in which the tools, the `official` rules and the export follow the official code."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from agentic_tasks import (
    ANSWER,
    CROP,
    call,
    code,
    decode,
    finds,
    needs,
    results,
    scene,
    shows,
    verdicts,
    write_task,
)
from PIL import Image, ImageFilter
from suite import strict_json

from proctor.agentic_mme.harnesses.image_tools import IMAGE_TOOLS
from proctor.agentic_mme.harnesses.tool import declaration, parse
from proctor.agentic_mme.metrics import summarize
from proctor.agentic_mme.static_operations import static_operations
from proctor.cli import main

TOOLS = {tool.name: tool for tool in IMAGE_TOOLS}
GRAIN = np.random.default_rng(0).integers((150, 90, 20), (200, 130, 70), (24, 24, 3), dtype="uint8")


def apply(name, **arguments):
    return np.asarray(parse(TOOLS[name], arguments).apply(Image.fromarray(GRAIN)))


async def test_a_task_that_was_cut_off_fails_its_checkpoints(agentic):
    agentic.task(needs("tool", "crop"), shows("true", "a sky"))
    whole = await agentic.attempt("atomic", call(CROP), ANSWER, judge="A sky.")
    cut = await agentic.attempt("atomic", call(CROP), ANSWER, judge="A sky.", max_requests=1)
    official = summarize([whole, cut])["official"]
    for table in ("overall", "L1"):
        assert (official[table]["V_tool"], official[table]["V_true"]) == (0.5, 0.5)
    assert (official["overall"]["tasks"], official["L1"]["tasks"]) == (2, 1)


def test_the_export_has_what_the_official_scorer_opens(evals, provider, monkeypatch):
    write_task(evals.path / "data")
    again = "img.rotate({}).save(out)\nimg.save('tool_images/my crop.jpg')\n"
    again += "open('tool_images/metrics.json', 'w').write('{{\"area\": {}}}')"
    replies = [code(again.format(90, 1)), code(again.format(180, 2)), ANSWER]
    provider.script = lambda request: replies.pop(0)
    arguments = ["--data=agentic_mme=data", "--harness=general", "--runtime=host", "--no-preflight"]
    evals.run("-k", "agentic_mme", *arguments).assert_outcomes(passed=1)
    assert main(["export", "run", "--output", "runs"]) == 0

    folder = evals.path / "runs/general/scripted/0001"
    monkeypatch.chdir(evals.path / "data")
    assert strict_json(Path(strict_json(folder / "run_meta.json")["task_file"]))["golden_answer"]
    metrics, other, transformed = sorted((folder / "tool_images").iterdir())
    assert json.loads(metrics.read_text()) == {"area": 2}
    assert (other.suffix, transformed.name) == (".jpg", "transformed_image_1.png")
    assert decode(transformed.read_bytes()).tobytes() == scene().rotate(180).tobytes()
    saved = strict_json(folder / "tool_use_list.json")[1]["output"]["output_path"]
    assert Path(saved).samefile(transformed)


async def test_search_results_take_as_many_characters_as_the_official_ones(agentic, web):
    filler = {
        "title": "Ferries",
        "date": "May 2",
        "link": "https://a.example",
        "snippet": "x" * 170,
    }
    web.replies["search"] = {"organic": [filler, filler, {"title": "B", "snippet": "1994 saw it"}]}
    web.replies["search"]["peopleAlsoAsk"] = [{"question": "Why?", "snippet": "So.", "link": "l"}]
    search = call(("google_search", {"query": "ferry"}))
    record = await agentic.task(finds("it")).attempt(
        "atomic", search, ANSWER, judge="VERDICT: PASS", **web.live
    )
    item = f"Ferries (May 2)\n   https://a.example\n   {'x' * 170}"
    assert results(record)[0].content == (
        f"[Organic]\n1. {item}\n2. {item}\n3. B\n   1994 saw it\n\n"
        "[PeopleAlsoAsk]\n- Q: Why?\n  A: So.\n  l"
    )
    assert ["1994 saw" in request.text for request in agentic.judged] == [True, True]


@pytest.mark.parametrize(
    ("harness", "replies"),
    [
        ("atomic", ["<answer></answer>", ANSWER]),
        ("atomic", ["I put it in <answer> tags: <answer>Oslo</answer>"]),
        ("direct_llm", ["As <answer></answer> was asked for: <answer>Oslo</answer>"]),
    ],
)
async def test_an_empty_or_mentioned_answer_tag(agentic, harness, replies):
    record = await agentic.attempt(harness, *replies)
    assert len(agentic.requests) == len(replies)
    assert record.score_metadata["official"]["correct"]
    assert record.correct


def test_filters_work_on_the_colours_as_they_are():
    denoised = cv2.fastNlMeansDenoisingColored(GRAIN, None, 10, 10, 7, 21)
    assert np.array_equal(apply("denoise"), denoised)
    edges = Image.fromarray(GRAIN).filter(ImageFilter.FIND_EDGES)
    assert np.array_equal(apply("edge_detect", method="simple"), edges)


@pytest.mark.parametrize(
    ("name", "loose", "plain"),
    [
        ("flip", {"direction": "Horizontal"}, {}),
        ("flip", {"direction": "TB"}, {"direction": "vertical"}),
        ("threshold", {"mode": "otsu", "value": 128.9}, {}),
        ("threshold", {"mode": "ToZero", "value": 300}, {"mode": "tozero", "value": 255}),
        ("edge_detect", {"method": "laplace"}, {"method": "simple"}),
        ("blur", {"radius": 2.5, "label": 7}, {}),
        ("crop", {}, {"bbox_2d": [0, 0, 1000, 1000]}),
    ],
)
def test_arguments_outside_the_schema_are_taken(name, loose, plain):
    assert np.array_equal(apply(name, **loose), apply(name, **plain))


def test_a_strength_over_30_is_taken():
    assert apply("denoise", strength=40).std() < apply("denoise", strength=1).std()


def test_the_schemas_state_the_official_limits():
    schemas = {name: declaration(tool)["function"]["parameters"] for name, tool in TOOLS.items()}
    assert all(schema["required"][0] == "image_index" for schema in schemas.values())
    assert schemas["crop"]["required"] == ["image_index", "bbox_2d"]
    assert schemas["blur"]["properties"]["radius"]["type"] == "integer"
    bounds = {
        (name, key): value
        for schema in schemas.values()
        for name, described in schema["properties"].items()
        for key, value in described.items()
        if key in ("minimum", "maximum")
    }
    zoom = {("zoom_scale", "minimum"): 0.5, ("zoom_scale", "maximum"): 5}
    assert bounds == {("image_index", "minimum"): 0, **zoom}


async def test_a_null_code_check_passes(agentic):
    agentic.task({"id": "it", "axis": "V", "code_check": None})
    record = await agentic.attempt("atomic", ANSWER, judge="")
    assert (verdicts(record, "official"), verdicts(record, "strict")) == ({"it": 1}, {"it": 0})


async def test_a_bitmap_is_looked_at_but_is_no_transformed_png(agentic):
    counted = {"id": "count", "axis": "V", "code_check": {"verifier": "require_images"}}
    agentic.task(shows("it", "9"), counted)
    block = code("img.crop((0, 0, 9, 9)).save('tool_images/transformed_image_1.bmp')")
    record = await agentic.attempt(
        "general", block, ANSWER, judge=lambda request: str(decode(request.images[0]).width)
    )
    assert verdicts(record, "official") == {"it": True, "count": False}


async def test_a_function_that_does_not_exist_counts_and_can_earn_a_checkpoint(agentic):
    agentic.task(needs("it", "crop"))
    zoomed = await agentic.attempt("atomic", call(("zoom", {}), CROP), ANSWER, judge="")
    assert zoomed.score_metadata["official"]["calls"] == 2
    bare = await agentic.attempt("general", call(CROP), ANSWER, judge="")
    assert (verdicts(bare, "official"), verdicts(bare, "strict")) == ({"it": 1}, {"it": 0})


def test_making_an_equalizer_is_no_operation():
    assert static_operations("cv2.createCLAHE().apply(grey)") == []
