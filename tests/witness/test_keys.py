"""Keys go to the provider and into no file, and the route to it is the one that the user set."""

import json
import shutil
import ssl
import subprocess

import pytest
from provider import MODEL, Fail, Provider, Say, in_turn

from proctor.core import redaction
from proctor.core.errors import ProviderError
from proctor.options import Options
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings
from proctor.witness.upstream import Upstream

SECRETS = ("sk-variable-123", "header-secret-123", "query-secret-123", "body-secret-123")
TELLING = """
@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        reply = await context.complete(context.messages())
        context.metadata["seen"] = reply.text
        return reply.text

    return agent
"""


async def ask(url):
    upstream = Upstream(Endpoint(url, MODEL), RequestSettings())
    try:
        return await ModelCalls(upstream).complete({"messages": []})
    finally:
        await upstream.close()


@pytest.fixture
def proxy_is(monkeypatch):
    def set_proxy(address):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, address)

    return set_proxy


def test_no_secret_is_saved_or_shown_whoever_repeats_it(evals, provider, monkeypatch):
    evals.quiz(2, TELLING)
    monkeypatch.setenv("MY_KEY", SECRETS[0])
    said = " ".join(SECRETS)
    echo = Say(f"{said} Answer: A", tools=[("log", {"keys": said})], model=said)
    provider.script = lambda request: echo if "0" in request.text else Fail(400, said)
    result = evals.pytest(
        *("--api-key-env=MY_KEY", "--header", f"api-key={SECRETS[1]}", "--header=X-Title: Quiz"),
        *("--base-url", f"{provider.url}?key={SECRETS[2]}", "-n2"),
        *("--extra-body", f'{{"vendor": {{"api_key": "{SECRETS[3]}"}}}}'),
    )
    result.assert_outcomes(passed=1, errors=1)
    sent = provider.requests[0]
    assert (sent.headers["api-key"], sent.headers["x-title"]) == (SECRETS[1], "Quiz")
    assert sent.headers["authorization"] == f"Bearer {SECRETS[0]}"
    files = {
        path: path.read_text(errors="replace")
        for path in evals.run_dir.rglob("*")
        if path.is_file()
    }
    for where, text in (files | {"the terminal": result.stdout.str()}).items():
        assert not [secret for secret in SECRETS if secret in text], where


@pytest.mark.parametrize("key", ["anything", "EMPTY", "12345678", "not-needed"])
def test_a_placeholder_key_is_left_in_an_answer(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    assert redaction.redact_text(f"Answer: {key}") == f"Answer: {key}"


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        (["--header", "api-key=abc"], ["--header", "api-key=<redacted>"]),
        (["--judge-header=Cookie: a=b"], ["--judge-header=Cookie:<redacted>"]),
        (["-o", "header=a=b"], ["-o", "header=a=<redacted>"]),
        (["http://me:pw@host/v1?v=2&key=k"], ["http://<redacted>@host/v1?v=2&key=<redacted>"]),
        (['--extra-body={"api_key": "k"}'], ['--extra-body={"api_key": "<redacted>"}']),
        (["--base-url=http://h/t0k3n/v1"], ["--base-url=http://h/<redacted>/v1"]),
        (['--extra-body={"hf_token": "a"}'], ['--extra-body={"hf_token": "<redacted>"}']),
        (
            ["--db-password", "a", "--max-tokens=9"],
            ["--db-password", "<redacted>", "--max-tokens=9"],
        ),
        (["-k", "a or b", '{"seed":1}'], ["-k", "a or b", '{"seed":1}']),
    ],
)
def test_a_command_line_loses_its_secrets_and_nothing_else(given, masked):
    assert redaction.mask_arguments(given) == masked


def test_the_models_key_and_headers_reach_only_a_judge_on_its_own_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-models")
    options = Options.of(base_url="http://a.invalid", judge_model="j", header=["api-key=mine"])
    assert {"mine", "Bearer the-models"} < set(Endpoint.for_judge(options).headers().values())
    elsewhere = options.replace(judge_base_url="http://b.invalid", judge_header=["team=evals"])
    assert set(Endpoint.for_judge(elsewhere).headers()) == {"Content-Type", "team"}


@pytest.mark.parametrize(
    ("reply", "words", "permanent"),
    [(Fail(407), "may need a password", True), (Fail(502), "HTTP 502", False)],
)
async def test_a_proxys_error_names_the_proxy(provider, proxy_is, reply, words, permanent):
    address = f"127.0.0.1:{provider.server_port}"
    proxy_is(f"me:hunter2@{address}")
    provider.script = in_turn(reply)
    with pytest.raises(ProviderError, match=words) as caught:
        await ask("http://model.invalid/v1")
    assert f"through the proxy {address}" in str(caught.value)
    assert ("hunter2" in str(caught.value), caught.value.permanent) == (False, permanent)


async def test_this_machines_own_address_never_goes_to_a_proxy(provider, proxy_is):
    with Provider() as proxy:
        proxy_is(proxy.url.removesuffix("/v1"))
        await ask(provider.url.replace("127.0.0.1", "0.0.0.0"))
    assert (len(provider.requests), proxy.requests) == (1, [])


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
async def test_a_private_authority_is_trusted_once_its_bundle_is_named(tmp_path, monkeypatch):
    pem, key = tmp_path / "authority.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=t"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", pem, "-keyout", key]
    subprocess.run([*make.split(), *where], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    server = Provider()
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    with server:
        url = server.url.replace("http", "https")
        with pytest.raises(ProviderError, match=r"cannot trust.*REQUESTS_CA_BUNDLE"):
            await ask(url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
        with pytest.raises(ProviderError, match=r"missing\.pem\) cannot be read"):
            await ask(url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
        assert (await ask(url)).text == "Answer: A"


def test_only_what_is_known_to_be_safe_is_saved(evals, provider, monkeypatch):
    evals.quiz(2)
    monkeypatch.setenv("OPENAI_API_KEY", "k3y9")
    secrets = ["k3y9", "c00kie", "path-t0ken", "AKIA/x9+z", "odd-Field-7"]
    said = " ".join(secrets) + " \x1b[2J"
    provider.script = lambda request: Fail(400, said) if "1" in request.text else "Answer: A"
    body = {"aws_secret_access_key": secrets[3], "whatever": secrets[4], "stop": ["Q1:"]}
    flags = [
        *(
            "--base-url",
            provider.url.replace("/v1", f"/{secrets[2]}/v1"),
            "--model=gpt-4o-mini-2024",
        ),
        *("--header", f"Cookie=a={secrets[1]}; b=2", "--extra-body", json.dumps(body)),
        "--header=azureml-model-deployment=gpt-4o-mini-2024",
    ]
    result = evals.pytest(*flags)
    files = [
        path.read_text(errors="replace") for path in evals.run_dir.rglob("*") if path.is_file()
    ]
    shown = result.stdout.str()
    assert [s for s in (*secrets, "\x1b[2J") for text in (shown, *files) if s in text] == []
    assert provider.requests[0].body["whatever"] == secrets[4]
    assert evals.records()[0]["exchanges"][0]["parameters"]["stop"] == ["Q1:"]
    provider.script = lambda request: "Answer: A"
    evals.pytest(*flags).assert_outcomes(passed=2)
    assert evals.proctor("audit", "run").ret == 0
    evals.pytester.runpytest_subprocess("--replay=run").assert_outcomes(passed=2)


def test_a_key_goes_only_to_the_host_that_it_is_for(evals, provider, monkeypatch):
    evals.quiz(1)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-runs-own-endpoint")
    with Provider() as other:
        models = {"models": [{"name": "ours"}, {"name": "theirs", "base_url": other.url}]}
        (evals.path / "models.json").write_text(json.dumps(models))
        evals.pytest("--models=models.json", "--model=ours,theirs").assert_outcomes(passed=2)
        alone = ["--models=models.json", "--model=theirs"]
        monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
        (evals.path / "models.json").write_text(json.dumps(models["models"][1:]))
        evals.pytester.runpytest_subprocess(*alone).assert_outcomes(passed=1)
        assert ["authorization" in request.headers for request in other.requests] == [False] * 2
    assert "authorization" in provider.requests[0].headers
    slip = evals.pytest("--models=models.json", "--model=their")
    slip.stderr.fnmatch_lines(["*--model their is not among the models*"])
