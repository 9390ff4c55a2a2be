"""What the model brings about is a result, and what the server does to it is not."""

import json
import time

import pytest
from provider import Fail, Raw, Say, event, frame

from proctor.witness.faults import classify

LOOPING = """
async def agent(task, context):
    messages = context.messages()
    while "Answer" not in (reply := await context.complete(messages)).text:
        messages += [reply.message(), {"role": "user", "content": "Go on."}]
    return reply.text

@pytest.fixture(scope="session")
def harness():
    return agent
"""


def endings(evals):
    return [(r["score"], r["metadata"]["failure_reason"]) for r in evals.records()]


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"code": "invalid_prompt", "message": "Invalid prompt"}, "content_filter"),
        (400, {"code": "bio_policy", "message": "No."}, "content_filter"),
        (200, {"code": "cyber_policy", "message": "No."}, "content_filter"),
        (
            403,
            {"message": 'm requires moderation. Your input was flagged for "x"'},
            "content_filter",
        ),
        (400, {"message": "Output blocked by content filtering policy"}, "content_filter"),
        (404, {"message": "No endpoints found matching your data_policy"}, "not_found"),
        (
            400,
            {"message": "input length and `max_tokens` exceed context limit"},
            "context_overflow",
        ),
        (400, {"message": "This model's maximum prompt length is 131072"}, "context_overflow"),
        (400, {"message": "Your request exceeded model token limit: 262144"}, "context_overflow"),
        (400, {"message": "Input is too long for requested model."}, "context_overflow"),
        (400, {"message": "You have reached your specified API usage limits."}, "no_quota"),
    ],
)
def test_a_vendors_words_are_understood(status, error, kind):
    assert classify(status, json.dumps({"error": error}).encode()).kind == kind


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("Please try again in 1m20.5s. Visit our site", 80.5),
        ("Please try again in 250ms.", 0.25),
        ("Please retry after 34 seconds.", 34),
        ('"retryDelay": "12s"', 12),
        ("Limit 30000, Used 29000", 0),
    ],
)
def test_a_wait_is_read_from_the_body(said, seconds):
    assert classify(429, said.encode()).wait == seconds


def test_a_blocked_prompt_scores_zero_and_is_not_sent_again(evals, provider):
    evals.quiz(3)
    provider.script = lambda r: Fail(400, "No.", "cyber_policy") if "0" in r.text else "Answer: A"
    evals.pytest().assert_outcomes(passed=2, failed=1)
    assert (endings(evals)[0], len(provider.requests)) == ((0, "content_filter"), 3)


def slow(seconds, *, hidden=0, streamed=False):
    def body():
        for _ in range(10):
            time.sleep(seconds / 10)
            yield event({"reasoning_content": "Hm. "}) if streamed else b""
        usage = {"prompt_tokens": 10, "completion_tokens": 3 + hidden}
        yield event({"content": "Answer: A"}, "stop") + frame({"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"

    return Raw(body())


def test_a_timeout_is_the_models_whether_it_shows_its_reasoning_and_a_queues_is_not(
    evals, provider
):
    evals.quiz(3)
    kinds = [{"streamed": True}, {"hidden": 900}, {}]
    provider.script = lambda request: slow(3, **kinds[int(request.text[9])])
    evals.pytest("--task-timeout=1.5")
    assert endings(evals) == [(0, "timeout"), (0, "timeout"), (None, "silent")]
    assert evals.summaries()[0]["ended_by_budget"] == {"timeout": 2}
    evals.pytest("--task-timeout=1.5")  # The reply that waited in the queue is paid for already.
    assert (endings(evals), len(provider.requests)) == ([(0, "timeout")] * 2 + [(1, None)], 3)


def test_private_reasoning_past_the_idle_timeout_is_not_paid_for_again_and_again(evals, provider):
    evals.quiz(2)
    provider.script = lambda request: slow(1, hidden=900)
    evals.pytest("--idle-timeout=0.3", "--concurrency=1").assert_outcomes(passed=2)
    assert len(provider.requests) == 3
    assert evals.summaries()[0]["cost"]["unknown"][-1].startswith("1 request cut off")


def test_a_time_limit_that_nobody_chose_scores_nobody(evals, provider):
    short = "from proctor.options.run import TASK_TIMEOUT\nvars(TASK_TIMEOUT)['default'] = 1.0"
    dawdling = LOOPING.replace(
        "    return reply", "    await asyncio.sleep(9 * int(task.id[1]))\n    return reply"
    )
    evals.quiz(2, "import asyncio\n" + dawdling, conftest=short)
    provider.script = lambda request: slow(2, streamed=True)
    evals.pytest()
    assert endings(evals) == [(1, None), (None, "default_timeout")]


def test_rows_go_on_under_a_higher_budget_and_a_lower_one_is_refused(evals, provider):
    evals.quiz(2, LOOPING)
    provider.script = lambda r: "Answer: A" if len(r.turns) > 5 or "0" in r.text else "Hm."
    result = evals.pytest("--max-requests=2")
    result.stdout.fnmatch_lines(["*1 ended by a budget (max_requests)*"])
    evals.pytest("--max-requests=4").assert_outcomes(passed=2)
    (summary,) = evals.summaries()
    assert (len(provider.requests), summary["second_tries"], summary["mixed_settings"]) == (
        5,
        0,
        {},
    )
    assert evals.proctor("audit", "run").ret == 0
    evals.pytest("--max-requests=3").stdout.fnmatch_lines(
        ["*--max-requests: 4 -> 3, which is less*"]
    )


LONG = """
TASKS[:] = [Task("long", "Say A. " + "lorem ipsum " * 20_000, "A"), Task("short", "Say A.", "A")]

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    assert (await grade(task, harness)).correct
"""


@pytest.mark.parametrize(
    ("count", "cut"),
    [
        (lambda words: min(words + 5, 4096), True),
        (lambda words: words + 5, False),
        (lambda words: 4096, False),
        (lambda words: 300 + words // 2, False),
    ],
    ids=["cuts", "healthy", "constant", "frugal"],
)
def test_a_prompt_that_the_server_cut_short_fails_a_gate(evals, provider, count, cut):
    evals.quiz(0, LONG)
    provider.script = lambda r: Say("Answer: A", prompt_tokens=count(len(r.text.split())))
    evals.pytest().assert_outcomes(passed=2 - cut, errors=int(cut))
    gate = evals.records()[0]["gates"]["prompt_delivered"]
    assert (gate["status"] == "failed", "4,096 tokens" in gate["message"]) == (cut, cut)


def test_a_server_that_leaves_cached_input_out_is_not_taken_for_blind(evals, provider):
    seen = set()

    def script(request):
        known, _ = (key := json.dumps(request.turns)) in seen, seen.add(key)
        count = 1 if known else len(request.text) // 4 + 300 * len(request.images)
        return Say("Answer: A", prompt_tokens=count)

    provider.script = script
    evals.run("-k", "mmmu_pro", "--data=sample", "--num-samples=2", "--concurrency=1")
    assert {record["score_status"] for record in evals.records()} == {"valid_scored"}


def billed(**usage):
    return Raw(event({"content": "Answer: A"}, "stop") + frame({"choices": [], "usage": usage}))


@pytest.mark.parametrize(
    ("more", "cost"),
    [
        ({"total_tokens": 10_000}, 0.1),
        ({"cost": 0.001}, 0.011),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.01),
    ],
)
def test_cost_is_never_below_what_is_known_to_be_spent(evals, provider, more, cost):
    evals.quiz(1)
    provider.script = lambda request: billed(prompt_tokens=1000, completion_tokens=100, **more)
    evals.pytest("--price-input=10", "--price-output=10")
    assert evals.summaries()[0]["cost"]["total"] == pytest.approx(cost)


def test_the_preflight_is_in_the_cost(evals, provider):
    evals.run("-k", "mmmu_pro", "--data=sample", "--price-input=1e6", "--price-output=0")
    cost = evals.summaries()[0]["cost"]
    assert (cost["overhead"], cost["total"]) == (120, 120 + 6 * 110)


def test_a_token_budget_holds_with_many_in_flight_and_spares_a_replay(evals, provider):
    evals.quiz(20)
    provider.script = lambda request: billed(prompt_tokens=200, completion_tokens=100)
    for _ in range(2):
        assert evals.pytest("--token-budget=1000").ret == 1
        assert len(provider.requests) == 3
    evals.pytest().assert_outcomes(passed=20)
    evals.pytest("--run-id=again", "--replay=run", "--token-budget=1").assert_outcomes(passed=20)


def test_max_tasks_is_a_seeded_draw_and_says_so(evals):
    evals.quiz(40)
    evals.pytest("--max-tasks=4").stdout.fnmatch_lines(["quiz (4 of 40 rows)*"])
    evals.pytest("--max-tasks=4", "--shuffle=0", "--run-id=same")
    evals.pytest("--max-tasks=4", "--no-shuffle", "--run-id=first")
    drawn, same, first = (
        [r["task_id"] for r in evals.records(n)] for n in ("run", "same", "first")
    )
    assert drawn == same != first == ["q0", "q1", "q2", "q3"]


def test_text_only_keeps_the_rows_without_an_image_and_hle_names_its_part(evals, provider):
    result = evals.run("-k", "hle", "--data=sample", "--text-only")
    result.stdout.fnmatch_lines(["hle multiple choice (sample) (* of 6 rows)*"])
    assert provider.requests
    assert not any(request.images for request in provider.requests)


def test_a_verdict_that_names_no_answer_is_a_wrong_answer(evals):
    scorer = "\n@pytest.fixture\ndef scorer():\n    return lambda s: Verdict(correct=False)"
    evals.quiz(2, f"from proctor import Verdict{scorer}")
    evals.pytest().assert_outcomes(failed=2)
    assert evals.summaries()[0]["no_answer"] == 0


def test_a_gate_that_cannot_decide_excuses_no_row(evals, provider):
    evals.quiz(5)
    evals.pytest("--run-id=before")
    provider.script = lambda request: "Answer: B"
    result = evals.pytest("--baseline=before")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAILED wrong_answers*5 of 5 are wrong*"])
