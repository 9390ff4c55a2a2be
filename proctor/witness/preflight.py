"""Checks of a server before a run's first request.

Some drop images and still answer 200, and one may have other weights than when the run began.
"""

import asyncio
import base64
import contextlib
import io
import random
import re
import string
from collections.abc import Sequence
from pathlib import Path

import msgspec

from proctor.core.record import Json, Record
from proctor.options.models import folder_name
from proctor.store import wire_log
from proctor.store.logprobs import Token
from proctor.store.packing import with_texts_replaced
from proctor.witness import protocols, server_signs
from proctor.witness.calls import ModelCalls
from proctor.witness.replay import TRANSPORT
from proctor.witness.reply import Reply
from proctor.witness.upstream import Upstream

QUESTION = "What number is written in the image? Reply with its digits only."
# A server that drops an image may still leave a separator or a placeholder in its place.
LEAST_IMAGE_TOKENS = 16
_REQUESTS_REPEATED = 3
_PURPOSE = {"X-Proctor-Purpose": "preflight"}
"""So that a server's log tells these repeats from a row that was asked twice."""
_STORED_IMAGE = re.compile(r'"((data:[\w/+.-]+;base64,|)(images/[0-9a-f]{64}\.?\w*))"')


def number_picture(number: int) -> bytes:
    """A PNG of the number, large enough for the smallest vision models."""
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (512, 256), "white")
    font = ImageFont.load_default(140)
    ImageDraw.Draw(picture).text((256, 128), str(number), fill="black", font=font, anchor="mm")
    png = io.BytesIO()
    picture.save(png, "PNG")
    return png.getvalue()


def file_name(model_name: str) -> str:
    """Where a run keeps the evidence for one of its models."""
    return (
        f"image_preflight-{folder_name(model_name)}.json" if model_name else "image_preflight.json"
    )


async def ask_about(calls: ModelCalls, urls: Sequence[str], **parameters: object) -> Reply:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    # No cache holds this opening, so a server that leaves cached input out still counts it all.
    opening = "".join(random.SystemRandom().choices(string.ascii_lowercase, k=8))
    content = [{"type": "text", "text": f"({opening}) {QUESTION}"}, *images]
    return await calls.complete({"messages": [{"role": "user", "content": content}], **parameters})


async def check_vision(upstream: Upstream) -> Json:
    """The evidence, with `status` one of `read`, `counted` and `dropped`. Raises ProviderError."""
    number = random.SystemRandom().randrange(1000, 10000)
    url = "data:image/png;base64," + base64.b64encode(number_picture(number)).decode()
    calls = ModelCalls(upstream)
    seen = await ask_about(calls, [url])
    # The number may come late in a long reply.
    at = max(0, seen.text.find(str(number)) - 150)
    evidence: Json = {"number": number, "reply": seen.text[at : at + 200]}
    evidence["prompt_tokens_with_image"] = seen.usage.prompt_tokens
    if status_of(evidence) != "read":
        evidence["prompt_tokens_without_image"] = (await ask_about(calls, [])).usage.prompt_tokens
    return evidence | {"status": status_of(evidence)}


def status_of(evidence: Json) -> str:
    """What the evidence shows, whatever status it claims."""
    said = str(evidence.get("reply", "")).replace(",", "").replace(" ", "")
    if isinstance(number := evidence.get("number"), int) and number >= 1000 and str(number) in said:
        return "read"
    counts = [evidence.get(f"prompt_tokens_{kind}_image") for kind in ("with", "without")]
    seen, blind = counts
    grew = isinstance(seen, int) and isinstance(blind, int) and seen - blind >= LEAST_IMAGE_TOKENS
    return "counted" if grew else "dropped"


def explain_dropped(evidence: Json) -> str:
    return (
        f"The server answers but does not take in images. Shown the number {evidence['number']}, "
        f"the model said {evidence['reply'][:60]!r}, and the prompt counted "
        f"{evidence['prompt_tokens_with_image']} tokens with the picture and "
        f"{evidence['prompt_tokens_without_image']} without. Serve a vision model with image "
        "input turned on."
    )


async def changes_since(upstream: Upstream, run_dir: Path, saved: Sequence[Record]) -> str:
    """How the server has changed, by its answers to a few short saved requests. Raises Fault."""
    asked = []
    for record in saved:
        calls = wire_log.calls_of(run_dir, record)
        call = next((call for call in calls if call.role == "model" and call.answered), None)
        if call and call.usage.prompt_tokens and not (call.reused_from or call.app):
            asked.append((call, record))
    asked.sort(key=lambda pair: pair[0].usage.prompt_tokens or 0)
    pairs = []
    for call, record in asked[:_REQUESTS_REPEATED]:
        fields = protocols.get(call.protocol).limit_fields
        body = {k: v for k, v in call.request.items() if k not in (*fields, *TRANSPORT)}
        body = with_texts_replaced(body, await asyncio.to_thread(_pictures, run_dir, call))
        tokens: list[Token] = []
        wanted = tokens.extend if call.logprobs else None
        reply = await upstream.ask_briefly(
            protocols.Request(body, call.protocol, headers=_PURPOSE), wanted
        )
        now = server_signs.Sign(reply.usage, next(iter(tokens), None))
        pairs.append((server_signs.sign_of(run_dir, record, call), now))
    return " ".join(finding.message for finding in server_signs.differences(pairs))


def _pictures(run_dir: Path, call: wire_log.Call) -> dict[str, str]:
    """What was sent, for each text in which the log has the path of an image."""
    texts = {}
    for whole, start, path in _STORED_IMAGE.findall(msgspec.json.encode(call.request).decode()):
        with contextlib.suppress(OSError):
            texts[whole] = start + base64.b64encode((run_dir / path).read_bytes()).decode()
    return texts
