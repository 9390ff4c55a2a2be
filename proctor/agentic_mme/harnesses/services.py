"""Requests to Serper, ImgBB and Jina Reader."""

import asyncio
import base64
import os
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from proctor import AttemptError, Json, Options, ProctorError
from proctor.agentic_mme.options import IMGBB_URL, JINA_URL, SERPER_URL
from proctor.toolkit import redact, route_to

from .tool import ToolError

TIMEOUT = 45
PAUSES = (5.0, 10.0)
"""Seconds before each retry, unless the service names its own."""
LONGEST_PAUSE = 60
MAX_BYTES = 4_000_000
# Lens fetches an upload at once, and the benchmark's images should not stay on a public host.
UPLOAD_SECONDS = 600

_KEYS = {"Serper": "SERPER_API_KEY", "ImgBB": "IMGBB_API_KEY", "Jina Reader": "JINA_API_KEY"}


def _key(service: str) -> str:
    return os.environ.get(_KEYS[service], "").strip()


def _is_about_the_account(service: str, status: int, body: str) -> bool:
    if service == "Jina Reader":
        # It passes on a site's own 403.
        return status in (401, 402) and bool(_key(service))
    # Both others answer 400 when the credit is spent or the key is wrong.
    named = any(words in body.lower() for words in ("not enough credits", "api v1 key"))
    return status in (401, 402, 403) or (status == 400 and named)


def _may_pass(service: str, status: int, body: str) -> bool:
    # ImgBB words its rate limit as a 400, and Jina sheds callers that have no key with a 401.
    limited = status == 400 and service == "ImgBB" and "rate limit" in body.lower()
    shed = status == 401 and service == "Jina Reader"
    return limited or shed or status >= 500 or status in (408, 429)


class Services:
    """A passing fault raises ToolError. A bad key stops the run, as it would skew every task."""

    def __init__(self, options: Options) -> None:
        if missing := [_KEYS[service] for service in ("Serper", "ImgBB") if not _key(service)]:
            raise ProctorError(
                f"Retrieval needs {' and '.join(missing)} in the environment. Set that, or use "
                "recorded results with --retrieval replay."
            )
        self._serper = options[SERPER_URL].rstrip("/")
        self._imgbb = options[IMGBB_URL].rstrip("/")
        self._jina = options[JINA_URL].rstrip("/")
        urls = (self._serper, self._imgbb, self._jina)
        self._routes = dict(zip(_KEYS, map(route_to, urls), strict=True))

    async def search(self, request: Json) -> Json:
        fixed = {"autocorrect": True, "page": 1, "type": "search"}
        return await self._ask_serper("search", request | fixed)

    async def lens(self, image: bytes) -> Json:
        query = {"key": _key("ImgBB"), "expiration": UPLOAD_SECONDS}
        form = {"image": base64.b64encode(image).decode("ascii")}
        body = await self._send("ImgBB", "POST", f"{self._imgbb}/1/upload", params=query, data=form)
        uploaded = _object("ImgBB", body).get("data")
        if not (isinstance(uploaded, dict) and isinstance(uploaded.get("url"), str)):
            raise ToolError("ImgBB took the image but gave no address for it.")
        return await self._ask_serper("lens", {"url": uploaded["url"], "page": 1, "num": 5})

    async def page(self, url: str) -> Json:
        headers = {"Authorization": f"Bearer {key}"} if (key := _key("Jina Reader")) else {}
        # Already encoded, so that the page's own address reaches the reader unchanged.
        address = URL(f"{self._jina}/" + quote(url, safe="%/:?&=@+,;$!*'()~"), encoded=True)
        body = await self._send("Jina Reader", "GET", address, headers=headers)
        return {"url": url, "text": body.decode(errors="replace")}

    async def _ask_serper(self, path: str, payload: Json) -> Json:
        headers = {"X-API-KEY": _key("Serper")}
        body = await self._send(
            "Serper", "POST", f"{self._serper}/{path}", headers=headers, json=payload
        )
        return _object("Serper", body)

    async def _send(self, service: str, method: str, url: str | URL, **settings: Any) -> bytes:
        settings |= self._routes[service]
        for pause in (*PAUSES, None):
            try:
                status, asked_pause, body = await _request(method, url, settings)
            except (aiohttp.ClientError, TimeoutError) as error:
                # The error's own text may hold the URL, and ImgBB's key is part of that.
                problem, asked_pause = f"{service} cannot be reached ({type(error).__name__})", None
            else:
                if 200 <= status < 300:
                    return body
                said = " ".join(body.decode(errors="replace").split())[:300]
                problem = f"{service} answered HTTP {status}: {said}"
                if _is_about_the_account(service, status, said):
                    raise AttemptError(
                        f"{problem}. Check {_KEYS[service]} and the account's credit, then resume.",
                        reason="retrieval_refused",
                        permanent=True,
                    )
                if not _may_pass(service, status, said):
                    break
            if pause is not None:
                await asyncio.sleep(
                    pause if asked_pause is None else min(asked_pause, LONGEST_PAUSE)
                )
        raise ToolError(problem)


def _object(service: str, body: bytes) -> Json:
    try:
        return msgspec.json.decode(body, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ToolError(f"{service} sent a reply that is not a JSON object.") from None


async def _request(method: str, url: str | URL, settings: Json) -> tuple[int, int | None, bytes]:
    """The status, the Retry-After seconds if any, and the start of the body without any key."""
    timeout = aiohttp.ClientTimeout(total=TIMEOUT)
    async with (
        aiohttp.ClientSession(timeout=timeout) as session,
        # Headers go on the request: a session's own are also sent to a proxy.
        # A redirect would carry the key to another host.
        session.request(method, url, allow_redirects=False, **settings) as response,
    ):
        body = bytearray()
        while len(body) < MAX_BYTES and (piece := await response.content.read(2**16)):
            body += piece
        after = response.headers.get("Retry-After", "").strip()
        return response.status, int(after) if after.isdecimal() else None, redact(bytes(body))
