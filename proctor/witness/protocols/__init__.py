"""The APIs that the witness speaks, to clients and to providers.

A request passes through when both sides speak the same one. Otherwise it is translated by way of
its chat form, which is also the form that records keep.
"""

from proctor.witness.protocols.base import ALL, Protocol
from proctor.witness.protocols.chat import Chat
from proctor.witness.protocols.decoder import Candidate, Decoder, Token
from proctor.witness.protocols.kept import KeptReplies
from proctor.witness.protocols.messages import Messages
from proctor.witness.protocols.plain import Plain
from proctor.witness.protocols.request import Refused, Request, RequestSettings
from proctor.witness.protocols.responses import Responses
from proctor.witness.protocols.shaper import Outgoing, Shaper

__all__ = [
    "ALL",
    "Candidate",
    "Decoder",
    "KeptReplies",
    "Outgoing",
    "Protocol",
    "Refused",
    "Request",
    "RequestSettings",
    "Shaper",
    "Token",
    "get",
]

ALL.update({protocol.name: protocol for protocol in (Chat(), Responses(), Messages())})


def get(name: str) -> Protocol:
    """One of `ALL`, or for a path that of plain calls to it."""
    return Plain(name) if name.startswith("/") else ALL[name]
