"""Where the two rule sets part: credit that was not earned, and credit that was missed."""

import pytest
from agentic_services import organic
from agentic_tasks import ANSWER, CROP, call, code, finds, needs, scene, shows, tool_log, verdicts
from provider import Fail, Say

from proctor.agentic_mme.metrics import summarize
from proctor.agentic_mme.scorer.judging import stated_verdict
from proctor.agentic_mme.static_operations import static_operations

SEARCH = ("google_search", {"query": "ferry"})
LENS = ("google_lens_search", {})
FETCH = ("fetch_webpage", {"url": "https://site.example/0"})
IN_CODE = {"tools": ["python_image_processing"]}
UNEARNED, MISSED = (True, False), (False, True)


def both(record, checkpoint="it"):
    return verdicts(record, "official")[checkpoint], verdicts(record, "strict")[checkpoint]


def accuracy(record):
    assert record.correct == record.score_metadata["strict"]["correct"]
    return record.score_metadata["official"]["correct"], record.correct


def reader(request):
    """A judge that passes a search only if it is shown the fact."""
    return f"VERDICT: {'PASS' if '1994' in request.text.rpartition('<retrieval>')[2] else 'FAIL'}"


@pytest.mark.parametrize(
    ("gold", "answer", "expected"),
    [
        ("A", "The answer is D", UNEARNED),
        ("250", "1250", UNEARNED),
        ("7", "7.5", UNEARNED),
        ("-3", "-3", MISSED),
        ("18.00", "18", MISSED),
    ],
)
async def test_answers(agentic, gold, answer, expected):
    record = await agentic.task(gold=gold).attempt("direct_llm", f"<answer>{answer}</answer>")
    assert accuracy(record) == expected


async def test_the_tolerance_of_the_final_checkpoint(agentic):
    check = {"match_type": "numeric", "target": "31.4", "tolerance": 0.5}
    agentic.task({"id": "final", "axis": "V", "answer_check": check}, gold="31.4")
    assert accuracy(await agentic.attempt("direct_llm", "31.8")) == MISSED


async def test_an_answer_that_is_only_in_a_local_models_reasoning(agentic):
    replies = [tool_log(CROP), "<think>Oslo? No.</think><answer>Bergen</answer>"]
    assert accuracy(await agentic.attempt("atomic", *replies, tool_protocol="thyme")) == UNEARNED


async def test_a_local_models_answer_without_its_tag(agentic):
    record = await agentic.attempt("general", "<think>Easy.</think>Oslo", tool_protocol="deepeyes")
    assert accuracy(record) == MISSED


@pytest.mark.parametrize(
    ("harness", "replies"),
    [
        ("atomic", []),
        ("atomic", [call(("crop", {"bbox_2d": [0, 0, 1000, 1000]}))]),
        ("general", [code("img.save(out)")]),
        ("general", [code("img.save(out.replace('.png', '.jpg'))")]),
    ],
    ids=["no tool", "a crop of everything", "a copy", "a JPEG copy"],
)
async def test_v_true_on_the_untouched_original(agentic, harness, replies):
    record = await agentic.task(shows("it", "a sky")).attempt(
        harness, *replies, ANSWER, judge="A sky."
    )
    assert both(record) == UNEARNED


async def test_no_inside_cannot(agentic):
    agentic.task(shows("it", "No"))
    record = await agentic.attempt("atomic", call(CROP), ANSWER, judge="I cannot tell.")
    assert both(record) == UNEARNED
    assert len(agentic.judged) == 1
    assert both(await agentic.attempt("atomic", call(CROP), ANSWER, judge="No.")) == (True, True)


async def test_one_crop_for_two_checkpoints(agentic):
    agentic.task(needs("first", "crop"), needs("it", "crop"))
    record = await agentic.attempt("atomic", call(CROP), ANSWER, judge="")
    assert (both(record, "first"), both(record)) == ((True, True), UNEARNED)
    assert "serves another checkpoint" in record.score_metadata["checkpoints"][1]["strict_evidence"]


async def test_an_empty_verifier(agentic):
    agentic.task({"id": "it", "axis": "V", "code_check": {}})
    assert both(await agentic.attempt("atomic", ANSWER, judge="")) == UNEARNED


async def test_sharpening_as_an_enhancement(agentic):
    agentic.task(needs("it", "enhance", **IN_CODE))
    assert both(await agentic.attempt("atomic", call(("sharpen", {})), ANSWER, judge="")) == MISSED


@pytest.mark.parametrize(
    ("checkpoint", "block", "expected"),
    [
        (needs("it", "crop", **IN_CODE), "img.rotate(9).save(out)", UNEARNED),
        (needs("it", "crop"), "1 / 0\nimg.crop((0, 0, 9, 9)).save(out)", UNEARNED),
        (needs("it", "crop"), "img.crop((0, 0, 9, 9)).save(undefined)", UNEARNED),
        (needs("it", "crop"), "if False: img.crop((0, 0, 9, 9)).save(out)", UNEARNED),
        (needs("it", "crop"), "img.crop((0, 0, 9, 9))\nimg.save(out)", UNEARNED),
        (needs("it", "enhance"), "img.convert('RGB').save(out)", UNEARNED),
        (needs("it", "flip"), "ImageOps.mirror(img).save(out)", MISSED),
    ],
    ids=["another operation", "crashed before", "crashed after", "dead", "unused", "RGB", "mirror"],
)
async def test_operations_in_code(agentic, checkpoint, block, expected):
    record = await agentic.task(checkpoint).attempt("general", code(block), ANSWER, judge="")
    assert both(record) == expected


async def test_a_tool_that_was_not_offered(agentic):
    record = await agentic.task(finds("it", LENS[0])).attempt(
        "atomic", call(LENS), ANSWER, judge=""
    )
    assert both(record) == UNEARNED


async def test_a_failed_or_empty_lens_call(agentic, web):
    agentic.task(finds("failed", LENS[0]), finds("empty", LENS[0]))
    web.faults["lens"] = [(404, "gone"), (200, {"organic": []})]
    record = await agentic.attempt("atomic", call(LENS, LENS), ANSWER, judge="PASS", **web.live)
    assert (both(record, "failed"), both(record, "empty")) == (UNEARNED, UNEARNED)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("FAIL, does not pass", UNEARNED), ("Let me check.\nVERDICT: PASS", MISSED)],
)
async def test_reading_the_judge(agentic, web, reply, expected):
    record = await agentic.task(finds("it")).attempt(
        "atomic", call(SEARCH), ANSWER, judge=reply, **web.live
    )
    assert both(record) == expected


async def test_a_fact_on_a_fetched_page(agentic, web):
    web.replies["search"] = organic("All about ferries")
    agentic.task(finds("it", search_check={"keywords": ["maiden voyage"]}))
    record = await agentic.attempt("atomic", call(SEARCH, FETCH), ANSWER, judge=reader, **web.live)
    assert both(record) == MISSED
    assert ["maiden voyage" in request.text for request in agentic.judged] == [True, False]


async def test_a_fact_in_a_later_result(agentic, web):
    web.faults["search"] = [(200, organic("Nothing of use"))] * 3
    agentic.task(finds("it"))
    record = await agentic.attempt("atomic", call(*[SEARCH] * 4), ANSWER, judge=reader, **web.live)
    assert both(record) == MISSED
    assert record.score_metadata["checkpoints"][0]["strict_event"] == 3


async def test_events_are_shared_out_so_that_most_checkpoints_pass(agentic):
    anything = {"id": "any", "axis": "V", "code_check": {"verifier": "other"}, **IN_CODE}
    agentic.task(anything, needs("it", "crop"))
    record = await agentic.attempt("atomic", call(CROP, ("flip", {})), ANSWER, judge="")
    assert verdicts(record, "strict") == {"any": True, "it": True}


@pytest.mark.parametrize("reply", [Fail(500, "PASS"), "I would rather not say.", ""])
async def test_a_judge_that_fails_gives_no_score(agentic, web, reply):
    record = await agentic.task(finds("it")).attempt(
        "atomic", call(SEARCH), ANSWER, judge=reply, **web.live
    )
    assert (record.score_status, record.score, record.score_metadata) == ("scorer_error", None, {})


async def test_an_attempt_that_was_cut_off(agentic):
    agentic.task(needs("it", "crop"), images=[scene(), scene((50, 50))])
    right = await agentic.attempt("atomic", call(CROP), ANSWER, judge="")
    cut = await agentic.attempt("atomic", call(CROP), ANSWER, judge="", max_requests=1)
    metrics = summarize([right, cut])
    for table in ("overall", "L1"):
        assert [metrics[rules][table]["accuracy"] for rules in ("official", "strict")] == [1, 0.5]
    assert (cut.score_metadata["official"]["S"], cut.score_metadata["strict"]["S"]) == (0, None)
    assert cut.score_metadata["strict"]["V"] == 1


async def test_a_reply_that_ran_out_of_tokens(agentic):
    record = await agentic.attempt("atomic", Say("It could be Oslo, although", finish="length"))
    assert accuracy(record) == UNEARNED


async def test_calls_that_the_official_count_leaves_out(agentic):
    agentic.task(efficiency={"reference_tool_calls": 1, "max_tool_calls": 2})
    failures = await agentic.attempt(
        "atomic", call(("rotate", {}), ("rotate", {}), CROP), ANSWER, judge=""
    )
    block = "from PIL import Image\nx = [Image.open('image_0.png').rotate(n) for n in (1, 2, 3)]"
    one_block = await agentic.attempt(
        "general", code(block, ""), ANSWER, judge="", tool_protocol="thyme"
    )
    for record in (failures, one_block):
        outcomes = [record.score_metadata[rules] for rules in ("official", "strict")]
        assert [(o["calls"], o["overthink"], o["penalty"]) for o in outcomes] == [
            (1, 0, 0),
            (3, 1, 1),
        ]


async def test_order_is_by_time_and_within_the_gap(agentic, web):
    orders = [
        {"sequence": ["find", "crop"], "max_gap": 9},
        {"sequence": ["crop", "find"], "max_gap": 1},
        {"sequence": ["crop", "find"]},
    ]
    agentic.task(needs("crop", "crop"), finds("find"), ordering_constraints=orders)
    replies = [code("img.crop((0, 0, 50, 50)).rotate(9).save(out)"), call(SEARCH), ANSWER]
    record = await agentic.attempt("general", *replies, judge=reader, **web.live)
    held = {
        r: [o["passed"] for o in record.score_metadata[r]["orderings"]]
        for r in ("official", "strict")
    }
    assert held == {"official": [True, False, False], "strict": [False, True, False]}


async def test_verifiers_of_files_and_the_r_axis(agentic):
    verifiers = ["require_images", "require_images:2", "require_metrics:area", "require_metrics:x"]
    points = [{"id": v, "axis": "V", "code_check": {"verifier": v}} for v in verifiers]
    final = {"match_type": "keyword_inclusion", "keywords": ["oslo", "norway"]}
    agentic.task(*points, {"id": "R", "axis": "R", "answer_check": final})
    block = "img.rotate(9).save(out)\nopen('tool_images/metrics.json', 'w').write('{\"area\": 1}')"
    record = await agentic.attempt("general", code(block), ANSWER, judge="")
    for rules in ("official", "strict"):
        assert list(verdicts(record, rules).values()) == [True, False, True, False, True]
        assert record.score_metadata[rules]["V"] == 0.5


async def test_track_b_can_be_chosen_beside_a_judge(agentic):
    agentic.task(shows("it", "a sky"))
    record = await agentic.attempt("atomic", call(CROP), ANSWER, judge="A sky.", agentic_track="b")
    assert (record.score_metadata["track"], agentic.judged) == ("B", [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.crop(b)\na.resize(c)", ["crop"]),
        ("a.crop(b).resize(c)", ["resize", "crop"]),
        ("a.crop(b)\ncv2.resize(a, c)", ["crop", "resize"]),
        ("a.transpose(Image.FLIP_LEFT_RIGHT)\na.transpose(Image.ROTATE_90)", ["flip", "enhance"]),
        ("a.point(f)", ["enhance"] * 2),
        ("cv2.rotate(a, 0)\nvision.flip(a, 0)\na[1:2]\nImageOps.mirror(a)", []),
        (
            "xs = [1, 2]\nfor i, x in enumerate(xs):\n for j in range(1, 4): a.rotate(x)",
            ["rotate"] * 6,
        ),
        ("for i in range(10**9): a.rotate(i)\nfor i in range(51): a.crop(i)", ["rotate", "crop"]),
        ("a.crop(", []),
    ],
)
def test_the_official_reading_of_code(text, expected):
    assert [found["op"] for found in static_operations(text)] == expected


@pytest.mark.parametrize("reply", ["VERDICT: PASS or VERDICT: FAIL", "It may pass.", "PASS\nFAIL"])
def test_a_reply_without_one_verdict_is_unreadable(reply):
    with pytest.raises(ValueError, match="VERDICT"):
        stated_verdict(reply)
