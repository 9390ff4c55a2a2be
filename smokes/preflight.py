"""Asking the model, from inside a sandbox, to show that it sees images."""

import base64
import dataclasses
import random

import msgspec

from proctor.api.sandbox import Runtime
from proctor.core.errors import ProctorError, ProviderError
from proctor.core.record import Json
from proctor.options import Options
from proctor.options.model import PROTOCOL
from proctor.options.run import TASK_TIMEOUT
from proctor.store.readiness import Stage
from proctor.witness.calls import ModelCalls
from proctor.witness.preflight import LEAST_IMAGE_TOKENS, QUESTION, number_picture
from proctor.witness.protocols import RequestSettings
from proctor.witness.reply import Reply
from proctor.witness.upstream import Upstream

from .options import PREFLIGHT_THINKING, REMOTE_IMAGE_URL

MAX_TOKENS = 8192
# A small model may misread once. A blind one guesses one of three numbers once in 3,000 runs.
PICTURES = 3

_CLIENT = """
import os, sys, urllib.request as web
headers = {"Authorization": "Bearer " + os.environ["KEY"], "Content-Type": "application/json"}
request = web.Request(os.environ["URL"], sys.stdin.buffer.read(), headers)
web.build_opener(web.ProxyHandler({})).open(request).read()
"""


async def preflight(runs_upstream: Upstream, runtime: Runtime, options: Options) -> Stage:
    upstream = Upstream(runs_upstream.endpoint, _settings(runs_upstream.settings, options))
    probe = _Probe(upstream, runtime, options)
    try:
        await probe.try_data_url()
        note = await probe.try_remote_url()
    except ProctorError as error:
        return Stage(passed=False, message=str(error), evidence=probe.evidence)
    finally:
        await upstream.close()
    return Stage(passed=True, message=note, evidence=probe.evidence)


def _settings(settings: RequestSettings, options: Options) -> RequestSettings:
    """The run's settings, with room to think unless they say otherwise."""
    sampling = settings.sampling
    template = sampling.get("chat_template_kwargs", {})
    # The field is open servers' own, and the vendors of the other protocols refuse it.
    if options[PREFLIGHT_THINKING] and options[PROTOCOL] == "chat" and isinstance(template, dict):
        sampling = sampling | {"chat_template_kwargs": {"enable_thinking": True} | template}
    return dataclasses.replace(
        settings, sampling=sampling, max_tokens=settings.max_tokens or MAX_TOKENS
    )


class _Probe:
    def __init__(self, upstream: Upstream, runtime: Runtime, options: Options) -> None:
        self._upstream, self._runtime, self._options = upstream, runtime, options
        self.evidence: Json = {"max_tokens": upstream.settings.max_tokens}

    async def try_data_url(self) -> None:
        tries = self.evidence["data_url"] = []
        for number in random.SystemRandom().sample(range(1000, 10000), PICTURES):
            encoded = base64.b64encode(number_picture(number)).decode()
            reply = await self._ask(QUESTION, f"data:image/png;base64,{encoded}")
            tries.append({"number": number, "reply": reply.text[:200]})
            if str(number) in f"{reply.text}|{reply.reasoning}".replace(",", "").replace(" ", ""):
                return
        said = f"Shown the number {number}, the model said {reply.text[:60]!r}."
        if reply.finish_reason == "length" and not reply.text.strip():
            raise ProctorError(f"{said} It ran out of tokens first. Raise --max-tokens.")
        if await self._image_tokens(QUESTION, reply) >= LEAST_IMAGE_TOKENS:
            raise ProctorError(
                f"The model cannot read a plain picture, although the server counts it. {said} "
                "Check the server's image processor and chat template."
            )
        raise ProctorError(
            f"The server answers but drops images. {said} Serve a vision model with image input "
            "turned on."
        )

    async def try_remote_url(self) -> str:
        """Returns a note if this could not be checked."""
        url, question = self._options[REMOTE_IMAGE_URL], "Describe the image in one sentence."
        self.evidence["remote_url"] = "not_checked"
        if not url:
            return "A remote image_url was not checked. Give one with --remote-image-url."
        try:
            reply = await self._ask(question, url)
        except ProviderError as error:
            raise ProctorError(
                f"The server did not take --remote-image-url: {error}. Give a URL that it can "
                "fetch, or leave the option out: Proctor's own runs send data URLs."
            ) from error
        if reply.usage.prompt_tokens is None:
            return "A remote image_url was accepted, but not checked: the server reports no usage."
        if await self._image_tokens(question, reply) < LEAST_IMAGE_TOKENS:
            raise ProctorError(
                "The server answers but drops a remote image_url: its prompt is no longer with "
                "the image than without. Let it fetch images, or leave out --remote-image-url."
            )
        self.evidence["remote_url"] = "counted"
        return ""

    async def _image_tokens(self, question: str, with_image: Reply) -> int:
        blind = await self._ask(question)
        return (with_image.usage.prompt_tokens or 0) - (blind.usage.prompt_tokens or 0)

    async def _ask(self, question: str, url: str = "") -> Reply:
        """One request by the way that an agent's takes. The reply is read at the witness."""
        content: list[Json] = [{"type": "text", "text": question}]
        content += [{"type": "image_url", "image_url": {"url": url}}] if url else []
        line = ModelCalls(self._upstream)
        request = {"model": line.model, "messages": [{"role": "user", "content": content}]}
        if url and not url.startswith("data:"):
            # No sandbox may have the provider fetch an address, so Proctor itself asks.
            return await line.complete(request)
        async with self._runtime.open("base", line) as sandbox:
            self.evidence["container_engine"] = sandbox.info.engine
            self.evidence["container_id"] = sandbox.info.id
            done = await sandbox.run(
                ["python3", "-I", "-c", _CLIENT],
                stdin=msgspec.json.encode(request),
                env={"URL": f"{sandbox.base_url}/chat/completions", "KEY": sandbox.api_key},
                timeout=self._options[TASK_TIMEOUT],
            )
        if line.replies:
            return line.replies[-1]
        if isinstance(line.ended, ProviderError):
            raise self._explained(line.ended)
        if done.timed_out:
            raise ProviderError("No reply came within --task-timeout", reason="silent")
        cause = done.stderr.decode(errors="replace").strip()[-300:]
        raise ProctorError(f"The sandbox cannot reach the witness: {cause}. Run `proctor env`.")

    def _explained(self, error: ProviderError) -> ProviderError:
        message = str(error)
        if error.reason in ("no_vision", "image_rejected"):
            message = f"The server rejects images: {message}"
        elif "chat_template_kwargs" in message and self._options[PREFLIGHT_THINKING]:
            message += " The preflight sent that to turn thinking on: use --no-preflight-thinking."
        elif error.reason == "context_overflow":
            message += f" The preflight allows {self.evidence['max_tokens']} output tokens: "
            message += "set a lower --max-tokens."
        return ProviderError(message, reason=error.reason)
