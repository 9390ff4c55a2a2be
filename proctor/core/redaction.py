"""Keeping secrets out of everything that is saved or shown.

A setting is saved only as far as it is known to be safe. What was left out of it may still come
back in a provider's error, so it is masked there. A key is masked wherever it turns up.
"""

import json
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from proctor.core.files import digest

VARIABLES = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "JUDGE_API_KEY",
    "HF_TOKEN",
    "SERPER_API_KEY",
    "IMGBB_API_KEY",
    "JINA_API_KEY",
    "ROCK_API_KEY",
)
MASK = "<redacted>"

# Local servers take any key, so people set a word or a number. A model may say that too, and
# masking it would change the answer.
_PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z]{,15}|[0-9]{,15}|(?i:not?[-_ ](needed|required|key))")
_SECRET_FIELD = re.compile(
    r"(.*[_-])?(api[_-]?key|authorization|password|secret|(access|auth|api|bearer)[_-]?token)",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"(key|token|auth\w*|secret|passw(or)?d|cookie|sig\w*|credentials?)(?![a-z])", re.IGNORECASE
)
_TOKEN = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w+=-][\w.+/=-]{15,}")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z_ -]{0,14}|[\W\d]{0,12}")
_SAFE_FIELDS = re.compile(
    r"stop(_sequences)?|response_format|text|output_config|tools|tool_choice|provider|models?"
    r"|guided_\w+|structured_outputs|grammar|chat_template(_kwargs)?|reasoning|thinking|name"
)
_SAFE_IN_URL = re.compile(
    r"|v\d+(alpha|beta)?\d?|api|openai|anthropic|chat|completions|responses|messages|inference"
    r"|deployments|compatible-mode|paas|[\d-]{1,10}(-preview)?"
)
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,9}://[^\s\"']+", re.IGNORECASE)
_SETTING = re.compile(r"((?:--|-o)?[\w-]+=)(.*)", re.DOTALL)

_variables = dict.fromkeys(VARIABLES)
_keys: set[str] = set()
_left_out: set[str] = set()
_public: set[str] = set()
_extra_fields: set[str] = set()


def hide_variable(name: str) -> None:
    """From now on, mask the value of this variable of the environment."""
    _variables[name] = None


def hide_named(name: str, value: str, *, if_random: bool = True) -> None:
    """From now on, mask a variable's value if its name or, with `if_random`, its look says key."""
    pieces = [value, *re.split(r"[\s;,=]+", value)]
    _left_out.update(pieces)
    if _SECRET_NAME.search(name) or (if_random and _TOKEN.fullmatch(value)):
        _keys.update(pieces)


def hide_in_url(url: str) -> None:
    parts = urlsplit(url)
    secret = parts.password or parts.username or ""
    _keys.update((secret, unquote(secret)))
    _left_out.update(piece for piece in parts.path.split("/") if not _SAFE_IN_URL.fullmatch(piece))
    for name, value in parse_qsl(parts.query):
        hide_named(name, value, if_random=False)


def hide_in_fields(fields: dict[str, Any]) -> None:
    """Note the user's own fields for every request, which `redact_fields` is then strict with."""
    _extra_fields.update(fields)
    safe_fields(fields)


def never_hide(text: str) -> None:
    """A model's name and a row's reference are no secrets, whatever else they were given as."""
    _public.add(text)


def from_environment() -> dict[str, str]:
    return {name: os.environ[name].strip() for name in tuple(_variables) if name in os.environ}


def keep_references(references: Sequence[str]) -> None:
    """Masking must not change a verdict, so a key that is part of a right answer is left."""
    for form in map(bytes.decode, _forms(*from_environment().values(), *_keys)):
        if any(form in str(reference) for reference in references):
            never_hide(form)


def redact(data: bytes) -> bytes:
    """The data without any key or password that the run knows of."""
    for form in _forms(*from_environment().values(), *_keys):
        if form in data and not any(form.decode() in text for text in _public):
            data = data.replace(form, MASK.encode())
    return data


@lru_cache(maxsize=8)
def _forms(*values: str) -> list[bytes]:
    """Each real secret as it is and as JSON writes it, the longest first."""
    secrets = {value for value in values if not _PLACEHOLDER.fullmatch(value)}
    secrets |= {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in secrets}
    return [secret.encode(errors="replace") for secret in sorted(secrets, key=len, reverse=True)]


def redact_text(text: str) -> str:
    return redact(text.encode(errors="replace")).decode()


def redact_error(text: str) -> str:
    """A provider's error without anything that was sent to it and may be a secret, however short.

    No score rests on these words. They also lose what a terminal would obey.
    """
    text = "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)
    sent = {*from_environment().values(), *_keys, *_left_out} - _public
    for value in sorted((value for value in sent if len(value) > 3), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", MASK, text)
    return redact_text(text)


def safe_fields(value: Any, name: str = "") -> Any:
    """A JSON value with only the texts that are known to be safe: plain words, and known fields."""
    if _SECRET_FIELD.fullmatch(name) or (isinstance(value, str) and _SECRET_NAME.search(name)):
        hide_named("key", value if isinstance(value, str) else "")
        return MASK
    if _SAFE_FIELDS.fullmatch(name):
        return _without_named_secrets(value) if name == "provider" else value
    if isinstance(value, dict):
        return {key: safe_fields(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [safe_fields(item, name) for item in value]
    if not isinstance(value, str) or _PLAIN_WORDS.fullmatch(value) or value.startswith(MASK):
        return value
    _left_out.add(value)
    # Enough of a digest to notice a change, and too little to guess the text from.
    return MASK + digest(value)[:4]


def _without_named_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: MASK if _SECRET_FIELD.fullmatch(str(key)) else _without_named_secrets(item)
            for key, item in value.items()
        }
    return list(map(_without_named_secrets, value)) if isinstance(value, list) else value


def redact_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Settings or a request's parameters, as they may be saved."""

    def saved(name: str, value: Any) -> Any:
        if name in _extra_fields:
            return safe_fields(value, name)
        if "extra-body" in name.replace("_", "-"):
            return safe_fields(value)
        return _without_named_secrets({name: value})[name]

    return {name: saved(name, value) for name, value in fields.items()}


def safe_url(url: str) -> str:
    """Its scheme and host, and the parts of its path and query that are known to be safe."""
    parts = urlsplit(url)

    def shown(text: str) -> str:
        return text if _SAFE_IN_URL.fullmatch(text) or text in _public else MASK

    login, _, host = parts.netloc.rpartition("@")
    path = "/".join(map(shown, parts.path.split("/")))
    pairs = [pair.rpartition("=") for pair in parts.query.split("&") if pair]
    query = "&".join(f"{n}{eq}{MASK if _SECRET_NAME.search(n) else shown(v)}" for n, eq, v in pairs)
    return f"{parts.scheme}://{f'{MASK}@' * bool(login)}{host}{path}{'?' * bool(query)}{query}"


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    """A command line as it may be saved."""
    masked = []
    for before, text in zip(("", *arguments), arguments, strict=False):
        setting = _SETTING.fullmatch(text) if text.startswith("-") or before == "-o" else None
        if setting:
            masked.append(setting[1] + _safe_value(setting[1][:-1], setting[2]))
        else:
            takes = before.startswith("--") and "=" not in before and not text.startswith("-")
            masked.append(_safe_value(before if takes else "", text))
    return masked


def _safe_value(flag: str, text: str) -> str:
    flag = flag.replace("_", "-")
    if flag.endswith("header"):
        return re.sub(r"(?s)([=:]).*", rf"\1{MASK}", text)
    if flag.endswith("local-args"):
        return " ".join(mask_arguments(text.split(" ")))
    # Proctor's own flags of such names take a count, or the name of a variable.
    if _SECRET_NAME.search(flag) and not (flag.endswith("-env") or text.isdigit()):
        return MASK
    if flag.endswith(("system-prompt", "data")):
        return redact_text(text)
    return redact_text(_URL.sub(lambda url: safe_url(url[0]), _masked_json(flag, text)))


def _masked_json(flag: str, text: str) -> str:
    start = re.search(r"\[?\{|$", text).start()  # type: ignore[union-attr]
    try:
        value = json.loads(text[start:])
    except (ValueError, RecursionError):
        return text
    strict = flag.endswith(("extra-body", "models"))
    masked = safe_fields(value) if strict else _without_named_secrets(value)
    return text if masked == value else text[:start] + json.dumps(masked)
