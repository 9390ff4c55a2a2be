"""The evaluated model and the judge: where they are, and what each request carries."""

import json
import re
import shlex
from typing import Any

from proctor.core import redaction
from proctor.options import choice, flag, http_url, integer, number, repeated, value

TITLE = "the model and the judge"

NO_KEY = "none"
"""As `--api-key-env`: no key is sent."""
PROTOCOLS = ("chat", "responses", "messages")

# The parsers below name what they read to `redaction`, since every process parses the options.


def json_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise ValueError(f'not JSON ({error}); expected an object like {{"seed": 1}}') from None
    if not isinstance(parsed, dict):
        raise ValueError('expected a JSON object like {"seed": 1}')
    if taken := {"model", "messages", "stream", "n"} & parsed.keys():
        raise ValueError(f"Proctor sets {min(taken)!r} itself; use its own option for that")
    redaction.hide_in_fields(parsed)
    return parsed


def endpoint_url(text: str) -> str:
    redaction.hide_in_url(http_url(text))
    return text


def header(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+) *[=:] *([ -~]*)", text.strip())
    if not match:
        raise ValueError("expected NAME=VALUE in ASCII on one line, such as api-key=...")
    if match[1].lower() in ("content-length", "content-type", "transfer-encoding"):
        raise ValueError(f"Proctor sets {match[1]} itself")
    redaction.hide_named(match[1], match[2], if_random=False)
    return match[1], match[2]


def pattern(text: str) -> str:
    try:
        re.compile(f"(?:{text})")
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return text


def model_name(text: str) -> str:
    for name in text.split(","):
        redaction.never_hide(name.strip())
    return text


def key_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("expected the name of a variable, such as OPENROUTER_API_KEY, not a key")
    redaction.hide_variable(text)
    return text


MODEL = value(
    "model",
    "NAME",
    model_name,
    "",
    "the model to evaluate, or several as A,B; local:REPO_OR_PATH serves one for the run",
    env="OPENAI_MODEL_NAME",
    affects="answer",
)
BASE_URL = value(
    "base-url",
    "URL",
    endpoint_url,
    "",
    "the provider's endpoint, which usually ends in /v1",
    env="OPENAI_BASE_URL",
    recorded=False,
    affects="nothing",
)
PROTOCOL = value(
    "protocol",
    "NAME",
    choice(*PROTOCOLS),
    "chat",
    "what the provider speaks: chat, responses or messages",
    affects="answer",
)
API_KEY_ENV = value(
    "api-key-env",
    "NAME",
    key_variable,
    "",
    "the variable that holds the key (default: OPENAI_API_KEY, or ANTHROPIC_API_KEY for messages)",
    affects="nothing",
)
HEADER = repeated(
    "header",
    "NAME=VALUE",
    header,
    "a header for every request to the provider; repeatable, and never saved",
    recorded=False,
    affects="nothing",
)
ENDPOINT_LABEL = value(
    "endpoint-label",
    "TEXT",
    str,
    "",
    "what the run's files call the endpoint (default: its host)",
    affects="nothing",
)
ALLOW_MODEL = repeated(
    "allow-model",
    "PATTERN",
    str,
    "a further name that replies may give as their model's, such as 'gpt-5-*'; repeatable",
    affects="nothing",
)
LOCAL_ARGS = value(
    "local-args",
    "TEXT",
    shlex.split,
    None,
    "more flags for `transformers serve`",
    recorded=False,
    affects="nothing",
)
TEMPERATURE = value("temperature", "T", number(0), None, "sampling temperature", affects="answer")
TOP_P = value("top-p", "P", number(0, 1), None, "nucleus sampling threshold", affects="answer")
MAX_TOKENS = value(
    "max-tokens", "N", integer(1), None, "output tokens a request, with reasoning", affects="answer"
)
MAX_TOKENS_FIELD = value(
    "max-tokens-field",
    "NAME",
    choice("max_tokens", "max_completion_tokens"),
    "max_tokens",
    "the field that carries --max-tokens; the other is tried if the server refuses it",
    affects="nothing",
)


def _one_effort(text: str) -> str:
    if len(text.replace(",", " ").split()) > 1:
        raise ValueError("it takes one value. To compare several, list them in a --models file")
    return text


REASONING_EFFORT = value(
    "reasoning-effort",
    "E",
    _one_effort,
    None,
    "how hard the model should think, in the provider's words, such as low or high",
    affects="answer",
)
NO_EXTRA: dict[str, Any] = {}
EXTRA_BODY = value(
    "extra-body", "JSON", json_object, NO_EXTRA, "more fields for every request", affects="answer"
)
SYSTEM_PROMPT = value(
    "system-prompt", "TEXT", str, None, "replaces the benchmark's system prompt", affects="answer"
)
MAX_IMAGE_SIDE = value(
    "max-image-side",
    "PIXELS",
    integer(16),
    None,
    "shrink a task's image whose longer side is over this",
    affects="answer",
)
MAX_IMAGE_BYTES = value(
    "max-image-bytes",
    "N",
    integer(2000),
    None,
    "shrink a task's image whose base64 text is longer than this",
    affects="answer",
)
STREAM = flag("stream", "ask for whole replies, not streams", default=True, affects="nothing")
LOGPROBS = flag("logprobs", "do not ask for logprobs", default=True, affects="nothing")
LOGPROB_SIDECARS = flag(
    "logprob-sidecars",
    "also save logprobs as AlphaDiana's two JSONL files, which take about 2 KB a token",
    affects="nothing",
)
TOP_LOGPROBS = value(
    "top-logprobs", "N", integer(0), 20, "candidates to record for each token", affects="nothing"
)
MAX_RETRIES = value(
    "max-retries",
    "N",
    integer(0),
    4,
    "retries of a request after a passing fault",
    affects="nothing",
)
IDLE_TIMEOUT = value(
    "idle-timeout",
    "S",
    number(0.01),
    600.0,
    "seconds of silence after which a stream is retried",
    affects="nothing",
)
OUTAGE_WAIT = value(
    "outage-wait",
    "S",
    number(0),
    900.0,
    "seconds for which to hold the run while a provider that has answered is down",
    affects="nothing",
)
REUSE = value(
    "reuse",
    "RUN",
    str,
    "",
    "take replies from this run, a folder or an id, and pay only for requests that have changed",
    recorded=False,
    affects="nothing",
)
REPLAY = value(
    "replay",
    "RUN",
    str,
    "",
    "take every reply from this run, a folder or an id, and call no provider",
    recorded=False,
    affects="nothing",
)
WITNESS_PORT = value(
    "witness-port",
    "PORT",
    integer(1),
    None,
    "a fixed port on loopback at which a service in another process reaches the witness",
    recorded=False,
    affects="nothing",
)
VOLATILE = repeated(
    "volatile",
    "PATTERN",
    pattern,
    "text that a harness makes anew each time, and that a replay or a resume should overlook, "
    "besides times, today's date and UUIDs; repeatable",
    affects="nothing",
)
PREFLIGHT = flag(
    "preflight",
    "do not check, first and throughout, that the server takes in images",
    default=True,
    affects="nothing",
)

JUDGE_MODEL = value(
    "judge-model",
    "NAME",
    model_name,
    "",
    "the model that judges answers",
    env="JUDGE_MODEL_NAME",
    affects="scoring",
    by_owner=True,
)
JUDGE_BASE_URL = value(
    "judge-base-url",
    "URL",
    endpoint_url,
    "",
    "the judge's endpoint, if not the model's; its key comes from $JUDGE_API_KEY",
    env="JUDGE_BASE_URL",
    recorded=False,
    affects="scoring",
    by_owner=True,
)
JUDGE_PROTOCOL = value(
    "judge-protocol",
    "NAME",
    choice(*PROTOCOLS),
    "",
    "what the judge's endpoint speaks (default: --protocol)",
    affects="scoring",
    by_owner=True,
)
JUDGE_HEADER = repeated(
    "judge-header",
    "NAME=VALUE",
    header,
    "a header for every request to the judge; repeatable, and never saved",
    recorded=False,
    affects="nothing",
)
JUDGE_EXTRA_BODY = value(
    "judge-extra-body",
    "JSON",
    json_object,
    NO_EXTRA,
    "more fields for every request to the judge",
    affects="scoring",
    by_owner=True,
)
