"""Telling from a provider's error what went wrong, and whether asking again can help."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from proctor.core.redaction import redact_error

PASSING = frozenset({"rate_limited", "server_error", "unreachable", "broken_reply", "silent"})

# Once any retries are spent, each of these would hit every row, so it stops the run.
PERMANENT = {
    "bad_key": "Set {key} to a key that this endpoint accepts.",
    "forbidden": "Check that {key} may use this model.",
    "no_quota": "Add credit to the account, or use another key.",
    "unknown_model": "Set {model} to a name that the endpoint lists at /models.",
    "not_found": "Check {url}: it usually ends in /v1.",
    "unreachable": "Check that the server is running, and that {url} names it.",
    "no_vision": "Use a model that takes images, or give --text-only.",
    "bad_parameter": "Remove that setting, or use a server that takes it.",
    "no_stream": "Give --no-stream.",
    "no_tools": "Start the server with tool calls turned on.",
    "bad_proxy": "Check HTTPS_PROXY and HTTP_PROXY, which may need a password, and NO_PROXY.",
    "bad_certificate": "Name your authority's bundle in SSL_CERT_FILE or REQUESTS_CA_BUNDLE.",
}

_BY_WORDS = [
    (kind, re.compile(pattern, re.IGNORECASE | re.DOTALL))
    for kind, pattern in (
        # llama.cpp says this when the cache that all its slots share is full.
        ("server_error", r"context size has been exceeded"),
        # Alibaba words its limit on tokens a minute as a spent quota.
        ("rate_limited", r"error-code#token-limit"),
        (
            "content_filter",
            r"\bcontent_(filter|policy_violation)\b|ResponsibleAIPolicyViolation"
            r"|data_?inspection_?failed|content exists risk|content filtering|\binvalid_prompt\b"
            r"|\b(?!data_|routing_)[a-z]+_policy(_violation)?\b(?!['`\"=:])"
            r"|\b(was|were|been) flagged|\bmoderation\b|\b(prohibited|unsafe)[_ ]content"
            r"|(blocked|rejected|refused).{0,40}\bsafety",
        ),
        (
            "no_tools",
            r"enable-auto-tool-choice|tools param requires --jinja|does not support tools",
        ),
        (
            "no_vision",
            r"not a multi-?modal|at most 0 image|only supports text|only supported by certain"
            r"|image input is not supported|endpoints found that support image"
            r"|(does not|doesn't|cannot) (support|accept) (image|vision|multi-?modal)(?! format)",
        ),
        (
            "context_overflow",
            r"context[_ ](length|size|window|limit)|maximum (model|prompt|input) length"
            r"|(prompt|input|conversation) (is )?too long|model token limit"
            r"|the model takes at most|max[-_]model[-_]len"
            r"|input token count.{0,30}exceeds the maximum",
        ),
        (
            "no_quota",
            r"insufficient[_ ](quota|credits|balance)|credit balance is too low"
            r"|budget has been exceeded|budget_exceeded"
            r"|reached your specified .{0,20}usage limit|(spend(ing)?|billing)[_ ](hard[_ ])?limit",
        ),
        (
            "bad_key",
            r"(invalid|incorrect)[_ ]api[_ ]?key|authentication_error|api[_ ]key[_ ](not |in)valid",
        ),
        (
            "unknown_model",
            r"model_not_found|server is pinned to|not a valid model|no such model|unknown model"
            r"|model\W.{0,200}(does not exist|not found)",
        ),
        (
            "image_rejected",
            r"failed to (load|decode|process|download) .{0,20}image|cannot identify image"
            r"|(invalid|unsupported)[_ ]image|at most \d+ image|too many images"
            r"|image.{0,40}(too large|exceeds)",
        ),
    )
]
_UNAVAILABLE = (502, 503, 504, 529)
_BY_CODE = {
    401: "bad_key",
    402: "no_quota",
    403: "forbidden",
    404: "not_found",
    405: "not_found",
    407: "bad_proxy",
    408: "server_error",
    409: "server_error",
    413: "request_too_large",
    429: "rate_limited",
}
_REFUSED_STREAM = re.compile(
    r"^(?!.*(stream_options|logprob|only supports? stream|must be (set to )?true))"
    r"(?=.*\bstream(ing)?\b)"
    r".*(not (currently |yet )?(support|allow|available|implemented)|unsupported|must be verified)",
    re.IGNORECASE | re.DOTALL,
)
_REFUSED_FIELD = re.compile(
    r"unexpected fields|unrecognized (request )?argument|(unknown|unsupported)[_ ](parameter|value)"
    r"|extra inputs are not permitted",
    re.IGNORECASE,
)
_WAIT = re.compile(
    r"(?:try|wait)[^\d.]{0,30}?"
    r"((?:\d{1,6}(?:\.\d+)? ?(?:ms|[smh])(?:[a-z]*\b)?){1,3}|(?<=[:=] )\d+)",
    re.IGNORECASE,
)


class Fault(Exception):
    """One request's failure."""

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        body: str = "",
        wait: float = 0.0,
        words: str = "",
        status: int = 0,
    ) -> None:
        super().__init__(redact_error(" ".join(message.split()))[:500])
        self.kind = kind
        self.body = redact_error(body)[:4000]
        self.words = words
        """What the server said about the error, without the rest of its body."""
        self.status = status
        self.wait = wait
        """The seconds that the server asked for before the next try."""

    @property
    def passing(self) -> bool:
        return self.kind in PASSING

    @property
    def about_the_server(self) -> bool:
        """Whether it says that the server is away, where others may be about one request."""
        return self.kind == "unreachable" or self.status in _UNAVAILABLE or self.wait > 0


def classify(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Fault:
    """Read the body first: servers send permanent errors as 500, and passing ones inside 200."""
    text = body[:65536].decode(errors="replace")
    error = _error_object(text)
    message = str(error.get("message") or error.get("detail") or text or "no body")
    code = _http_code(error.get("code")) or status
    wait = retry_after(headers or {}) or (_wait_in(text) if code == 429 else 0.0)
    said = [
        error.get(key, "") for key in ("message", "detail", "type", "code", "param", "metadata")
    ]
    words = " ".join(map(str, said)) if error else text
    kind = next((kind for kind, pattern in _BY_WORDS if pattern.search(words)), "")
    if isinstance(details := error.get("metadata"), dict) and details.get("raw"):
        # OpenRouter's own message is only "Provider returned error".
        cause = _error_object(str(details["raw"])).get("message") or details["raw"]
        message += f" ({details.get('provider_name') or 'its provider'} said: {cause})"
    if code == 429 and re.search(r"request too large", words, re.IGNORECASE):
        kind = "request_too_large"
    elif (code == 402 and wait) or (code == 429 and kind != "no_quota"):
        kind = "rate_limited"
    elif status in _UNAVAILABLE or (kind == "content_filter" and code >= 500):
        # A gateway's words are about its own workings, as in "model m: pod not found".
        kind = "server_error"
    elif not kind and code in (400, 422) and _REFUSED_STREAM.search(words):
        kind = "no_stream"
    elif not kind and code in (400, 422) and _REFUSED_FIELD.search(words):
        kind = "bad_parameter"
    elif not kind and 300 <= code < 400:
        kind, message = "not_found", f"redirected to {(headers or {}).get('Location', 'elsewhere')}"
    elif not kind:
        kind = _BY_CODE.get(code, "bad_request" if 400 <= code < 500 else "server_error")
    where = f"HTTP {status}" if status != 200 else "an error inside HTTP 200"
    return Fault(kind, f"{where}: {message}", body=text, wait=wait, words=words, status=status)


def _error_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    if isinstance(parsed, list) and parsed:
        parsed = parsed[0]
    if not isinstance(parsed, dict):
        return {}
    choices = parsed.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        parsed = choices[0] if choices[0].get("error") else parsed
    inner = parsed.get("error") or parsed
    return inner if isinstance(inner, dict) else parsed | {"message": inner}


def _http_code(code: object) -> int:
    return int(str(code)) if re.fullmatch(r"[45][0-9][0-9]", str(code)) else 0


def _wait_in(text: str) -> float:
    """The seconds that a body asks for, as in "try again in 1m20s" or `"retryDelay": "34s"`."""
    found = _WAIT.search(text)
    units = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600}
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]{0,3})", found[1].lower()) if found else ()
    return sum(float(amount) * units.get(unit, 1) for amount, unit in parts)


def retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1.0)):
        text = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return float(text) * unit
    try:
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
