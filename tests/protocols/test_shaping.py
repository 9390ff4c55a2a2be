"""What the witness takes out of a request, refuses, adds to it, and learns from a provider."""

import json

import pytest
from provider import Request as Received
from sdk_clients import SCHEMA

from proctor.witness import protocols
from proctor.witness.faults import classify
from proctor.witness.protocols import KeptReplies, Refused, Request, RequestSettings
from proctor.witness.reply import Reply, ToolCall

NAMES = list(protocols.ALL)
LINK = "https://example.com/a.png"
HI = {"role": "user", "content": "Hi"}
LOOK = {"type": "function", "name": "look", "parameters": SCHEMA}
SEARCH = {"type": "web_search"}
ANTHROPIC_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def shape(client, provider, body, origin="sandbox", system="", kept=None, **settings):
    shaper = protocols.Shaper(protocols.get(provider), "m", RequestSettings(**settings))
    return shaper.outgoing(
        Request(body, client, origin), system, kept or KeptReplies(), logprobs=True
    )


def hello(client, **more):
    return {protocols.get(client).conversation_field: [HI], **more}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def added(tool):
    return [HI, {"role": "system", "content": [{"type": "tool_addition", "tool": tool}]}]


@pytest.mark.parametrize("client", ["chat", "responses"])
def test_a_conversation_translated_to_messages_asks_to_be_cached(client):
    def cached(*turns):
        body = {protocols.get(client).conversation_field: list(turns)}
        sent = shape(client, "messages", body).body["messages"]
        return ["cache_control" in json.dumps(turn) for turn in sent]

    assert cached(HI, {"role": "assistant", "content": "Yes?"}, HI) == [False, False, True]
    assert cached(HI) == [False]


HOSTED = [
    ("chat", {"tools": [SEARCH], "tool_choice": SEARCH}),
    ("chat", {"web_search_options": {}}),
    ("chat", {"plugins": [{"id": "web_search"}]}),
    ("chat", {"messages": [{"role": "system", "content": "x", "tools": [SEARCH]}, HI]}),
    ("responses", {"tools": [LOOK, SEARCH], "tool_choice": SEARCH}),
    ("responses", {"tools": [{"type": "namespace", "name": "n", "tools": [LOOK, SEARCH]}]}),
    ("responses", {"input": [{"type": "additional_tools", "tools": [SEARCH]}, HI]}),
    (
        "responses",
        {"input": [HI, {"type": "tool_search_output", "call_id": "c", "tools": [SEARCH]}]},
    ),
    ("responses", {"tools": [{"type": "mcp", "server_url": "web_search"}]}),
    ("responses", {"tools": [{"type": "tool_search", "description": "web_search"}]}),
    ("responses", {"tools": [{"type": "shell", "environment": {"type": "web_search"}}]}),
    ("responses", {"tools": [SEARCH | {"execution": "client"}]}),
    ("responses", {"tools": [{"type": "a_web_search_of_next_year"}]}),
    (
        "messages",
        {"tools": [ANTHROPIC_SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
    ),
    ("messages", {"mcp_servers": [{"url": "web_search"}]}),
    ("messages", {"messages": added({"type": "tool_definition", "definition": ANTHROPIC_SEARCH})}),
]


@pytest.mark.parametrize(("client", "fields"), HOSTED)
def test_a_hosted_tool_is_taken_out_wherever_it_is_declared(client, fields):
    for provider in NAMES:
        for origin in ("sandbox", "client"):
            out = shape(client, provider, hello(client, **fields), origin)
            assert "web_search" not in json.dumps(out.body)
            assert out.removed
            assert ("look" in json.dumps(out.body)) == ("look" in json.dumps(fields))


def test_a_harnesss_own_call_cannot_use_a_hosted_tool_either():
    out = shape("chat", "chat", hello("chat", tools=[SEARCH]), "harness")
    assert ("tools" in out.body, out.removed) == (False, ["hosted tool web_search"])


BY_URL = {"type": "image", "source": {"type": "url", "url": LINK}}
LINKED = [
    ("chat", user({"type": "image_url", "image_url": {"url": LINK}})),
    ("chat", user({"type": "text", "text": "", "video_url": LINK})),
    ("chat", user({"type": "file", "file": {"file_id": LINK}})),
    ("chat", user({"type": "file", "file": {"file_data": LINK}})),
    ("responses", user({"type": "input_image", "image_url": LINK})),
    ("responses", user({"type": "input_file", "file_url": LINK})),
    (
        "responses",
        [{"type": "function_call_output", "call_id": "c", "output": [{"file_id": LINK}]}],
    ),
    ("messages", user(BY_URL)),
    ("messages", user({"type": "tool_result", "tool_use_id": "c", "content": [BY_URL]})),
    ("messages", user({"type": "document", "source": {"type": "content", "content": [BY_URL]}})),
    ("messages", user({"type": "document", "source": {"type": "file", "file_id": LINK}})),
]


@pytest.mark.parametrize(("client", "turns"), LINKED)
def test_a_link_is_taken_out_for_an_agent_and_refused_for_the_users_client(client, turns):
    body = {protocols.get(client).conversation_field: turns}
    for provider in NAMES:
        out = shape(client, provider, body)
        assert LINK not in json.dumps(out.body)
        assert f"Removed: {out.removed[0]}" in json.dumps(out.body)
        with pytest.raises(Refused, match="Send the data inline"):
            shape(client, provider, body, "client")


@pytest.mark.parametrize(
    ("client", "provider", "fields", "named"),
    [
        ("responses", "responses", {"previous_response_id": "r"}, "previous_response_id"),
        ("responses", "chat", {"conversation": "c"}, "conversation"),
        ("responses", "responses", {"prompt": {"id": "p"}}, "prompt"),
        ("responses", "responses", {"background": True}, "background"),
        ("responses", "responses", {"input": [{"id": "msg_1"}]}, "earlier item"),
        ("messages", "messages", {"thread": {"type": "continue"}}, "thread"),
        ("responses", "chat", {"input": [{"type": "compaction"}]}, "'compaction'"),
        ("responses", "messages", {"tools": [{"type": "local_shell"}]}, "'local_shell'"),
        ("messages", "chat", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_2025"),
        ("messages", "responses", {"messages": user({"type": "search_result"})}, "search_result"),
        ("chat", "messages", {"messages": user({"type": "input_audio"})}, "input_audio"),
        ("chat", "messages", {"response_format": {"type": "json_object"}}, "json_object"),
        ("chat", "responses", {"logit_bias": {"1": 5}}, "logit_bias"),
        ("chat", "responses", {"messages": [{"role": "function", "content": ""}]}, "'function'"),
        ("messages", "chat", {"messages": user(3)}, "not a valid messages request"),
    ],
)
def test_what_cannot_be_sent_as_it_was_meant_is_refused_by_name(client, provider, fields, named):
    with pytest.raises(Refused, match=named):
        shape(client, provider, hello(client, **fields), "client")


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("chat", {"messages": user({"type": "input_audio", "input_audio": {"data": "AA=="}})}),
        ("responses", {"input": [{"type": "compaction", "encrypted_content": "x"}, HI]}),
        ("responses", {"tools": [{"type": "local_shell"}, {"type": "apply_patch"}]}),
        ("messages", {"messages": user({"type": "search_result", "source": LINK, "new": 1})}),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}),
    ],
)
def test_what_the_witness_does_not_know_passes_through_to_the_same_protocol(name, fields):
    body = hello(name, next_years_field={"a": 1}, **fields)
    out = shape(name, name, body, "client")
    assert (out.body | body, out.removed, out.translated_from) == (out.body, [], "")
    out = shape(name, name, body, "sandbox")
    assert (out.body | fields, out.removed) == (out.body, ["field next_years_field"])


@pytest.mark.parametrize("client", NAMES)
@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("chat", {"max_tokens": 77, "reasoning_effort": "high"}),
        ("responses", {"max_output_tokens": 77, "reasoning": {"effort": "high"}, "store": False}),
        (
            "messages",
            {
                "max_tokens": 77,
                "output_config": {"effort": "high"},
                "thinking": {"type": "adaptive"},
            },
        ),
    ],
)
def test_the_runs_settings_outrank_the_clients(client, provider, expected):
    body = hello(client, temperature=1, **{protocols.get(client).limit_fields[0]: 5})
    settings = {"max_tokens": 77, "reasoning_effort": "high", "sampling": {"temperature": 0}}
    out = shape(client, provider, body, "client", "Be kind.", **settings)
    assert out.body | expected | {"temperature": 0, "model": "m"} == out.body
    assert Received(out.body, {}, provider).text == "Be kind.\nHi"
    again = shape(provider, provider, out.body, "client", "Be kind.", **settings)
    assert again.body == out.body


def test_a_cut_is_the_runs_unless_the_harness_chose_the_limit():
    cut = Reply("Hal", "length")
    body = hello("chat", max_tokens=1)
    assert not shape("chat", "messages", body, "harness").settled(cut).cut_by_run
    assert shape("chat", "messages", body, "harness", max_tokens=9).settled(cut).cut_by_run
    assert shape("chat", "messages", body, "sandbox").settled(cut).cut_by_run
    assert shape("chat", "messages", hello("chat"), "harness").settled(cut).cut_by_run


def test_responses_takes_no_stop_sequence_so_the_reply_is_cut_there():
    out = shape("chat", "responses", hello("chat", stop=["</b>", "</a>"]), "harness")
    reply = out.settled(Reply("one</a>two</b>", "length"))
    assert (reply.content, reply.finish_reason, "stop" in out.body) == ("one", "stop", False)


@pytest.mark.parametrize(("limit", "budget"), [(9000, 4000), (2000, 1999), (500, None)])
def test_a_budget_for_thinking_is_fitted_below_the_runs_limit(limit, budget):
    body = hello("messages", thinking={"type": "enabled", "budget_tokens": 4000})
    out = shape("messages", "messages", body, max_tokens=limit)
    assert out.body.get("thinking", {}).get("budget_tokens") == budget


@pytest.mark.parametrize("client", NAMES)
@pytest.mark.parametrize("provider", NAMES)
def test_a_forced_tool_and_a_schema_carry_over(client, provider):
    schema = {"name": "reply", "schema": SCHEMA}
    forms = {
        "chat": {
            "tool_choice": {"type": "function", "function": {"name": "look"}},
            "parallel_tool_calls": False,
            "response_format": {"type": "json_schema", "json_schema": schema},
        },
        "responses": {
            "tool_choice": {"type": "function", "name": "look"},
            "parallel_tool_calls": False,
            "text": {"format": {"type": "json_schema", **schema}},
        },
        "messages": {
            "tool_choice": {"type": "tool", "name": "look", "disable_parallel_tool_use": True},
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        },
    }
    tools = {
        "chat": {"type": "function", "function": {"name": "look", "parameters": SCHEMA}},
        "responses": LOOK,
        "messages": {"name": "look", "input_schema": SCHEMA},
    }
    out = shape(client, provider, hello(client, tools=[tools[client]], **forms[client]))
    assert out.body | forms[provider] == out.body


def test_namespaced_custom_and_searched_tools_are_functions_and_come_back_as_they_were():
    patch = {"type": "custom", "name": "patch", "format": {"syntax": "lark", "definition": "x: y"}}
    long = {"type": "namespace", "name": "n" * 70, "tools": [LOOK]}
    search = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}
    declared = {
        "type": "additional_tools",
        "tools": [{"type": "namespace", "name": "fs", "tools": [patch]}],
    }
    body = {"input": [declared, HI], "tools": [long, search]}
    offered = Received(shape("responses", "chat", body).body, {}).tools
    shortened, *names = offered
    assert (len(shortened), names) == (64, ["tool_search", "fs__patch"])
    assert "x: y" in offered["fs__patch"]["description"]

    arguments = ['{"path": "a"}', '{"path": "b"}', '{"input": "*** a"}']
    calls = tuple(map(ToolCall, "abc", offered, arguments))
    output = protocols.get("responses").write(Reply("", "tool_calls", tool_calls=calls), body)[
        "output"
    ]
    assert [(item["type"], item.get("namespace"), item.get("name")) for item in output] == [
        ("function_call", "n" * 70, "look"),
        ("tool_search_call", None, None),
        ("custom_tool_call", "fs", "patch"),
    ]
    assert output[2]["input"] == "*** a"
    again = shape("responses", "chat", body | {"input": [*body["input"], *output]})
    assert again.messages[-1] == Reply("", "", tool_calls=calls).message()


def test_arguments_that_are_not_json_reach_a_messages_client_for_its_tool_to_refuse():
    reply = Reply("", "tool_calls", tool_calls=(ToolCall("a", "look", '{"path": '),))
    [block] = protocols.get("messages").write(reply, hello("messages"))["content"]
    assert block["input"] == {"invalid_json": '{"path": '}


def chat_reply(arguments="{}", call=None, **fields):
    made = {
        "id": "call-1",
        "type": "function",
        "function": {"name": "look", "arguments": arguments},
    }
    message = {"content": "", "tool_calls": [made | (call or {})], **fields}
    return protocols.get("chat").reply_from(
        {"choices": [{"message": message, "finish_reason": "stop"}]}
    )


def turn_with(arguments="{}"):
    # As one agent does, it has taken the punctuation out of the id.
    function = {"name": "look", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "call1", "function": function}]}


def test_signatures_and_reasoning_that_a_chat_client_dropped_are_put_back():
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    details = [{"type": "reasoning.encrypted", "data": "xyz"}]
    kept = KeptReplies()
    kept.remember(chat_reply(call=signed, reasoning_content="Hm.", reasoning_details=details))
    out = shape("chat", "chat", {"messages": [HI, turn_with()]}, kept=kept)
    turn = out.body["messages"][1]
    assert (turn["reasoning_content"], turn["reasoning_details"]) == ("Hm.", details)
    assert turn["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert out.restored == ["reasoning_content", "reasoning_details", "extra_content"]
    assert shape("chat", "chat", {"messages": [HI, turn]}, kept=kept).restored == []


def test_where_a_server_repeats_its_ids_each_call_gets_its_own_reasoning():
    kept = KeptReplies()
    for n in (1, 2):
        kept.remember(chat_reply(f'{{"n": {n}}}', reasoning=f"Thought {n}"))
    turns = [turn_with('{"n":1}'), turn_with('{"n":2}'), turn_with('{"n":3}')]
    out = shape("chat", "chat", {"messages": turns}, kept=kept)
    assert [turn.get("reasoning") for turn in out.messages] == ["Thought 1", "Thought 2", None]


def after_refusal(provider, message, body=None, **settings):
    """The next request's body, or None if the shaper learnt nothing from the provider's words."""
    shaper = protocols.Shaper(protocols.get(provider), "m", RequestSettings(**settings))
    request = Request(body or hello("chat"))
    sent = shaper.outgoing(request, "", KeptReplies(), True).body
    fault = classify(400, json.dumps({"error": {"message": message}}).encode())
    if not (shaper.blames_logprobs(sent, fault) or shaper.adapt(sent, fault)):
        return None
    return shaper.outgoing(request, "", KeptReplies(), True).body


@pytest.mark.parametrize(
    ("message", "asked"),
    [
        ("Requested sample logprobs of 20, which is greater than max allowed: 5", 5),
        ("Invalid value for 'top_logprobs': must be less than or equal to 5.", 5),
        ("Range of top_logprobs should be [0, 5]", 5),
        ("logprobs are not supported with reasoning models.", None),
    ],
)
@pytest.mark.parametrize("provider", ["chat", "responses"])
def test_a_cap_on_logprobs_lowers_their_number(provider, message, asked):
    assert after_refusal(provider, message, top_logprobs=20).get("top_logprobs") == asked


def test_a_limit_in_the_extra_body_takes_the_name_that_the_provider_wants():
    words = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    body = after_refusal("chat", words, sampling={"max_tokens": 4000})
    assert (body["max_completion_tokens"], "max_tokens" in body) == (4000, False)


def test_the_limit_that_messages_requires_is_lowered_unless_it_is_the_runs():
    words = "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"
    assert after_refusal("messages", words)["max_tokens"] == 8192
    assert after_refusal("messages", words, max_tokens=32000) is None


def test_a_field_is_left_out_when_it_is_refused_and_not_when_it_is_merely_named():
    thought = {"messages": [HI, {"role": "assistant", "content": "", "reasoning_content": "Hm."}]}
    body = after_refusal("chat", "property 'reasoning_content' is unsupported", thought)
    assert "reasoning_content" not in json.dumps(body)
    assert after_refusal("chat", "Missing `reasoning_content` field in message 3", thought) is None
    body = after_refusal("responses", "Unexpected fields in the request: {'include', 'store'}")
    assert not body.keys() & {"include", "store"}
    assert after_refusal("responses", "The input must include a user message.") is None


@pytest.mark.parametrize(
    ("name", "base", "url"),
    [
        ("chat", "http://h/v1/?a=1", "http://h/v1/chat/completions?a=1"),
        ("responses", "http://h/v1/responses", "http://h/v1/responses"),
        ("messages", "http://h", "http://h/v1/messages"),
        ("messages", "http://h/anthropic/v1/", "http://h/anthropic/v1/messages"),
        ("messages", "http://h/v1/messages", "http://h/v1/messages"),
    ],
)
def test_a_base_url_may_be_given_as_its_vendor_gives_it(name, base, url):
    assert protocols.get(name).url(base) == url
