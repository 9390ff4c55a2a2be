"""Translation between every two protocols loses no text, image or tool call."""

import base64
import itertools
import json
import random
import re

import pytest
from provider import Request as Received
from sdk_clients import SCHEMA, check_reply, check_request, data_url

from proctor.core.record import Usage
from proctor.witness import protocols
from proctor.witness.messages import decode_data_url, inline_images
from proctor.witness.protocols import RequestSettings
from proctor.witness.reply import Reply, ToolCall

NAMES = list(protocols.ALL)
PAIRS = list(itertools.product(NAMES, NAMES))
AWKWARD = ["", "\n\n", " \u2028", '"quoted"', "data: [DONE]", "\\", "ünï 😀", "{}", "\x00", "\r"]


class Story:
    """A random conversation in no protocol. Each text holds a mark, which shows its place."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.texts, self.images, self.calls = [], [], []
        self.system = [self.text() for _ in range(self.random.randint(0, 2))]
        self.turns = [("user", self.parts())]
        for _ in range(self.random.randint(0, 4)):
            said = self.text() if self.random.random() < 0.7 else ""
            calls = [self.call() for _ in range(self.random.randint(0 if said else 1, 3))]
            self.turns.append(("assistant", said, calls))
            if calls:
                self.turns.append(("results", [(call[0], self.parts()) for call in calls]))
            if not calls or self.random.random() < 0.3:
                self.turns.append(("user", self.parts()))
            if self.random.random() < 0.2:
                self.turns.append(("system", [self.text()]))

    def text(self):
        self.texts.append(f"<{len(self.texts)}>{self.random.choice(AWKWARD)}")
        return self.texts[-1]

    def image(self):
        self.images.append(self.random.randbytes(12))
        return self.images[-1]

    def parts(self):
        makers = self.random.choices([self.text, self.image], [2, 1], k=self.random.randint(1, 3))
        return [make() for make in makers]

    def call(self):
        arguments = {"path": self.random.choice(AWKWARD), "n": [1, None, {"a": 2.5}]}
        self.calls.append((f"call_{len(self.calls)}", "look", arguments))
        return self.calls[-1]


def as_chat(story):
    def content(parts):
        return [
            {"type": "text", "text": p}
            if isinstance(p, str)
            else {"type": "image_url", "image_url": {"url": data_url(p)}}
            for p in parts
        ]

    messages = [{"role": "system", "content": text} for text in story.system]
    for role, said, *more in story.turns:
        if role == "results":
            messages += [
                {"role": "tool", "tool_call_id": i, "content": content(p)} for i, p in said
            ]
        elif role == "assistant":
            calls = [
                {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
                for i, n, a in more[0]
            ]
            messages.append({"role": role, "content": said or None, "tool_calls": calls})
        else:
            messages.append({"role": role, "content": content(said)})
    tool = {"type": "function", "function": {"name": "look", "parameters": SCHEMA}}
    return {"messages": messages, "tools": [tool]}


def as_responses(story):
    def content(parts):
        return [
            {"type": "input_text", "text": p}
            if isinstance(p, str)
            else {"type": "input_image", "image_url": data_url(p), "detail": "auto"}
            for p in parts
        ]

    items = [{"role": "developer", "content": text} for text in story.system[1:]]
    for role, said, *more in story.turns:
        if role == "results":
            kind = "function_call_output"
            items += [{"type": kind, "call_id": i, "output": content(p)} for i, p in said]
        elif role == "assistant":
            items += [{"role": role, "content": said}] if said else []
            items += [
                {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
                for i, n, a in more[0]
            ]
        else:
            items.append({"type": "message", "role": role, "content": content(said)})
    tool = {"type": "function", "name": "look", "parameters": SCHEMA, "strict": False}
    return {"instructions": "".join(story.system[:1]), "input": items, "tools": [tool]}


def as_messages(story):
    def content(parts):
        source = {"type": "base64", "media_type": "image/png"}
        return [
            {"type": "text", "text": p}
            if isinstance(p, str)
            else {"type": "image", "source": source | {"data": base64.b64encode(p).decode()}}
            for p in parts
        ]

    turns = []
    for role, said, *more in story.turns:
        if role == "results":
            blocks = [
                {"type": "tool_result", "tool_use_id": i, "content": content(p)} for i, p in said
            ]
            turns.append({"role": "user", "content": blocks})
        elif role == "assistant":
            calls = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in more[0]]
            turns.append({"role": role, "content": content([said] if said else []) + calls})
        else:
            turns.append({"role": role, "content": content(said)})
    tool = {"name": "look", "input_schema": SCHEMA}
    return {"system": content(story.system), "messages": turns, "tools": [tool]}


WRITERS = {"chat": as_chat, "responses": as_responses, "messages": as_messages}


def found_in(value, wanted):
    """Every object at any depth of a body for which `wanted` gives something, in order."""
    if isinstance(value, dict) and (found := wanted(value)):
        yield found
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from found_in(inner, wanted)


def call_in(thing):
    if thing.get("type") == "tool_use":
        return thing["id"], thing["name"], thing["input"]
    function = thing.get("function", thing)
    if "arguments" in function:
        return (
            thing.get("call_id") or thing["id"],
            function["name"],
            json.loads(function["arguments"]),
        )
    return None


def result_in(thing):
    if thing.get("type") == "function_call_output":
        return thing["call_id"]
    return thing.get("tool_call_id") or thing.get("tool_use_id")


@pytest.mark.parametrize(("client", "provider"), PAIRS)
def test_a_request_keeps_every_text_image_and_tool_call_in_order(client, provider):
    speaks = protocols.get(provider)
    shaper = protocols.Shaper(speaks, "m", RequestSettings(stream=False))
    for seed in range(120):
        story = Story(seed)
        given = WRITERS[client](story)
        request = protocols.Request(given, client, "sandbox")
        out = shaper.outgoing(request, "", protocols.KeptReplies(), logprobs=False)

        received = Received(out.body, {}, speaks.path)
        assert all(text in received.text for text in story.texts), seed
        assert re.findall(r"<(\d+)>", received.text) == [str(n) for n in range(len(story.texts))]
        assert received.images == story.images, seed
        assert list(found_in(received.turns, call_in)) == story.calls, seed
        assert list(found_in(received.turns, result_in)) == [call[0] for call in story.calls]
        assert list(received.tools) == ["look"]
        assert [decode_data_url(url) for url in inline_images(out.messages)] == story.images
        assert (out.removed, given) == ([], WRITERS[client](story))
        # Chat's own types allow no image in a tool's result, which a chat client may still send.
        if seed < 15 and (client, provider) != ("chat", "chat"):
            check_request(provider, out.body)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_valid_for_the_sdk_and_reads_back_the_same(name, stream):
    protocol = protocols.get(name)
    for seed in range(40):
        story = Story(seed)
        calls = tuple(ToolCall(i, n, json.dumps(a, ensure_ascii=False)) for i, n, a in story.calls)
        usage = Usage(prompt_tokens=90, completion_tokens=9, total_tokens=99, reasoning_tokens=4)
        usage.cached_tokens, usage.cache_write_tokens = 50, 20
        finish = ["tool_calls" if calls else "stop", "length", "content_filter"][seed % 3]
        reply = Reply(story.text(), finish, story.text() * (seed % 2), calls, usage, "m")

        written = protocol.write(reply, WRITERS[name](story))
        body = protocol.events(written) if stream else json.dumps(written).encode()
        assert check_reply(name, body)
        decoder, size = protocol.decoder(), story.random.randint(1, 300)
        for start in range(0, len(body), size):
            decoder.feed(body[start : start + size])
        heard = decoder.finish()
        assert heard == Reply(**vars(reply) | {"protocol": name}), seed
        assert protocol.reply_from(json.loads(json.dumps(heard.native))) == heard
