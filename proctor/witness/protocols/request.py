"""A client's request, and the rules on what it may ask of the provider."""

from dataclasses import dataclass, field
from typing import Literal, Self

from proctor.core.errors import AgentError
from proctor.core.record import Json
from proctor.options import Options
from proctor.options import model as opt

Origin = Literal["harness", "client", "sandbox"]
"""A harness's own call, the user's client of an SDK, or an agent in a sandbox."""


class Refused(AgentError):
    """The request cannot be sent as it was meant, so the attempt gets no score."""

    default_reason = "refused_request"


@dataclass
class Request:
    """What a client asked for, in its own protocol."""

    body: Json
    protocol: str = "chat"
    origin: Origin = "harness"
    headers: dict[str, str] = field(default_factory=dict)
    """Those that a provider of the same protocol gets too."""
    meant_for: str | None = None
    """Set for an application's own call, which keeps its model: its URL, or "" for the run's."""


@dataclass
class Changes:
    """What the witness does to one request on its way."""

    origin: Origin
    removed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    stop: list[str] = field(default_factory=list)
    """Stop sequences that the provider cannot be given, so that the reply is cut instead."""

    def linked(self, what: str) -> str:
        """The text to put in place of an image or file that the provider would have to fetch.

        Raises Refused for the user's own client, whose author can send the data itself.
        """
        if self.origin != "sandbox":
            raise Refused(
                f"The request holds {what}, and the witness cannot prove what the provider would "
                "fetch. Send the data inline, as base64."
            )
        self.removed.append(what)
        return f"[Removed: {what}. Only inline data can be sent.]"


def server_state(what: str) -> Refused:
    return Refused(
        f"The request uses {what}, which is state kept at the server, so the witness cannot see "
        "the whole prompt. Send the whole conversation with each request."
    )


def untranslatable(what: str, target: str) -> Refused:
    return Refused(
        f"The request holds {what}, which cannot be translated to the {target} protocol. Leave it "
        "out, or use a provider that speaks the client's own protocol (--protocol)."
    )


@dataclass(frozen=True)
class RequestSettings:
    """What the witness applies to each request, whatever its caller asked for."""

    sampling: Json = field(default_factory=dict)
    max_tokens: int | None = None
    max_tokens_field: str = "max_tokens"
    stream: bool = True
    top_logprobs: int | None = None
    """None asks for no logprobs."""
    max_retries: int = 0
    idle_timeout: float = 600.0
    reasoning_effort: str | None = None

    @classmethod
    def for_model(cls, options: Options) -> Self:
        sampling = {o.key: options[o] for o in (opt.TEMPERATURE, opt.TOP_P) if o in options}
        return cls(
            sampling=sampling | options[opt.EXTRA_BODY],
            max_tokens=options[opt.MAX_TOKENS],
            max_tokens_field=options[opt.MAX_TOKENS_FIELD],
            stream=options[opt.STREAM],
            top_logprobs=options[opt.TOP_LOGPROBS] if options[opt.LOGPROBS] else None,
            max_retries=options[opt.MAX_RETRIES],
            idle_timeout=options[opt.IDLE_TIMEOUT],
            reasoning_effort=options[opt.REASONING_EFFORT],
        )

    @classmethod
    def for_judge(cls, options: Options) -> Self:
        return cls(
            sampling=options[opt.JUDGE_EXTRA_BODY],
            stream=False,
            max_retries=options[opt.MAX_RETRIES],
        )
