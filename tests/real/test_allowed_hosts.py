"""Real programs in real sandboxes, on their way out through the witness's proxy."""

import functools
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agent_runs import shell
from checked_kit import REWARD, outcome, run_tasks, write_task

TOOLS = "localhost/proctor-fetchers:1"
RUNNER = """import os
def main():
    passed = os.path.exists("/app/done")
    print("1 passed" if passed else "1 failed")
    raise SystemExit(not passed)
"""


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.seen.append(self.path)


def publish(folder):
    (folder / "simple" / "runner").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/runner/runner-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("runner.py", RUNNER)
        about = {"METADATA": "Metadata-Version: 2.1\nName: runner\nVersion: 1\n", "RECORD": ""}
        about["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        for name, text in about.items():
            wheel.writestr(f"runner-1.dist-info/{name}", text)
    package = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        entry, data = tarfile.TarInfo("package/package.json"), json.dumps(package).encode()
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    (folder / "Packages").write_text("Package: tiny\nVersion: 1\nArchitecture: all\n\n")
    who = "-c user.name=a -c user.email=a@example.invalid"
    git = f"git init -q repo && cd repo && git {who} commit -q --allow-empty -m A"
    git += " && git update-server-info"
    subprocess.run(git, shell=True, cwd=folder, check=True)


@pytest.fixture
def scheme():
    return "http"


def secure(server, folder):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=t"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "pem"], cwd=folder, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "pem", folder / "key")
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)


@pytest.fixture
def servers(tmp_path, scheme):
    """Two on 127.0.0.2, which a sandbox does not take for its own loopback."""
    handler = functools.partial(Files, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.2", 0), handler) as a,
        ThreadingHTTPServer(("127.0.0.2", 0), handler) as b,
    ):
        for server in (a, b):
            server.seen, server.place = [], f"127.0.0.2:{server.server_port}"
            if scheme == "https":
                secure(server, tmp_path)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        publish(tmp_path)
        yield a, b
        a.shutdown()
        b.shutdown()


def pip(place, scheme="http"):
    return f"--index-url {scheme}://{place}/simple --trusted-host 127.0.0.2 runner"


@pytest.mark.parametrize(
    ("runtime", "scheme"), [("podman", "http"), ("podman", "https"), ("docker", "http")]
)
def test_six_programs_reach_an_allowed_server_and_not_another(
    evals, servers, runtime, scheme, request
):
    def commands(place):
        url, index = f"{scheme}://{place}", pip(place, scheme)
        return [
            f"curl -fsk {url}/Packages",
            f"git -c http.sslVerify=false clone -q {url}/repo/.git $(mktemp -d)",
            f"pip install --retries 0 --no-cache-dir --target $(mktemp -d) {index}",
            f"UV_HTTP_RETRIES=0 uv pip install --no-cache --target $(mktemp -d) {index}",
            "npm install --no-audit --no-update-notifier --no-strict-ssl --fetch-retries 0 "
            f"{url}/tiny.tgz",
            f"rm -rf /etc/apt/sources.list.d; echo 'deb [trusted=yes] {url} ./' "
            ">/etc/apt/sources.list; apt-get -o Acquire::https::Verify-Peer=false "
            "-o Acquire::https::Verify-Host=false update && apt-cache show tiny",
        ]

    allowed, other = servers
    lines = [
        *commands(allowed.place),
        *(f"if {one}; then exit 1; fi" for one in commands(other.place)),
    ]
    script = "\n".join(["#!/bin/bash", *(f"({line}) || exit" for line in lines), "touch /app/done"])
    write_task(evals.path / "tasks", "fetch", files={"solution/solve.sh": script}, image=TOOLS)
    flags = [f"--runtime={runtime}", "--harness=oracle", f"--allow-host=agent:{allowed.place}"]
    if runtime == "docker":
        engine = request.getfixturevalue("docker_engine")
        engine.load(TOOLS)
        flags.append(f"--engine-socket={engine.socket}")
    result, records = run_tasks(evals, *flags)
    assert (outcome(records["oracle", "fetch"]), other.seen) == (1, [])
    hosts = evals.summaries()[0]["hosts"]
    assert (
        hosts[f"agent {allowed.place}"]["allowed"] >= 6 <= hosts[f"agent {other.place}"]["refused"]
    )
    result.stdout.fnmatch_lines([f"*the agent reached {allowed.place}*"])


def write_downloading_task(evals, place, toml=""):
    test = f"""#!/bin/bash
pip install --retries 0 --target /tmp/tools {pip(place)}
PYTHONPATH=/tmp/tools python3 -c 'import runner; runner.main()' && r=1 || r=0
echo $r > {REWARD}
"""
    write_task(evals.path / "tasks", "usual", toml, {"tests/test.sh": test}, image=TOOLS)


def test_a_check_installs_its_runner_while_the_agent_stays_offline(evals, provider, servers):
    place = servers[0].place
    write_downloading_task(evals, place)
    command = f"curl -f http://{place}/tiny.tgz; touch /app/done"
    provider.script = lambda request: "Done." if request.results else shell(request, command)
    result, records = run_tasks(evals, "--harness=codex", "--run-id=closed")
    result.stdout.fnmatch_lines([f"*Nothing was sent*--allow-host check:{place}*"])
    assert provider.requests == []

    _, records = run_tasks(evals, "--harness=oracle,nop,codex", f"--allow-host=check:{place}")
    assert {name: outcome(r) for (name, _), r in records.items()} == {
        "oracle": 1,
        "nop": 0,
        "codex": 1,
    }
    seen = {(one["phase"], one["allowed"]) for one in records["codex", "usual"]["connections"]}
    assert (seen, "/tiny.tgz" in servers[0].seen) == ({("agent", False), ("check", True)}, False)
    codex = evals.run_dir / records["codex", "usual"]["cell"]
    assert evals.proctor("audit", codex).ret == 0
    assert records["codex", "usual"]["metadata"]["hosts"] == ["127.0.0.2"]

    manifest = codex / "run_manifest.json"
    manifest.write_text(manifest.read_text().replace(f"check:{place}", "check:other.example"))
    evals.proctor("audit", codex).stdout.fnmatch_lines(["*which the run did not allow*"])


def test_a_tasks_own_list_narrows_the_users(evals, servers):
    toml = '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["example.org"]\n'
    write_downloading_task(evals, servers[0].place, toml)
    _, records = run_tasks(evals, "--harness=oracle", "--allow-host=127.0.0.2")
    assert (outcome(records["oracle", "usual"]), servers[0].seen) == ("check_download", [])


def test_a_change_to_a_tasks_own_list_is_noticed(evals, servers):
    toml = '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["127.0.0.2"]\n'
    write_downloading_task(evals, servers[0].place, toml)
    flags = ("--harness=oracle", "--allow-host=127.0.0.2")
    assert [run_tasks(evals, *flags)[0].ret for _ in range(2)] == [0, 0]
    audit = ("audit", "run", "--data=terminal_bench=tasks")
    assert "allowed hosts" not in evals.proctor(*audit).stdout.str()
    write_downloading_task(evals, servers[0].place, toml.replace("127.0.0.2", "example.org"))
    result, _ = run_tasks(evals, *flags)
    assert result.ret != 0
    assert "the row usual" in result.stdout.str() + result.stderr.str()
    evals.proctor(*audit).stdout.fnmatch_lines(["*differs in its allowed hosts*"])


@pytest.mark.parametrize("scheme", ["https"])
def test_an_allowed_address_is_no_way_to_another_site_on_it(evals, servers, scheme):
    place = servers[0].place
    fetch = f"curl -k --connect-to other.example:443:{place} https://other.example/Packages"
    script = f"#!/bin/sh\n{fetch} || touch /app/done\n"
    write_task(evals.path / "tasks", "fetch", files={"solution/solve.sh": script}, image=TOOLS)
    _, records = run_tasks(evals, "--harness=oracle", f"--allow-host={place}")
    (seen,) = records["oracle", "fetch"]["connections"]
    assert (outcome(records["oracle", "fetch"]), seen["allowed"], servers[0].seen) == (1, False, [])
    assert "other.example" in seen["problem"]


@pytest.mark.parametrize("runtime", ["bwrap", "host"])
def test_bwrap_works_too_and_the_host_refuses(evals, servers, runtime):
    fetch = f"import urllib.request as u; u.urlopen('http://{servers[0].place}/Packages')"
    harness = f"""
@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        async with context.sandbox("base") as box:
            await box.run(["python3", "-c", {fetch!r}])
        return (await context.complete(context.messages())).text
    return agent
"""
    evals.quiz(1, conftest=f"import pytest\n{harness}")
    result = evals.pytest(f"--runtime={runtime}", "--allow-host=127.0.0.2")
    assert servers[0].seen == ["/Packages"] * (runtime == "bwrap")
    assert ("host runtime cannot" in result.stdout.str()) == (runtime == "host")
