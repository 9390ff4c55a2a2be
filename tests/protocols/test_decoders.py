"""Which replies count as whole, in each protocol."""

import json
import random

import pytest
from provider import Request, Say, event, frame, render
from sdk_clients import check_reply

from proctor.witness import protocols
from proctor.witness.faults import Fault

NAMES = list(protocols.ALL)
FULL = Say("One two", reasoning="Hm.", tools=[("look", {"path": "é"})], cached=4, cache_written=3)


def scripted(name, say, stream=True):
    protocol = protocols.get(name)
    body = {protocol.conversation_field: [], "stream": stream, "logprobs": True, "top_logprobs": 2}
    return render(say, Request(body, {}, protocol.path)).body


def decode(name, data, **arguments):
    decoder = protocols.get(name).decoder(**arguments)
    decoder.feed(data)
    return decoder.finish()


def fault_of(name, data):
    with pytest.raises(Fault) as raised:
        decode(name, data)
    return raised.value


def events(*some):
    return b"".join(b"data: %b\n\n" % json.dumps(one).encode() for one in some)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stream", [False, True])
def test_the_scripted_providers_replies_validate_against_the_sdks_types(name, stream):
    endings = [Say("Hal", finish=finish) for finish in ("length", "content_filter")]
    for say in (FULL, Say("Found it", searched=True), *endings):
        data = scripted(name, say, stream)
        assert check_reply(name, data)
        tokens = []
        reply = decode(name, data, on_logprobs=tokens.extend)
        assert (reply.content, reply.thinking) == (say.content, say.reasoning)
        assert reply.finish_reason == (say.finish or ("tool_calls" if say.tools else "stop"))
        assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == say.tools
        assert (reply.usage.prompt_tokens, reply.usage.cached_tokens or 0) == (10, say.cached)
        assert reply.hosted_tools == (("web_search",) if say.searched else ())
        assert "".join(t.token for t in tokens) == ("" if name == "messages" else say.content)
        assert "logprob" not in json.dumps(reply.native)


@pytest.mark.parametrize("name", NAMES)
def test_the_check_against_the_sdks_types_can_fail(name):
    for stream in (False, True):
        with pytest.raises(ValueError, match="validation error"):
            check_reply(name, scripted(name, FULL, stream).replace(b'"model"', b'"modal"'))


@pytest.mark.parametrize("name", NAMES)
def test_a_stream_that_is_cut_anywhere_is_whole_or_a_fault_to_retry(name):
    data = scripted(name, FULL)
    whole, faults = decode(name, data), 0
    for end in range(0, len(data), 7):
        try:
            reply = decode(name, data[:end])
        except Fault as fault:
            assert fault.passing  # noqa: PT017
            faults += 1
        else:
            assert (reply.content, reply.tool_calls) == (whole.content, whole.tool_calls)
    assert faults > len(data) / 7 * 0.7


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_with_any_value_of_the_wrong_type_is_read_or_is_a_fault(name, stream):
    data, chance = scripted(name, FULL, stream), random.Random(0)
    lines = [line.removeprefix(b"data: ") for line in data.splitlines() if b"{" in line]

    def spoil(value):
        if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
            return chance.choice([None, 3, "x", [], {}, [3], [{}], True])
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = spoil(value[key])
        return value

    for _ in range(400):
        spoilt = spoil(list(map(json.loads, lines)))
        if not (isinstance(spoilt, list) and spoilt):
            continue
        decoder = protocols.get(name).decoder(list)
        try:
            decoder.feed(events(*spoilt) if stream else json.dumps(spoilt[0]).encode())
            reply = decoder.finish()
        except Fault:
            continue
        texts = [reply.content, reply.thinking, reply.model]
        texts += [text for c in reply.tool_calls for text in (c.id, c.name, c.arguments)]
        assert all(isinstance(text, str) for text in texts), spoilt


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("eos", "stop"),
        ("STOP", "stop"),
        ("function_call", "tool_calls"),
        ("MAX_TOKENS", "length"),
        ("model_length", "length"),
        ("content_filter: RECITATION", "content_filter"),
    ],
)
def test_a_good_finish_is_known_by_any_of_its_spellings(said, meant):
    assert decode("chat", event({"content": "Hi"}, said)).finish_reason == meant


@pytest.mark.parametrize(
    ("name", "finish"),
    [
        ("chat", "insufficient_system_resource"),
        ("chat", "aborted"),
        ("chat", "network_error"),
        ("chat", "function_call_filter: MALFORMED_FUNCTION_CALL"),
        ("responses", "reasoning_deadline_exceeded"),
        ("messages", "pause_turn"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_any_other_finish_is_a_fault_to_retry(name, finish, stream):
    fault = fault_of(name, scripted(name, Say("Half of", finish=finish), stream))
    assert fault.passing
    assert finish in str(fault)


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_reply_to_no_prompt_means_that_no_model_ran(name):
    assert "no model ran" in str(fault_of(name, scripted(name, Say(None, prompt_tokens=0), False)))
    assert decode(name, scripted(name, Say(None), False)).content == ""


@pytest.mark.parametrize("name", NAMES)
def test_the_limit_on_a_replys_size_holds_without_a_stream(name):
    assert (
        fault_of(name, scripted(name, Say("x" * 8_000_001, logprobs=False), False)).kind
        == "endless_reply"
    )


def failed(code):
    error = {"code": code, "message": "No."}
    return {"type": "response.failed", "response": {"status": "failed", "error": error}}


@pytest.mark.parametrize(
    ("name", "last", "kind"),
    [
        ("responses", failed("server_error"), "server_error"),
        ("responses", failed("rate_limit_exceeded"), "rate_limited"),
        ("responses", failed("invalid_prompt"), "content_filter"),
        ("responses", failed("invalid_image"), "image_rejected"),
        ("responses", {"type": "error", "code": "context_length_exceeded"}, "context_overflow"),
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, "server_error"),
        ("messages", {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limited"),
        ("messages", {"type": "error", "error": {"type": "billing_error"}}, "no_quota"),
    ],
)
def test_an_error_after_http_200_is_told_by_its_name(name, last, kind):
    start = scripted(name, FULL).partition(b"\n\n")[0] + b"\n\n"
    assert fault_of(name, start + events(last)).kind == kind


def test_a_response_that_fills_its_limit_ran_out_of_tokens_whatever_it_says():
    data = scripted("responses", Say("One two"))
    assert decode("responses", data, body={"max_output_tokens": 2}).finish_reason == "length"
    assert decode("responses", data, body={"max_output_tokens": 3}).finish_reason == "stop"


def test_a_response_may_give_its_items_only_as_they_end():
    item = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    done = {"type": "response.output_item.done", "item": item}
    data = events(done, {"type": "response.completed", "response": {"id": "r"}})
    assert decode("responses", data).content == "Hi"


def test_two_calls_with_one_index_and_different_ids_are_two_calls():
    def call(call_id, **function):
        return event({"tool_calls": [{"index": 0, "id": call_id, "function": function}]})

    data = call("a", name="crop", arguments='{"x"') + call("a", name="crop", arguments=": 1}")
    data += call("b", name="flip", arguments="{") + call(None, arguments="}") + event(finish="stop")
    calls = [(c.id, c.name, c.arguments) for c in decode("chat", data).tool_calls]
    assert calls == [("a", "crop", '{"x": 1}'), ("b", "flip", "{}")]


def test_a_chat_client_gets_a_custom_tool_call_and_signed_reasoning_as_they_came():
    def detail(**fields):
        return event({"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]})

    call = {"id": "a", "type": "custom", "custom": {"name": "patch", "input": "*** a"}}
    data = detail(text="One ") + detail(text="two") + detail(signature="abc")
    data += event({"tool_calls": [call]}, "tool_calls") + frame({"choices": []})
    said = protocols.get("chat").write(decode("chat", data), {})["choices"][0]["message"]
    assert said["tool_calls"] == [call]
    assert [(d["text"], d["signature"]) for d in said["reasoning_details"]] == [("One two", "abc")]
