"""Which recorded reply a request gets, above all from an agent that never repeats itself."""

import pytest

from proctor.store.wire_log import Call, LoggedAttempt
from proctor.witness.replay import RecordedAttempt, RecordedReplies

TOOLS = [{"type": "function", "function": {"name": "bash"}}]


def ask(*texts, images=(), **fields):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return Call(request={"model": "m", "messages": messages} | fields, images=list(images))


def recorded(*calls, finish="stop", same_question=True):
    for index, call in enumerate(calls):
        choice = {"message": {"content": f"reply {index}"}, "finish_reason": finish}
        call.call_index, call.reply = index, {"choices": [choice]}
    attempt = LoggedAttempt("a", "c", "t", 0, "m", list(calls))
    return RecordedReplies([RecordedAttempt(attempt, "run", same_question=same_question)], "run")


def test_an_agents_requests_are_matched_in_order_although_a_side_request_overtakes():
    replies = recorded(
        ask("Title for /tmp/a"),
        ask("At 9:00 in /tmp/a", tools=TOOLS),
        ask("At 9:00 in /tmp/a", "ls", "took 3 ms", tools=TOOLS),
    )
    asked = [
        ask("At 9:05 in /tmp/a", tools=TOOLS),
        ask("At 9:05 in /tmp/a", "ls", "took 4 ms", tools=TOOLS),
        ask("Title for /tmp/b"),
    ]
    found = [replies.take(call, by_position=True) for call in asked]
    assert [one.call.call_index for one in found] == [1, 2, 0]
    assert found[1].differences[1] == "messages[2].content was 'took 3 ms', and is now 'took 4 ms'"
    assert replies.take(asked[0], by_position=True) is None
    assert "made no further request" in replies.explain_miss(asked[0])


@pytest.mark.parametrize(
    ("asked", "same_question"),
    [
        (ask("At 9:05", images=["cat"]), False),
        (ask("At 9:05", images=["dog"]), True),
        (ask("At 9:05"), True),
        (ask("At 9:05", images=["cat"], model="other"), True),
    ],
)
def test_position_never_answers_another_question_image_or_model(asked, same_question):
    replies = recorded(ask("At 9:00", images=["cat"]), same_question=same_question)
    assert replies.take(asked, by_position=True) is None


@pytest.mark.parametrize(
    ("finish", "now", "fits"),
    [
        ("stop", {"max_completion_tokens": 50}, True),
        ("stop", {"max_tokens": 51}, True),
        ("stop", {}, True),
        ("stop", {"max_tokens": 49}, False),
        ("length", {"max_tokens": 50}, True),
        ("length", {"max_tokens": 51}, False),
    ],
)
def test_a_reply_is_kept_only_under_a_limit_that_would_not_have_changed_it(finish, now, fits):
    replies = recorded(ask("Which?", max_tokens=50), finish=finish)
    assert bool(replies.take(ask("Which?", **now), by_position=True)) == fits
    assert fits or "max_tokens was 50" in replies.explain_miss(ask("Which?", **now))


def test_a_field_that_the_provider_had_refused_does_not_spoil_the_match():
    sent = ask("Which?")
    sent.unsent = ["temperature"]
    assert recorded(sent).take(ask("Which?", temperature=0))
    assert not recorded(ask("Which?")).take(ask("Which?", temperature=0))
