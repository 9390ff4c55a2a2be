"""The wire log's format: what is written reads back, once, whatever a kill leaves."""

import hashlib

from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.core.record import Usage
from proctor.store import wire_log
from proctor.store.wire_log import THIS_RUN, AttemptHeading, Call, Writer

texts = st.sampled_from(["", "@", "@0", "@@1", "\u2028\r\n", "@0" * 40, "é" * 48]) | st.text(
    '@1a"', max_size=4
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(texts, values, max_size=3)


def writer(log, attempt_id="a"):
    heading = AttemptHeading(
        attempt_id=attempt_id, cell="c", task_id="t", sample_index=0, model="m"
    )
    return Writer(heading, bytes(log), log.extend)


def call(text, tokens=1, **fields):
    request = {"messages": [{"content": text}]}
    return Call(name="m", request=request, reply={}, usage=Usage(total_tokens=tokens), **fields)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(objects, objects, texts), min_size=1, max_size=3))
def test_any_request_and_reply_read_back_as_they_were(written):
    log = bytearray()
    out = writer(log)
    calls = [Call(request=request, reply=reply, message=text) for request, reply, text in written]
    for one in calls * 2:
        out.add(one)
    [attempt] = wire_log.parse(bytes(log))
    assert attempt.calls == calls * 2
    assert attempt.digest == out.attempt.digest == hashlib.sha256(log).hexdigest()
    assert len(log.decode().splitlines()) == 1 + 2 * len(calls)


def test_a_kill_at_any_byte_costs_only_the_line_that_was_being_written():
    whole = bytearray()
    first = writer(whole)
    first.add(call("one " * 20))
    kept = len(whole)
    first.add(call("two " * 20))
    for end in range(kept, len(whole) - 1):
        log = whole[:end]
        second = writer(log, "b")
        second.add(call("two " * 20))
        old, new = wire_log.parse(bytes(log))
        assert (old.calls, old.torn) == ([call("one " * 20)], end > kept)
        assert old.digest == hashlib.sha256(whole[:kept]).hexdigest()
        assert (new.calls, new.digest) == ([call("two " * 20)], second.attempt.digest)


def test_a_judge_adds_to_its_own_attempt_behind_a_later_one():
    log = bytearray()
    for attempt_id, role in (("a", "model"), ("b", "model"), ("a", "judge")):
        out = writer(log, attempt_id)
        out.add(call(role * 20, role=role))
    first, second = wire_log.parse(bytes(log))
    assert [one.request for one in first.calls] == [
        call(r * 20).request for r in ("model", "judge")
    ]
    assert (first.digest, len(second.calls)) == (out.attempt.digest, 1)


def test_a_text_is_stored_once_although_the_system_prompt_changes_each_time():
    log, turns = bytearray(), []
    out = writer(log)
    for n in range(50):
        turns.append({"role": "user", "content": f"Result {n}. " * 10})
        system = {"role": "system", "content": f"It is {n} o'clock."}
        out.add(Call(request={"messages": [system, *turns]}, reply={"text": f"Reply {n}. " * 10}))
        turns.append({"role": "assistant", "content": f"Reply {n}. " * 10})
    assert log.count(b"Result 3. ") == log.count(b"Reply 3. ") == 10
    assert len(log.splitlines()[-1]) < 1.2 * len(log.splitlines()[2])
    assert wire_log.parse(bytes(log))[0].calls[-1].request["messages"] == [system, *turns[:-1]]


def test_spending_counts_what_was_paid_for_once():
    log = bytearray()
    killed = writer(log)
    killed.add(call("paid", 10))
    killed.add(call("billed, though broken off", 5, fault="server_error"))
    killed.add(Call(name="m", fault="rate_limited"))
    resumed = writer(log, "b")
    resumed.add(call("paid", 10, reused_from=THIS_RUN))
    resumed.add(call("from another run", 7, reused_from="monday"))
    for attempts in (resumed.attempts, wire_log.parse(bytes(log))):
        [spent] = wire_log.spending(attempts)
        assert (spent.requests, spent.usage.total_tokens) == (2, 15)
        assert (spent.reused, spent.reused_usage.total_tokens) == (1, 7)
