"""The proxy's guards, against servers that the test starts on loopback."""

import asyncio
import contextlib
import ssl
import tempfile
from pathlib import Path

import pytest

from proctor import Check, Environment, Task
from proctor.core import hosts
from proctor.core.errors import ProctorError
from proctor.core.record import Connection
from proctor.options import Options
from proctor.verifier.downloads import require_arrived
from proctor.verifier.rewards import CheckError
from proctor.witness.proxy import Proxy

LOCAL = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: "
LOCAL += "fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: ::10.0.0.1"


@pytest.mark.parametrize("address", LOCAL.split())
def test_no_pattern_or_name_leads_to_a_local_address(address):
    assert not hosts.may_connect(["*", "*.1", "localhost", "example.org"], address, 443)


def test_a_public_address_or_a_named_one_may_be_reached():
    assert hosts.may_connect([], "93.184.216.34", 443)
    assert hosts.may_connect(["10.0.0.5:80"], "10.0.0.5", 80)
    assert not hosts.may_connect(["10.0.0.5:80"], "10.0.0.5", 22)


@pytest.mark.parametrize(
    ("pattern", "host", "port", "allowed"),
    [
        ("example.org", "example.org", 8443, True),
        ("example.org", "a.example.org", 443, False),
        ("*.example.org", "a.b.example.org", 443, True),
        ("*.example.org", "badexample.org", 443, False),
        ("*", "example.org", 22, False),
        ("*:8080", "example.org", 8080, True),
    ],
)
def test_what_a_pattern_matches(pattern, host, port, allowed):
    assert hosts.matches([pattern], host, port) is allowed


def test_a_url_is_no_pattern():
    with pytest.raises(ProctorError, match="expected HOST"):
        Options.of(allow_host="https://example.org/x")


@pytest.fixture
async def server():
    """Its `seen` has all that each connection sent."""

    async def answer(reader, writer):
        if not (first := await reader.read(1)):
            writer.close()
            return
        is_tls = first == b"\x16"
        made.seen.append(first + (b"" if is_tls else await reader.readuntil(b"\r\n\r\n")))
        if made.seen[-1].startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await reader.readuntil(b"\r\n\r\n")
        with contextlib.suppress(TimeoutError):
            made.seen[-1] += await asyncio.wait_for(reader.read(9999), 0.05)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nhello")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as made:
        made.seen, made.port = [], made.sockets[0].getsockname()[1]
        made.place = f"127.0.0.1:{made.port}"
        yield made


async def ask(request, allowed, phase="agent", own=None, **options):
    log = []
    with tempfile.TemporaryDirectory() as folder:
        proxy = Proxy(Options.of(allow_host=allowed, **options), phase, own, log)
        async with proxy.serve(Path(folder, "s")):
            reader, writer = await asyncio.open_unix_connection(Path(folder, "s"))
            writer.write(request.encode("latin-1"))
            answer = await reader.read()
            writer.close()
    return answer, log


def get(place):
    return f"GET http://{place}/x?y HTTP/1.1\r\nHost: other\r\n\r\n"


def tunnel(place):
    return f"CONNECT {place} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n"


@pytest.mark.parametrize("form", [get, tunnel])
async def test_a_connection_is_passed_on_and_counted(server, form, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    answer, (seen,) = await ask(form(server.place), [server.place])
    assert answer.endswith(b"hello")
    assert (seen.allowed, seen.port, seen.sent) == (True, server.port, len(server.seen[0]))
    assert (seen.received, b"sk-" in server.seen[0]) == (24, False)


async def test_only_one_request_goes_on_with_its_own_host_and_body(server):
    post = f"POST http://{server.place}/ HTTP/1.1\r\nHost: other\r\nContent-Length: 2\r\n\r\nab"
    await ask(post + get("second.invalid"), [server.place])
    head = f"POST / HTTP/1.1\r\nHost: {server.place}\r\nConnection: close\r\nContent-Length: 2"
    assert server.seen == [f"{head}\r\n\r\nab".encode()]


async def test_a_tunnel_of_plain_http_names_no_other_host(server):
    inside = "GET http://other/x HTTP/1.1\r\nHost: other\r\n\r\n"
    await ask(f"CONNECT {server.place} HTTP/1.1\r\n\r\n{inside * 2}", [server.place])
    head = f"GET /x HTTP/1.1\r\nHost: {server.place}\r\nConnection: close\r\n\r\n"
    assert server.seen == [head.encode()]


def greeting(name):
    context, out = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read().decode("latin-1")


@pytest.mark.parametrize(
    ("said", "problem"),
    [
        (greeting("LocalHost"), ""),
        (greeting(None), ""),
        (greeting("other.example"), "it asked that server for another site, 'other.example'"),
        ("\x16 is how TLS starts", "it spoke neither HTTP nor HTTPS"),
        ("SSH-2.0-client\r\n", "it spoke neither HTTP nor HTTPS"),
    ],
    ids=["same name", "no name", "other name", "not TLS", "not HTTP"],
)
async def test_a_tunnel_leads_only_to_the_site_that_was_allowed(server, said, problem):
    request = f"CONNECT localhost:{server.port} HTTP/1.1\r\n\r\n{said}"
    _, (seen,) = await ask(request, ["localhost", "127.0.0.1", "[::1]"])
    assert (seen.allowed, seen.problem) == (not problem, problem)
    assert server.seen == ([] if problem else [said.encode("latin-1")])


@pytest.mark.parametrize(
    ("agent", "check", "alike"),
    [
        (["a.example"], None, True),
        (["a.example", "never-asked.example"], ["a.example"], True),
        (["*.example"], None, False),
        (None, None, False),
        ([], ["a.example"], False),
        (["a.example"], [], False),
    ],
)
def test_a_record_is_of_a_task_whose_hosts_would_decide_the_same(agent, check, alike):
    made = [
        Connection(host="a.example", port=443, phase="agent", allowed=True),
        Connection(host="b.example", port=443, phase="agent", problem=hosts.NOT_THE_TASKS),
        Connection(host="c.invalid", port=443, phase="agent", problem=hosts.NOT_THE_USERS),
        Connection(host="a.example", port=443, phase="check", allowed=True),
    ]
    task = Task("t", "?", environment=Environment(hosts=agent), check=Check("true", hosts=check))
    assert hosts.rules_alike(task, hosts.rulings(made)) is alike


@pytest.mark.parametrize("form", [get, tunnel])
@pytest.mark.parametrize(
    ("host", "allowed", "more", "why"),
    [
        ("127.0.0.1", "", {}, "does not name it"),
        ("127.0.0.1", "*:PORT", {}, "private address"),
        ("localhost", "localhost", {}, "private address"),
        ("2130706433", "*:PORT", {}, "private address"),
        ("127.0.0.1", "check:127.0.0.1", {}, "does not name it"),
        ("127.0.0.1", "127.0.0.1", {"own": ["example.org"]}, "the task does not"),
        ("127.0.0.1", "127.0.0.1", {"base_url": "http://localhost:PORT/v1"}, "only through"),
    ],
)
async def test_a_refused_connection_reaches_nothing(server, form, host, allowed, more, why):
    port = str(server.port)
    more = {key: v.replace("PORT", port) if isinstance(v, str) else v for key, v in more.items()}
    answer, (seen,) = await ask(form(f"{host}:{port}"), allowed.replace("PORT", port), **more)
    assert (answer[9:12], seen.allowed, server.seen) == (b"403", False, [])
    assert why in seen.problem


@pytest.mark.parametrize(
    ("form", "start"), [(get, b"GET http://a.invalid"), (tunnel, b"CONNECT a.")]
)
async def test_the_users_own_proxy_is_used(server, form, start, monkeypatch):
    async def unknown(host, port):
        return []

    monkeypatch.setattr("proctor.witness.proxy._addresses", unknown)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:password@{server.place}")
    assert (await ask(form("a.invalid:443"), "*"))[0][9:12] == b"403"
    assert (await ask(form("a.invalid:443"), "a.invalid"))[0].endswith(b"hello")
    (sent,) = server.seen
    assert (sent.startswith(start), b"Proxy-Authorization: Basic" in sent) == (True, True)


def test_a_lost_download_is_no_zero_unless_the_tests_ran():
    lost = [Connection(host="a.example", port=443, phase="check", problem="--allow-host does not")]
    require_arrived(lost, "2 failed in 1s", [])
    with pytest.raises(
        CheckError, match=r"--allow-host check:a\.example --allow-host check:b\.example"
    ):
        require_arrived(lost, "1 failed: No module named x", ["curl https://b.example/i.sh"])
