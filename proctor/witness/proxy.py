"""The HTTP proxy that is a sandbox's only way out. It notes every connection, and adds no key."""

import asyncio
import base64
import re
import socket
import ssl
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from proctor.core import hosts
from proctor.core.hosts import Phase
from proctor.core.record import Connection
from proctor.core.redaction import redact_text
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import evaluated_names, helper_names, options_of
from proctor.options.sandbox import ALLOW_HOST
from proctor.witness import network
from proctor.witness.faults import Fault

MOST_CONNECTIONS = 20_000
"""For one attempt. Past it, nothing more leaves, so that all that did is in the record."""
_CONNECT_SECONDS = 30
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_TLS = b"\x16"
"""The first byte of a TLS connection."""
_MOST_GREETING_BYTES = 2**16
_NOT_WEB = "it spoke neither HTTP nor HTTPS"
_OF_THIS_HOP = (b"proxy-", b"connection:", b"keep-alive:", b"host:")


class _Refused(Exception):
    """The rules do not let the connection be made."""


class Proxy:
    """That of one phase of one attempt. `own` is the task's list of hosts, if it has one."""

    def __init__(
        self, options: Options, phase: Phase, own: Sequence[str] | None, log: list[Connection]
    ) -> None:
        self.phase, self._own, self._log = phase, own, log
        self.patterns = hosts.of_phase(options[ALLOW_HOST], phase)
        names = (*evaluated_names(options), *helper_names(options))
        urls = [options_of(options, name)[opt.BASE_URL] for name in names]
        urls += [options[opt.BASE_URL], options[opt.JUDGE_BASE_URL]]
        self._providers = {_place(urlsplit(url)) for url in urls if url}
        self._open: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serve(self, path: Path) -> AsyncIterator[None]:
        """Listen on a socket in a private folder. No connection outlasts this."""

        def accept(reader: StreamReader, writer: StreamWriter) -> None:
            self._open.add(task := asyncio.create_task(self._handle(reader, writer)))
            task.add_done_callback(self._open.discard)
            task.add_done_callback(lambda _: writer.close())

        server = await asyncio.start_unix_server(accept, path)
        path.chmod(0o666)
        try:
            yield
        finally:
            server.close()
            await asyncio.gather(
                *(t for t in list(self._open) if t.cancel()), return_exceptions=True
            )

    async def _handle(self, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            method, target, headers = await _read_head(reader)
            url = urlsplit(f"https://{target}" if method == "CONNECT" else target)
            host, port = _place(url)
            is_web = url.scheme == ("https" if method == "CONNECT" else "http")
            if not (is_web and _HOST.fullmatch(host)) or len(self._log) >= MOST_CONNECTIONS:
                raise _Refused
        except (_Refused, ValueError, OSError, EOFError):
            writer.write(_response(400, "Only HTTP and HTTPS can leave the sandbox."))
            return
        self._log.append(seen := Connection(host=redact_text(host), port=port, phase=self.phase))
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                far, by_proxy = await self._connect(seen, host, url)
        except (
            _Refused,
            OSError,
            Fault,
            EOFError,
            UnicodeError,
            asyncio.LimitOverrunError,
        ) as error:
            seen.allowed &= not isinstance(error, _Refused)
            seen.problem = redact_text(str(error)) or "it timed out"
            writer.write(_response(502 if seen.allowed else 403, f"{host}: {seen.problem}."))
            return

        def send(data: bytes) -> None:
            seen.sent += len(data)
            far[1].write(data)

        def receive(data: bytes) -> None:
            if not seen.received and re.match(rb"HTTP/\S+ [45]", data):
                seen.problem = f"HTTP {data[9:12].decode(errors='replace')}"
            seen.received += len(data)
            writer.write(data)

        try:
            place, first = url.netloc.rpartition("@")[2], b""
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                first, by_proxy = await reader.readexactly(1), None
            if first == _TLS:
                send(await _read_greeting(reader, host))
                sending = _copy(reader, send, far[1])
            else:
                if first:  # Some clients tunnel plain HTTP too.
                    method, target, headers = await _read_head(reader, first)
                    place = place.removesuffix(":80")
                head, kept = _passed_on(method, target, headers, place, by_proxy)
                send(head)
                # Only this one request goes on: another, behind it, could name any host.
                sending = _copy_body(reader, kept, send, far[1])
            upward = asyncio.create_task(sending)
            try:
                await _copy(far[0], receive, writer)
            finally:
                upward.cancel()
        except _Refused as error:
            seen.allowed, seen.problem = False, redact_text(str(error))
        except (OSError, EOFError):
            pass  # The client left before it had asked for anything.
        finally:
            far[1].close()

    async def _connect(
        self, seen: Connection, host: str, url: SplitResult
    ) -> tuple[tuple[StreamReader, StreamWriter], str | None]:
        """The streams, and the header to add if they lead to the user's own proxy."""
        port = seen.port
        if not hosts.matches(self.patterns, host, port):
            raise _Refused(hosts.NOT_THE_USERS)
        if self._own is not None and not hosts.matches(self._own, host, port):
            raise _Refused(hosts.NOT_THE_TASKS)
        addresses, through = await _addresses(host, port), network.proxy_for(url.geturl())
        for name in (name for name, own_port in self._providers if own_port == port):
            if name == host or set(addresses) & set(await _addresses(name, port)):
                raise _Refused("a model is reached only through the witness")
        if closed := [one for one in addresses if not hosts.may_connect(self.patterns, one, port)]:
            raise _Refused(
                f"it leads to {closed[0]}, a private address that --allow-host does not name"
            )
        if through and not (addresses or hosts.matches(self.patterns, host, port, exactly=True)):
            raise _Refused("its address cannot be checked, so --allow-host has to name it in full")
        seen.allowed = True
        if through:
            return await _by_proxy(urlsplit(through), url)
        error = OSError("its name cannot be resolved")
        # The address that was checked, since a second look-up could give another.
        for address in addresses:
            try:
                return await asyncio.open_connection(address, port), None
            except OSError as failure:
                error = failure
        raise error


async def _read_head(reader: StreamReader, read: bytes = b"") -> tuple[str, str, list[bytes]]:
    """An HTTP request's method, target and headers. `read` is what has been taken of it."""
    try:
        first = (read + await reader.readuntil(b"\r\n")).decode("ascii")
        method, target, version = first.split()
        if not (method.isalpha() and version.startswith("HTTP/1.")):
            raise ValueError
        rest = await reader.readexactly(2)
        rest += b"" if rest == b"\r\n" else await reader.readuntil(b"\r\n\r\n")
    except (ValueError, asyncio.LimitOverrunError):
        raise _Refused(_NOT_WEB) from None
    return method, target, rest.splitlines()[:-1]


def _passed_on(
    method: str, target: str, headers: list[bytes], place: str, by_proxy: str | None
) -> tuple[bytes, list[bytes]]:
    """A request's head, which can now name no host but `place`, and the headers that it kept."""
    path = re.sub(r"^\w+://[^/?]*", "", target)
    path = f"http://{place}" * (by_proxy is not None) + "/" * (not path.startswith("/")) + path
    kept = [line for line in headers if not line.lower().startswith(_OF_THIS_HOP)]
    own = f"{method} {path} HTTP/1.1\r\nHost: {place}\r\nConnection: close\r\n{by_proxy or ''}"
    return own.encode() + b"".join(line + b"\r\n" for line in kept) + b"\r\n", kept


async def _read_greeting(reader: StreamReader, host: str) -> bytes:
    """A client's TLS greeting. Many sites share one address, so it may ask only for `host`."""
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _, name, __: names.append(name)
    server = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    incoming.write(greeting := _TLS)
    while not names and len(greeting) < _MOST_GREETING_BYTES:
        greeting += (data := await reader.read(2**14))
        if not data:
            raise EOFError
        incoming.write(data)
        try:
            server.do_handshake()
        except ssl.SSLWantReadError:
            continue
        except ssl.SSLError:  # With no certificate, it can get no further than the name.
            break
    if not names:
        raise _Refused(_NOT_WEB)
    if (name := (names[0] or host).lower().rstrip(".")) != host:
        raise _Refused(f"it asked that server for another site, {name[:253]!r}")
    return greeting


async def _by_proxy(
    proxy: SplitResult, url: SplitResult
) -> tuple[tuple[StreamReader, StreamWriter], str | None]:
    login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
    header = f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n" * bool(
        proxy.username
    )
    trusted = (network.certificates() or True) if proxy.scheme == "https" else None
    reader, writer = await asyncio.open_connection(*_place(proxy), ssl=trusted)
    if url.scheme == "https":
        host, port = _place(url)
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        writer.write(f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{header}\r\n".encode())
        if (status := (await reader.readuntil(b"\r\n\r\n"))[9:12]) != b"200":
            writer.close()
            raise OSError(f"your own proxy answered HTTP {status.decode(errors='replace')}")
    return (reader, writer), header


def _place(url: SplitResult) -> tuple[str, int]:
    return (url.hostname or "").rstrip("."), url.port or (443 if url.scheme == "https" else 80)


async def _addresses(host: str, port: int) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def _copy(source: StreamReader, write: Callable[[bytes], None], target: StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(2**18):
            write(data)
            await target.drain()
        if target.can_write_eof():
            target.write_eof()


async def _copy_body(
    source: StreamReader, headers: list[bytes], write: Callable[[bytes], None], target: StreamWriter
) -> None:
    async def copy(left: int) -> None:
        while left > 0:
            write(data := await source.readexactly(min(left, 2**16)))
            left -= len(data)
            await target.drain()

    named = {name.strip(): value for name, _, value in (h.lower().partition(b":") for h in headers)}
    with suppress(OSError, ValueError, EOFError):
        if b"chunked" not in named.get(b"transfer-encoding", b""):
            await copy(int(named.get(b"content-length", 0)))
            return
        while size := int((await source.readline()).partition(b";")[0], 16):
            write(b"%x\r\n" % size)
            await copy(size + 2)
        write(b"0\r\n\r\n")


def _response(status: int, text: str) -> bytes:
    body = f"Proctor: {text}\n".encode()
    head = f"HTTP/1.1 {status} Not passed on\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n".encode() + body
