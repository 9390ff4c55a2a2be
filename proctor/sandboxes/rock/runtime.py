"""A ROCK sandbox's life: starting it, keeping it alive, leading it to the witness, stopping it."""

from __future__ import annotations

import asyncio
import importlib
import ipaddress
import secrets
import shlex
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from proctor.api.sandbox import Runtime, Sandbox, SandboxInfo
from proctor.core.errors import SandboxError
from proctor.options.run import TASK_TIMEOUT
from proctor.options.sandbox import MIB, ROCK_CALLBACK, ROCK_URL, SANDBOX_CPUS, SANDBOX_MEMORY
from proctor.sandboxes import images, owner
from proctor.sandboxes.rock.commands import RockSandbox
from proctor.sandboxes.shell import shielded

if TYPE_CHECKING:
    from proctor.sandboxes.rock.client import Client
    from proctor.witness.calls import ModelCalls

HEARTBEAT_SECONDS = 60.0
_START_SECONDS = 600
_STOP_SECONDS = 60.0
_NOTE = "rock-sandbox"
_WARNING = (
    "ROCK decides a sandbox's network and privileges, which by default are open, and it ignores "
    "--sandbox-processes."
)


class Rock(Runtime):
    name = "rock"
    _swept = False

    @asynccontextmanager
    async def open(self, image: str, calls: ModelCalls | None) -> AsyncIterator[Sandbox]:
        reference, _ = images.resolve(image, self.options)
        client = await self._client(
            f"proctor-{secrets.token_hex(8)}",
            image=reference,
            cpus=self.options[SANDBOX_CPUS],
            memory=f"{self.options[SANDBOX_MEMORY] // MIB}m",
            startup_timeout=_START_SECONDS,
            # Even without heartbeats this outlasts the attempt, and it bounds an orphan's life.
            auto_clear_seconds=int(self.options[TASK_TIMEOUT]) + _START_SECONDS,
            disk=None,
        )
        await self._sweep()
        async with AsyncExitStack() as stack:
            # ROCK has no labels, so a note in a folder that names its owner takes their place.
            note = owner.make_folder() / _NOTE
            stack.push_async_callback(lambda: shielded(_stop(client, note)))
            note.write_text(f"{client.url} {client.name}")
            try:
                await client.start()
            except SandboxError as error:
                if error.permanent:  # Nothing was started, so no later run has to look for it.
                    stack.callback(owner.remove_folder, note.parent)
                raise
            stack.callback(asyncio.create_task(_keep_alive(client)).cancel)
            sandbox = RockSandbox(self.options, client)
            sandbox.info = SandboxInfo(
                self.name,
                client.id,
                image=reference,
                image_digest=reference.partition("@")[2],
                network=True,
                warnings=(_WARNING,),
            )
            await client.shell(f"mkdir -p {sandbox.workspace} {sandbox.home}")
            if calls is not None:
                await stack.enter_async_context(self._witness(sandbox, client, calls))
            yield sandbox

    async def _client(self, name: str, **settings: Any) -> Client:
        if not self.options[ROCK_URL]:
            raise _missing("--runtime rock needs the service's address. Give it with --rock-url.")
        try:
            # The import takes a second, which the other attempts on this loop should not wait for.
            await asyncio.to_thread(importlib.import_module, "proctor.sandboxes.rock.client")
        except ImportError as error:
            raise _missing(
                f"ROCK's SDK cannot be loaded ({error}). Install Proctor with its `rock` extra."
            ) from error
        from proctor.sandboxes.rock.client import Client

        return Client(self.options[ROCK_URL], name, **settings)

    async def _sweep(self) -> None:
        if self._swept:
            return
        self._swept = True
        stopping = []
        for note in (folder / _NOTE for folder in owner.abandoned_folders()):
            with suppress(OSError):
                url, _, name = note.read_text().rpartition(" ")
                if url == self.options[ROCK_URL].rstrip("/"):
                    stopping.append(_stop(await self._client(name), note))
        await asyncio.gather(*stopping)

    @asynccontextmanager
    async def _witness(
        self, sandbox: Sandbox, client: Client, calls: ModelCalls
    ) -> AsyncIterator[None]:
        from proctor.witness.server import serve_tcp

        host = self.options[ROCK_CALLBACK]
        async with AsyncExitStack() as stack:
            try:
                host = host or await _address_facing(client)
                port, sandbox.api_key = await stack.enter_async_context(serve_tcp(calls, host))
            except OSError as error:
                raise _unreachable(f"The witness cannot listen on {host!r} ({error}).") from error
            # Otherwise the agent's connection errors would look like its own failure.
            connect = shlex.quote(f": </dev/tcp/{host}/{port}")
            if await client.shell(f"timeout 20 bash -c {connect} || echo no"):
                raise _unreachable(f"ROCK's sandbox cannot reach the witness at {host}:{port}.")
            sandbox.base_url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
            yield


async def _address_facing(client: Client) -> str:
    host = urlsplit(client.url).hostname
    found = await asyncio.get_running_loop().getaddrinfo(host, 9, type=socket.SOCK_DGRAM)
    family, kind, _, _, target = min(found, key=lambda each: each[0] != socket.AF_INET)
    with socket.socket(family, kind) as probe:
        probe.connect(target)  # This only chooses a route: nothing is sent.
        address = str(probe.getsockname()[0])
    if ipaddress.ip_address(address).is_loopback:
        # ROCK runs on this machine, and knows an address of it that its containers can use.
        return str((await client.status()).host_ip)
    return address


async def _keep_alive(client: Client) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        with suppress(SandboxError):  # The attempt's own next command reports a lost sandbox.
            await client.status()


async def _stop(client: Client, note: Path) -> None:
    """The note stays if the sandbox may still be there, so that the next run tries again."""
    with suppress(TimeoutError):
        if await asyncio.wait_for(client.stop(), _STOP_SECONDS):
            await asyncio.to_thread(owner.remove_folder, note.parent)


def _missing(message: str) -> SandboxError:
    return SandboxError(message, reason="engine_missing", permanent=True)


def _unreachable(problem: str) -> SandboxError:
    return SandboxError(
        f"{problem} Give --rock-callback an address of this machine that sandboxes can reach, "
        "and let them in on any port.",
        reason="witness_unreachable",
        permanent=True,
    )
