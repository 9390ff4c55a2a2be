"""A scripted provider on loopback, which keeps what it receives.

It speaks chat completions, Responses or Messages, by the path that a request comes to.
Set `provider.script` to a function of a Request. It runs in the request's own thread, may block,
and returns a string, a Say, a Fail, a Raw or HANG.
"""

import base64
import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provider_replies import RENDERERS, error_body, token_logprobs

MODEL = "scripted"
HANG = object()


@dataclass
class Request:
    body: dict
    headers: dict
    path: str = "/v1/chat/completions"

    @property
    def protocol(self):
        last = self.path.partition("?")[0].rpartition("/")[2]
        return last if last in ("responses", "messages") else "chat"

    @property
    def turns(self):
        """The conversation's messages or items."""
        turns = self.body["input" if self.protocol == "responses" else "messages"]
        return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns

    @property
    def parts(self):
        """Every part or block of the system prompt and the conversation, also in tools' results."""
        yield from _parts(self.body.get("system") or self.body.get("instructions"))
        for turn in self.turns:
            yield from _parts(turn.get("content") or turn.get("output"))

    @property
    def text(self):
        return _text(self.parts)

    @property
    def images(self):
        sources = [part["source"] for part in self.parts if part.get("type") == "image"]
        urls = [part["image_url"] for part in self.parts if "image_url" in part]
        urls = [url["url"] if isinstance(url, dict) else url for url in urls]
        encoded = [url.partition(",")[2] for url in urls if url.startswith("data:")]
        return list(map(base64.b64decode, encoded + [s["data"] for s in sources if "data" in s]))

    @property
    def tools(self):
        """Each tool's definition by its name, wherever it is declared."""
        found = {}
        for tool in (t for holder in (self.body, *self.turns) for t in holder.get("tools") or ()):
            for inner in tool.get("tools", [tool]):
                inner = inner.get("function", inner)
                space = {"namespace": tool["name"]} if "tools" in tool else {}
                found[inner.get("name") or inner["type"]] = inner | space
        return found

    @property
    def results(self):
        """The text of each tool's result, in order."""
        found = [turn["content"] for turn in self.turns if turn.get("role") == "tool"]
        found += [turn["output"] for turn in self.turns if "output" in turn]
        found += [part.get("content") for part in self.parts if part.get("type") == "tool_result"]
        return [_text(_parts(content)) for content in found]


def _parts(content):
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
        yield part
        yield from _parts(part.get("content"))


def _text(parts):
    return "\n".join(part["text"] for part in parts if "text" in part)


@dataclass
class Say:
    """A healthy reply. `tools` is a list of (name, arguments). `finish` is as chat spells it."""

    content: str | None = ""
    finish: str = ""
    reasoning: str = ""
    reasoning_field: str = "reasoning_content"
    tools: list = field(default_factory=list)
    prompt_tokens: int | None = None
    """By default it grows with each image, as it does on a server that takes them in."""
    logprobs: bool = True
    cached: int = 0
    cache_written: int = 0
    searched: bool = False
    """The reply shows that the provider's own web search was used."""
    model: str = MODEL


@dataclass
class Fail:
    status: int
    message: str = "failed"
    code: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Bytes, or an iterable of them, sent as they are. With `cut`, the connection then breaks."""

    body: object
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    cut: bool = False


def event(delta=None, finish=None, **choice):
    return frame(
        {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish} | choice]}
    )


def frame(fields):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    return b"data: " + json.dumps(head | fields, ensure_ascii=False).encode() + b"\n\n"


def in_turn(*replies):
    """A script that gives these replies in order, and the last one from then on."""
    queue = list(replies)
    return lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


def render(say, request):
    """A healthy reply in the protocol of the request."""
    words = (say.content or "").split(" ")
    tokens = [word + " " for word in words[:-1]] + words[-1:] if say.content else []
    prompt = 10 + 100 * len(request.images) if say.prompt_tokens is None else say.prompt_tokens
    calls = [
        (f"call_{len(request.turns)}_{index}", name, a if isinstance(a, str) else json.dumps(a))
        for index, (name, a) in enumerate(say.tools)
    ]
    if request.protocol == "chat":
        return _render_chat(say, request, tokens, prompt, calls)
    whole, events = RENDERERS[request.protocol](say, request, tokens, prompt, calls)
    if not request.body.get("stream"):
        return Raw(json.dumps(whole).encode(), content_type="application/json")
    return Raw("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode())


def _render_chat(say, request, tokens, prompt, calls):
    usage = {"prompt_tokens": prompt, "completion_tokens": len(tokens)}
    usage["total_tokens"] = prompt + len(tokens)
    if say.cached or say.cache_written:
        cache = {"cached_tokens": say.cached, "cache_write_tokens": say.cache_written}
        usage["prompt_tokens_details"] = cache
    finish = say.finish or ("tool_calls" if say.tools else "stop")
    extra = {say.reasoning_field: say.reasoning} if say.reasoning else {}
    if say.searched:
        cited = {"url": "https://example.com", "title": "A", "start_index": 0, "end_index": 1}
        extra["annotations"] = [{"type": "url_citation", "url_citation": cited}]
    if calls:
        extra["tool_calls"] = [
            {"index": n, "id": id_, "type": "function", "function": {"name": name, "arguments": a}}
            for n, (id_, name, a) in enumerate(calls)
        ]

    def logprobs(some):
        if not (say.logprobs and request.body.get("logprobs")):
            return None
        return {"content": list(map(token_logprobs, some)), "refusal": None}

    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": say.model}
    if request.body.get("stream"):
        choices = [{"delta": {"role": "assistant"} | extra}]
        choices += [{"delta": {"content": t}, "logprobs": logprobs([t])} for t in tokens]
        choices += [{"delta": {}, "finish_reason": finish}]
        chunks = [{"choices": [{"index": 0, "finish_reason": None} | c]} for c in choices]
        events = [frame(head | chunk) for chunk in (*chunks, {"choices": [], "usage": usage})]
        return Raw(b"".join(events) + b"data: [DONE]\n\n")
    message = {"role": "assistant", "content": say.content} | extra
    choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": logprobs(tokens)}
    body = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return Raw(json.dumps(body).encode(), content_type="application/json")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        models = {"object": "list", "data": [{"id": MODEL, "object": "model"}]}
        self.send(Raw(json.dumps(models).encode(), content_type="application/json"))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(json.loads(body), headers, self.path)
        # A resume's repeats of saved requests are kept apart from what rows ask.
        is_repeat = headers.get("x-proctor-purpose") == "preflight"
        self.server.repeats += [request] * is_repeat
        with contextlib.nullcontext() if is_repeat else self.server.counting(request):
            reply = self.server.repeated(request) if is_repeat else self.server.script(request)
        if reply is HANG:
            self.server.closing.wait(120)
            self.close_connection = True
            return
        if isinstance(reply, str):
            reply = Say(reply)
        if isinstance(reply, Say):
            reply = render(reply, request)
        if isinstance(reply, Fail):
            body = json.dumps(error_body(reply, request.protocol)).encode()
            reply = Raw(body, reply.status, "application/json", reply.headers)
        self.send(reply)

    def send(self, raw):
        self.send_response(raw.status)
        headers = {"content-type": raw.content_type, "transfer-encoding": "chunked"}
        for name, value in (headers | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [raw.body] if isinstance(raw.body, bytes) else raw.body:
            if piece:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if raw.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class Provider(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False

    def __init__(self, script=lambda request: "Answer: A", host="127.0.0.1", port=0):
        super().__init__((host, port), _Handler)
        self.script = script
        self.url = f"http://{host}:{self.server_port}/v1"
        self.requests, self.repeats = [], []
        self.repeated = lambda request: Fail(400)
        """What answers a resume's repeats. By default they tell it nothing."""
        self.in_flight = self.peak = 0
        self.changed = threading.Condition()
        self.closing = threading.Event()

    @contextlib.contextmanager
    def counting(self, request):
        with self.changed:
            self.requests.append(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
            self.changed.notify_all()
        try:
            yield
        finally:
            with self.changed:
                self.in_flight -= 1

    def wait_for(self, condition, timeout=60):
        """Block until `condition()` holds, checking at each new request."""
        with self.changed:
            return self.changed.wait_for(condition, timeout)

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError):  # Clients are killed on purpose.
            raise

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.closing.set()
        self.shutdown()
        self.server_close()
