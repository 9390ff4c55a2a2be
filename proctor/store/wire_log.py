"""The wire log: every request that left for one row and sample, and its reply. See docs/replay.md.

A log is a file of JSON lines that only grows. A heading names an attempt, and each line after it
is one request of that attempt. A judge that is asked later adds the same heading again.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from proctor.core.files import json_line
from proctor.core.record import Json, Record, Spent, Usage
from proctor.core.redaction import redact
from proctor.store.packing import Packer, Unpacker

FOLDER = "wire"
THIS_RUN = "this run"
"""As `reused_from`: an earlier attempt in the same log had been given the reply."""

Role = Literal["model", "helper", "judge"]


class AttemptHeading(Struct, kw_only=True, tag="attempt", tag_field="is"):
    """Whose calls follow."""

    attempt_id: str
    cell: str
    task_id: str
    sample_index: int
    model: str
    """As the record names it."""


class Call(Struct, kw_only=True, omit_defaults=True):
    """One request and what came of it. A retry is a Call of its own, with the same index."""

    role: Role = "model"
    name: str = ""
    """What the run calls the model that was asked, as in `Spent.model`."""
    app: bool = False
    """An application's own client made it, and chose its model."""
    call_index: int = 0
    protocol: str = "chat"
    """For a call that is no conversation, its path, such as `/embeddings`."""
    request: Json = {}
    """The body as it left, but that the path of each stored image stands for its base64 text."""
    unsent: list[str] = []
    """Fields that were left out because the provider refuses them."""
    images: list[str] = []
    """The sha256 of each of the request's images, in order."""
    reply: Json | None = None
    """As it arrived, assembled, without logprobs. Beside a fault, it is what had come so far."""
    fault: str = ""
    """Why there is no whole reply, such as `rate_limited` or `cancelled`."""
    message: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)
    logprobs: int = 0
    """How many of its tokens the attempt's logprob files hold."""
    seconds: float = 0.0
    """How long the model took, without any wait in the server's queue."""
    reused_from: str = ""

    @property
    def unmetered(self) -> bool:
        """Whether the provider may have worked on it, and never said how much."""
        cut_off = self.fault in ("cancelled", "silent", "broken_reply", "endless_reply")
        return cut_off and not self.reused_from and not self.usage.output_tokens

    @property
    def answered(self) -> bool:
        return self.reply is not None and not self.fault


class _Line(Struct, kw_only=True, omit_defaults=True, tag="call", tag_field="is"):
    texts: list[str] = []
    parts: list[Any] = []
    call: Json
    """A Call without its request."""
    request: Json
    """Each field that is a list as a packed sequence, and under "" the part that has the rest."""


@dataclass(eq=False)
class LoggedAttempt:
    """What a log holds of one attempt."""

    attempt_id: str
    cell: str
    task_id: str
    sample_index: int
    model: str
    calls: list[Call] = field(default_factory=list)
    """In the order in which they ended."""
    torn: bool = False
    """A line of it cannot be read, as after a kill in mid-write. Its digest leaves that out."""
    earlier_digests: list[str] = field(default_factory=list)
    """What its digest was each time that a judge began to add to it."""
    hashed: Any = field(default_factory=hashlib.sha256, repr=False)

    @property
    def digest(self) -> str:
        return str(self.hashed.hexdigest())


_decode = msgspec.json.Decoder(AttemptHeading | _Line).decode


def read(run_dir: Path, path: str) -> list[LoggedAttempt]:
    """The attempts in a log, in the order in which they began. A missing log has none."""
    return parse(read_bytes(run_dir / path))


def calls_of(run_dir: Path, record: Record) -> list[Call]:
    """The calls of the attempt that the record is of."""
    attempts = read(run_dir, record.wire_log) if record.wire_log else []
    return [call for one in attempts if one.attempt_id == record.attempt_id for call in one.calls]


def last_tries(calls: Iterable[Call]) -> list[Call]:
    """Each call as it was last tried, in the order of asking, with the judge's at the end."""
    found = {(call.role == "judge", call.call_index): call for call in calls}
    return [call for _, call in sorted(found.items())]


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def parse(data: bytes) -> list[LoggedAttempt]:
    attempts: dict[str, LoggedAttempt] = {}
    current: LoggedAttempt | None = None
    unpacker = Unpacker()
    for text in data.splitlines():
        try:
            line = _decode(text)
            if isinstance(line, AttemptHeading):
                named = LoggedAttempt(**msgspec.structs.asdict(line))
                current, unpacker = attempts.setdefault(line.attempt_id, named), Unpacker()
                current.earlier_digests += [] if current is named else [current.digest]
            elif current:
                current.calls.append(_unpacked(line, unpacker))
        except (msgspec.MsgspecError, ValueError, LookupError, TypeError, RecursionError):
            # The lines up to the next heading may refer to what this one held.
            if current:
                current.torn = True
            current = None
        if current:
            current.hashed.update(text + b"\n")
    return list(attempts.values())


def _unpacked(line: _Line, unpacker: Unpacker) -> Call:
    unpacker.add(line.texts, line.parts)
    call = msgspec.convert(unpacker.unpack(line.call), Call)
    call.request = {
        name: unpacker.sequence(value) if isinstance(value, list) else unpacker.parts[value]
        for name, value in line.request.items()
    }
    call.request = call.request.pop("", {}) | call.request
    return call


class Writer:
    """Adds one attempt's calls to a log. `earlier` is what the log already holds."""

    def __init__(
        self, heading: AttemptHeading, earlier: bytes, append: Callable[[bytes], None]
    ) -> None:
        self._append = append
        self._packer = Packer()
        self._heading = json_line(heading)
        self._mend = b"\n" if earlier and not earlier.endswith(b"\n") else b""
        self.attempts = parse(earlier) if earlier else []
        """All of the log's, with no request or reply in the calls that this writer adds."""
        known = (a for a in self.attempts if a.attempt_id == heading.attempt_id)
        self.attempt = next(known, None) or LoggedAttempt(**msgspec.structs.asdict(heading))
        if self.attempt not in self.attempts:
            self.attempts.append(self.attempt)
        self._written: list[bytes] = []
        self._closed = False

    def calls(self) -> list[Call]:
        """Those that this writer has added, whole."""
        return [call for attempt in parse(b"".join(self._written)) for call in attempt.calls]

    def add(self, call: Call) -> None:
        """Raises OSError, after which it takes no more."""
        if self._closed:
            return
        packer, request, reply = self._packer, call.request, call.reply
        lists = {name: value for name, value in request.items() if name and _is_list(value)}
        packed: Json = {"": packer.part({n: v for n, v in request.items() if n not in lists})}
        packed |= {name: packer.sequence(value) for name, value in lists.items()}
        bare = msgspec.structs.replace(call, request={}, reply=None)
        fields = msgspec.to_builtins(bare)
        fields["usage"] = {k: n for k, n in fields.get("usage", {}).items() if n is not None}
        fields = packer.pack(fields if reply is None else fields | {"reply": reply})
        texts, parts = packer.take_new()
        self._write(redact(json_line(_Line(texts=texts, parts=parts, call=fields, request=packed))))
        bare.reply = None if reply is None else {}
        self.attempt.calls.append(bare)

    def close(self) -> None:
        """Name the attempt in the log even if it made no call, and take no more."""
        if self._heading and not self._closed:
            self._write(b"")
        self._closed = True

    def _write(self, line: bytes) -> None:
        self._closed = True
        self._append(self._mend + self._heading + line)
        self._written.append(self._heading + line)
        self.attempt.hashed.update(self._written[-1])
        self._mend, self._heading, self._closed = b"", b"", False


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def append(file: Path, data: bytes) -> None:
    """Add to a log, making its folder if need be. It survives a kill, though not a power cut."""
    try:
        out = file.open("ab")
    except FileNotFoundError:
        file.parent.mkdir(parents=True, exist_ok=True)
        out = file.open("ab")
    with out:
        out.write(data)


def spending(attempts: Iterable[LoggedAttempt]) -> list[Spent]:
    """What these attempts used of each model. A reply that several of them had counts once."""
    totals: dict[tuple[str, str], Spent] = {}
    for call in (call for attempt in attempts for call in attempt.calls):
        if call.reused_from == THIS_RUN or not (
            call.answered or call.unmetered or call.usage != Usage()
        ):
            continue
        fresh = Spent(role="app" if call.app else call.role, model=call.name)
        spent = totals.setdefault((fresh.role, call.name), fresh)
        spent.unmetered += call.unmetered
        if call.reused_from:
            spent.reused, spent.reused_usage = spent.reused + 1, spent.reused_usage + call.usage
        elif call.answered or call.usage != Usage():
            spent.requests, spent.usage = spent.requests + 1, spent.usage + call.usage
    return list(totals.values())
