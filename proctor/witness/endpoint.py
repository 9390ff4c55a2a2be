"""Where a model is served, and what every request to it carries."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.redaction import MASK, safe_url
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import evaluated_names, helper_names, options_of
from proctor.options.run import DRY_RUN
from proctor.witness import protocols
from proctor.witness.faults import PERMANENT, Fault

LOCAL_PREFIX = "local:"

NO_ENDPOINT = """\
There is no model to evaluate: {missing} not set. For any chat-completions server:
  export OPENAI_BASE_URL=http://127.0.0.1:8000/v1   # or --base-url
  export OPENAI_MODEL_NAME=my-model                 # or --model
  export OPENAI_API_KEY=...                         # if it needs one
Or let Proctor serve a small one: --model local:HuggingFaceTB/SmolVLM-256M-Instruct"""


def served_name(model: str) -> str:
    """What a `local:` model's server calls it: its hub id or its folder."""
    name = model.removeprefix(LOCAL_PREFIX)
    return str(Path(name).expanduser()) if name.startswith("~") else name


def require_endpoint(options: Options) -> None:
    if options[opt.REPLAY] or options[opt.MODEL].startswith(LOCAL_PREFIX):
        return
    missing = [f"--{option.name}" for option in (opt.MODEL, opt.BASE_URL) if not options[option]]
    if missing:
        verb = " are" if len(missing) > 1 else " is"
        raise ProctorError(NO_ENDPOINT.format(missing=" and ".join(missing) + verb))


def require_endpoints(options: Options, harnesses: Iterable[object]) -> None:
    """Raise ProctorError if these harnesses, given by name or as objects, have no model to call."""
    if options[DRY_RUN]:
        return
    for name in (*evaluated_names(options), *helper_names(options)):
        try:
            require_endpoint(options_of(options, name))
        except ProctorError as error:
            if not any(map(_needs_model, harnesses)):
                return
            whose = f"\nFor {name}, you can also set `base_url` in a --models file." if name else ""
            raise ProctorError(f"{error}{whose}") from None


def _needs_model(harness: object) -> bool:
    found = registry.load("harnesses", harness) if isinstance(harness, str) else harness
    # An application that has loaded an SDK names its models and their address itself.
    is_own = not str(getattr(found, "function", found).__module__).startswith("proctor.")
    is_application = is_own and not {"openai", "anthropic"}.isdisjoint(sys.modules)
    return bool(getattr(found, "needs_model", True)) and not is_application


def endpoint_label(options: Options) -> str:
    """What a run's files call its endpoint. It holds no secret."""
    if options[opt.ENDPOINT_LABEL]:
        return options[opt.ENDPOINT_LABEL]
    if options[opt.REPLAY]:
        return f"a replay of {Path(options[opt.REPLAY]).name}"
    if options[opt.MODEL].startswith(LOCAL_PREFIX):
        return "local"
    return urlsplit(options[opt.BASE_URL]).hostname or ""


@dataclass(frozen=True)
class Endpoint:
    base_url: str = field(repr=False)
    model: str
    key_variable: str = "OPENAI_API_KEY"
    flags: str = "--"
    """How its options begin, for messages."""
    protocol: str = "chat"
    extra_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @classmethod
    def for_model(cls, options: Options, address: tuple[str, str] | None = None) -> Endpoint:
        """`address` is a base URL and a served name, if they are not those of the options."""
        protocol = options[opt.PROTOCOL]
        usual = opt.NO_KEY if address else protocols.get(protocol).key_variable
        key = options[opt.API_KEY_ENV] or usual
        base_url, model = address or (options[opt.BASE_URL], options[opt.MODEL])
        return cls(base_url, model, key, "--", protocol, options[opt.HEADER])

    @classmethod
    def for_judge(cls, options: Options) -> Endpoint:
        url = options[opt.JUDGE_BASE_URL] or options[opt.BASE_URL]
        if not (url or options[opt.REPLAY]):
            raise ProctorError("The judge has no endpoint. Set --judge-base-url.")
        protocol = options[opt.JUDGE_PROTOCOL] or options[opt.PROTOCOL]
        key, headers = "JUDGE_API_KEY", options[opt.JUDGE_HEADER]
        # The evaluated model's key and headers go to its own endpoint and nowhere else.
        if url == options[opt.BASE_URL] and not os.environ.get(key):
            own = cls.for_model(options)
            key, headers = own.key_variable, own.extra_headers + headers
        return cls(url, options[opt.JUDGE_MODEL], key, "--judge-", protocol, headers)

    @cached_property
    def url(self) -> str:
        return protocols.get(self.protocol).url(self.base_url)

    @property
    def shown(self) -> str:
        """The URL without the parts that can hold a password."""
        return safe_url(self.base_url).replace(f"{MASK}@", "").partition("?")[0]

    def headers(self) -> dict[str, str]:
        """Raises Fault for a key that no header can carry."""
        sends_key = self.key_variable != opt.NO_KEY
        key = os.environ.get(self.key_variable, "").strip() if sends_key else ""
        if not (key.isascii() and key.isprintable()):
            raise Fault("bad_key", "the key holds a line break or a character outside ASCII")
        usual = protocols.get(self.protocol).headers(key)
        if urlsplit(self.base_url).username:
            usual.pop("Authorization", None)
        named = {name.lower(): (name, text) for name, text in (*usual.items(), *self.extra_headers)}
        return dict(named.values())

    def advice(self, fault: str) -> str:
        names = {"model": f"{self.flags}model", "url": f"{self.flags}base-url"}
        unnamed = "a variable that the model's `api_key_env` names"
        key = unnamed if self.key_variable == opt.NO_KEY else self.key_variable
        return PERMANENT[fault].format(key=key, **names)
