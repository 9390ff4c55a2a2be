"""Search, Lens and pages, against stand-ins for the three services."""

import json
import socketserver
import threading

import msgspec
import pytest
from agentic_services import KEYS, UPLOADED, organic
from agentic_tasks import ANSWER, CROP, call, code, decode, results, scene, tool_log

from proctor.agentic_mme.harnesses import Atomic, services
from proctor.core.errors import ProctorError
from proctor.options import Options

SEARCH = ("google_search", {"query": "ferry launch"})
LENS = ("google_lens_search", {"image_index": 0})
FETCH = ("fetch_webpage", {"url": "https://site.example/a b?c=1&d=%2F"})


async def test_requests_have_the_documented_form(agentic, web):
    web.replies["search"] = organic(*"abcdefg") | {
        "knowledgeGraph": {"title": "Ferry", "description": "A boat."},
        "peopleAlsoAsk": [{"question": "When?", "snippet": "Long ago."}],
        "answerBox": {"answer": "not shown"},
    }
    short = ("fetch_webpage", FETCH[1] | {"max_chars": 5})
    record = await agentic.attempt("atomic", call(SEARCH, LENS, short), ANSWER, **web.live)
    fixed = {"gl": "us", "hl": "en", "autocorrect": True, "page": 1, "type": "search"}
    search, upload, lens, page = (request for _, request in web.seen)
    assert search == {"q": "ferry launch", **fixed}
    assert decode(upload).tobytes() == scene().tobytes()
    assert lens == {"url": UPLOADED, "page": 1, "num": 5}
    assert page == "https://site.example/a%20b?c=1&d=%2F"
    found, seen, read = (step.content for step in results(record))
    assert all(text in found for text in ("A boat.", "Hit 4", "Long ago."))
    assert not any(text in found for text in ("Hit 5", "not shown"))
    assert "The 1994 ferry" in seen
    assert json.loads(read)["text"] == "Title"


async def test_a_replay_calls_nothing_and_finds_lens_by_content(agentic, web, monkeypatch):
    options = web.options | {"retrieval_dir": agentic.folder / "recorded"}
    replies = [call(CROP, ("google_lens_search", {"image_index": 1}), SEARCH, FETCH), ANSWER]
    recorded = await agentic.attempt("atomic", *replies, retrieval="record", **options)
    await agentic.attempt("atomic", *replies, retrieval="record", **options)
    assert [service for service, _ in web.seen] == ["upload", "lens", "search", "page"]

    for name in KEYS:
        monkeypatch.delenv(name)
    # The same pixels, made by other means and saved in another format.
    crop = code("img.crop((0, 0, 100, 50)).save(out.replace('.png', '.bmp'))")
    asked = tool_log(("google_lens_search", {"image_ref": "current"}), SEARCH, FETCH, LENS)
    replayed = await agentic.attempt("general", crop, asked, ANSWER, retrieval="replay", **options)
    assert [s.content for s in results(replayed)[1:4]] == [s.content for s in results(recorded)[1:]]
    assert "No result was recorded" in results(replayed)[4].content
    assert "<tool_results>" in agentic.requests[-1].text
    assert len(agentic.requests[-1].images) == 3
    assert len(web.seen) == 4


async def test_passing_faults_are_retried_and_lasting_ones_are_told(agentic, web, monkeypatch):
    monkeypatch.setattr(services, "PAUSES", (0, 0))
    web.faults = {
        "search": [(429, "Slow down"), (None, "")],
        "upload": [(500, f"Failed for key={KEYS['IMGBB_API_KEY']}")] * 3 + [(200, "<html>")],
        "page": [(404, "No such page")],
    }
    record = await agentic.attempt("atomic", call(SEARCH, LENS, LENS, FETCH), ANSWER, **web.live)
    assert [service for service, _ in web.seen] == ["search"] * 3 + ["upload"] * 4 + ["page"]
    assert [step.failed for step in results(record)] == [False, True, True, True]
    for words in ("HTTP 500", "not a JSON object", "No such page"):
        assert words in agentic.requests[1].text
    assert record.correct
    saved = [path.read_bytes() for path in agentic.run_dir.rglob("*") if path.is_file()]
    for text in [*saved, msgspec.json.encode(record), agentic.requests[1].text.encode()]:
        assert not any(key.encode() in text for key in KEYS.values())


async def test_limits_that_the_services_word_oddly_are_retried(agentic, web, monkeypatch):
    monkeypatch.delenv("JINA_API_KEY")
    limited = {"status_code": 400, "error": {"message": "Rate limit reached.", "code": 100}}
    web.faults = {
        "upload": [(400, limited), (400, "Invalid base64 string."), (400, limited)],
        "page": [(401, "AuthenticationRequiredError: anonymous queries are blocked")] * 2,
    }
    record = await agentic.attempt("atomic", call(LENS, LENS, FETCH), ANSWER, **web.live)
    assert [step.failed for step in results(record)] == [True, False, False]
    assert [service for service, _ in web.seen] == ["upload"] * 4 + ["lens"] + ["page"] * 3


async def test_no_key_reaches_a_proxy(agentic, web, monkeypatch):
    heard = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            heard.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n")

    monkeypatch.setattr(services, "PAUSES", ())
    # Loopback is never proxied. This name can belong to no host, and only the proxy hears it.
    secure = web.live | dict.fromkeys(web.options, "https://service.invalid")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_address[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        await agentic.attempt("atomic", call(SEARCH, LENS, FETCH), ANSWER, **secure)
        proxy.shutdown()
    assert [text.split()[0] for text in heard] == ["CONNECT"] * 3
    assert not any(key in "".join(heard) for key in KEYS.values())


async def test_empty_and_odd_results_say_so(agentic, web):
    web.replies |= {"search": {"organic": []}, "lens": {"organic": [None, "x"]}, "page": ""}
    record = await agentic.attempt("atomic", call(SEARCH, LENS, FETCH), ANSWER, **web.live)
    assert [step.content for step in results(record)][:2] == ["No results."] * 2
    assert all(made["ok"] and made["empty"] for made in record.metadata["tool_log"]["calls"])


@pytest.mark.parametrize("fault", [(403, "Unauthorized."), (400, "Not enough credits")])
async def test_a_refused_account_stops_the_run(agentic, web, fault):
    web.faults["search"] = [fault]
    record = await agentic.attempt("atomic", call(SEARCH), ANSWER, **web.live)
    assert (record.score_status, record.score) == ("runtime_error", None)
    assert "SERPER_API_KEY" in agentic.stopped


async def test_only_the_tasks_own_images_are_uploaded_and_only_web_pages_read(agentic, web):
    scene((9, 9)).save(private := agentic.folder / "private.png")
    refused = [
        ("google_lens_search", {"image_path": str(private)}),
        ("google_lens_search", {"image_path": "../private.png"}),
        ("google_lens_search", {"image_index": 4}),
        ("fetch_webpage", {"url": private.as_uri()}),
    ]
    link = code(f"os.symlink({str(private)!r}, out)")
    linked = ("google_lens_search", {"image_path": "transformed_image_1.png"})
    record = await agentic.attempt("general", link, call(*refused, linked), ANSWER, **web.live)
    assert [step.failed for step in results(record)] == [False] + [True] * 5
    assert web.seen == []


async def test_the_benchmarks_own_pages_are_withheld(agentic, web):
    web.replies["search"] = organic("Agentic-MME task 1: Oslo", "A travel guide")
    web.replies["page"] = "A mirror of agentic_mme with its answers"
    own = ("fetch_webpage", {"url": "https://site.example/datasets/Agentic%2DMME"})
    record = await agentic.attempt("atomic", call(SEARCH, own, FETCH), ANSWER, **web.live)
    assert "A travel guide" in agentic.requests[1].text
    assert "Oslo" not in agentic.requests[1].text
    assert [step.failed for step in results(record)] == [False, True, True]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"retrieval": "live"}, "SERPER_API_KEY and IMGBB_API_KEY"),
        ({"retrieval": "record"}, "--retrieval-dir"),
        ({"retrieval": "replay", "retrieval_dir": "no/such/folder"}, "is not a folder"),
    ],
)
def test_an_incomplete_setup_is_refused_at_once(options, words):
    with pytest.raises(ProctorError, match=words):
        Atomic(Options.of(**options))


async def test_a_replay_without_usable_recordings_is_an_error(agentic):
    record = await agentic.attempt("atomic", ANSWER, retrieval="replay")
    assert (record.error.error_type, agentic.requests) == ("no_recordings", [])
    (folder := agentic.folder / "recorded/agentic_mme_0001").mkdir(parents=True)
    (folder / "torn.json").write_text('{"tool": ')
    options = {"retrieval": "replay", "retrieval_dir": folder.parent}
    record = await agentic.attempt("atomic", call(SEARCH), ANSWER, **options)
    assert "torn.json" in record.error.error
