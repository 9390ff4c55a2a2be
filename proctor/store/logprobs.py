"""An attempt's logprobs on disk: one compact file, and AlphaDiana's two sidecars on request.

The compact file is a series of frames, each with its length in four bytes before it. A frame is
the MessagePack of a call's index, the zlib of the JSON of its texts, and its logprobs as
little-endian doubles. Each token has a list of texts: its own, then its candidates'.
"""

import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from operator import mul
from pathlib import Path

import msgspec
from msgspec import Struct

from proctor.core.files import escape_line_breaks, file_in_run
from proctor.core.record import Record
from proctor.core.redaction import redact

INT16_SCALE = 32767
CANDIDATES = 20
"""How many of a token's candidates its entropy is taken over."""
# Stands for "no chance", as it does at OpenAI and vLLM, where JSON has no -Infinity.
FLOOR = -9999.0


class Candidate(Struct, gc=False):
    token: str | None = ""
    logprob: float | None = None


class Token(Struct, gc=False):
    token: str | None = ""
    logprob: float | None = None
    top_logprobs: list[Candidate] | None = None


class _Line(Token, gc=False):
    call_index: int = 0


def frame(call_index: int, tokens: Sequence[Token]) -> tuple[bytes, list[float]]:
    """Some tokens of one call as they are stored, and the entropy of each."""
    texts, entropies = [], []
    values: list[float | None] = []
    for token in tokens:
        top = token.top_logprobs or ()
        logprobs = [candidate.logprob for candidate in top]
        texts.append([token.token, *[candidate.token for candidate in top]])
        values.append(token.logprob)
        values += logprobs
        entropies.append(_softmax(logprobs[:CANDIDATES])[2])
    try:
        numbers = struct.pack(f"<{len(values)}d", *values)
    except struct.error:
        numbers = struct.pack(f"<{len(values)}d", *(math.nan if v is None else v for v in values))
    packed = zlib.compress(redact(msgspec.json.encode(texts)), 1)
    body = msgspec.msgpack.encode([call_index, packed, numbers])
    return len(body).to_bytes(4) + body, entropies


def _softmax(logprobs: Sequence[float | None]) -> tuple[list[float], float, float]:
    """Each candidate's weight, their sum, and the entropy in nats."""
    if not logprobs:
        return [], 1.0, 0.0
    logits = [one if one is not None and FLOOR < one < math.inf else FLOOR for one in logprobs]
    top = max(logits)
    logits = [one - top for one in logits]
    weights = list(map(math.exp, logits))
    total = sum(weights)
    return weights, total, max(0.0, math.log(total) - sum(map(mul, weights, logits)) / total)


def read(path: Path) -> Iterator[tuple[int, Token]]:
    """Each token of a compact file or a sidecar, with its call's index, as far as it is whole."""
    try:
        with path.open("rb") as file:
            if file.peek(1).startswith(b"{"):
                lines = map(msgspec.json.Decoder(_Line).decode, file)
                yield from (
                    (n.call_index, Token(n.token, n.logprob, n.top_logprobs)) for n in lines
                )
            while size := int.from_bytes(file.read(4)):
                yield from tokens_in(file.read(min(size, path.stat().st_size)))
    except (OSError, msgspec.DecodeError, zlib.error, struct.error):
        return


def tokens_in(body: bytes) -> Iterator[tuple[int, Token]]:
    """Those of one frame, which is given without its length."""
    call_index, packed, numbers = msgspec.msgpack.decode(body, type=tuple[int, bytes, bytes])
    values = (None if math.isnan(one) else one for (one,) in struct.iter_unpack("<d", numbers))
    for texts in msgspec.json.decode(zlib.decompress(packed), type=list[list[str | None]]):
        own, *top = (Candidate(text, next(values, None)) for text in texts)
        yield call_index, Token(own.token, own.logprob, top)


def of_record(run_dir: Path, record: Record) -> Iterator[tuple[int, Token]]:
    """An attempt's tokens."""
    path = file_in_run(run_dir, record.logprobs_file or record.logprobs_path)
    return read(path) if path else iter(())


def write_sidecars(tokens: Iterator[tuple[int, Token]], floats: Path, ints: Path) -> None:
    """A line for each token: in one file its logprobs, and in the other its shares of 32,767."""
    for path in (floats, ints):
        path.parent.mkdir(parents=True, exist_ok=True)
    with floats.open("wb") as float_file, ints.open("wb") as int_file:
        for index, (call_index, token) in enumerate(tokens):
            top = token.top_logprobs or []
            weights, total, entropy = _softmax([one.logprob for one in top[:CANDIDATES]])
            shares = [
                {"token": one.token, "prob_i16": round(weight / total * INT16_SCALE)}
                for one, weight in zip(top, weights, strict=False)
            ]
            for file, own in (
                (float_file, {"logprob": token.logprob, "top_logprobs": top}),
                (int_file, {"top20": shares, "entropy_nats": entropy}),
            ):
                line = {"token_index": index, "token": token.token, **own, "call_index": call_index}
                file.write(escape_line_breaks(msgspec.json.encode(line)) + b"\n")
