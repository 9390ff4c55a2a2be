"""One sandbox through ROCK's SDK, with every result checked.

The SDK raises bare Exceptions for some failures, returns a flag for others, and hides the rest.
"""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rock
from rock.actions import Command, UploadMode
from rock.sdk.sandbox.client import Sandbox
from rock.sdk.sandbox.config import SandboxConfig

from proctor.core.errors import SandboxError

_EXECUTE_SECONDS = 120
_TRIES = 4
# With any of these, no other attempt could start either.
_HOPELESS = re.compile(
    r"image_pull|connection attempts failed|Name or service|'40[134] |exceeds the maximum"
)

# The SDK logs each failure to the root logger, with a traceback, and then raises it anyway.
logging.getLogger().addFilter(lambda record: not record.pathname.startswith(rock.__path__[0]))


class Client:
    def __init__(self, url: str, name: str, **settings: Any) -> None:
        self.url = url.rstrip("/")
        self.name = name
        key = os.environ.get("ROCK_API_KEY", "").strip()
        headers = {"XRL-Authorization": f"Bearer {key}"} if key else {}
        self._sdk = Sandbox(
            SandboxConfig(base_url=self.url, sandbox_id=name, extra_headers=headers, **settings)
        )

    @property
    def id(self) -> str:
        return str(self._sdk.sandbox_id or self.name)

    async def start(self) -> None:
        try:
            with _doing("start a sandbox"):
                await self._sdk.start()
        except SandboxError as error:
            error.permanent = bool(_HOPELESS.search(str(error)))
            if "image_pull" in str(error):
                raise SandboxError(
                    f"ROCK's workers cannot get the image {self._sdk.config.image}. Push it to a "
                    "registry that they reach, and name it with --sandbox-image NAME=IMAGE.",
                    reason="image_missing",
                    permanent=True,
                ) from error
            raise

    async def status(self) -> Any:
        """Asking also puts off the moment at which ROCK clears an idle sandbox away."""
        with _doing("tell a sandbox's state"):
            return await self._sdk.get_status(include_all_states=True)

    async def shell(self, script: str) -> str:
        """Run brief shell code that is safe to repeat, and return what it printed."""
        command = Command(command=["/bin/sh", "-c", script], timeout=_EXECUTE_SECONDS)
        for tries_left in reversed(range(_TRIES)):
            try:
                with _doing("run a command"):
                    done = await self._sdk.execute(command)
                break
            except SandboxError:
                # One lost request among the hundreds of a long attempt must not end it.
                if not tries_left:
                    raise
                await asyncio.sleep(2 ** (_TRIES - tries_left - 2))
        if done.exit_code != 0:
            raise SandboxError(
                f"A command of Proctor's own ended with exit code {done.exit_code} on ROCK: "
                f"{done.stderr.strip()[-500:]}. The image needs bash, coreutils, grep and setsid."
            )
        return str(done.stdout)

    async def upload(self, path: str, data: bytes) -> None:
        with _doing("upload a file"), tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "upload")
            source.write_bytes(data)
            # Left to itself, the SDK sends a large file by way of object storage.
            result = await self._sdk.upload_by_path(source, path, upload_mode=UploadMode.DIRECT)
            if not result.success:
                raise RuntimeError(result.message)

    async def stop(self) -> bool:
        """Whether the sandbox is known to be gone."""
        for _ in range(2):
            try:
                # A start that was cancelled, or another process's, left the SDK without an id.
                if not self._sdk.sandbox_id:
                    with _doing("find a sandbox"):
                        await self._sdk.attach(self.name)
                await self._sdk.stop()
                if (await self.status()).state not in ("pending", "running"):
                    return True
            except SandboxError as error:
                if "not found" in str(error):
                    return True
        return False


@contextmanager
def _doing(goal: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The SDK's message may repeat the whole request, and has the cause at its end.
        text = re.sub(r"(?s)\{'command': .*'env': None\}", "", str(error)) or type(error).__name__
        cause = text if len(text) < 600 else f"{text[:300]} ... {text[-300:]}"
        raise SandboxError(
            f"ROCK cannot {goal}: {cause}. Check --rock-url, $ROCK_API_KEY and ROCK's own log."
        ) from error
