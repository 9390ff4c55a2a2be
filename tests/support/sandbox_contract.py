"""What every runtime promises. A subclass supplies the fixture `settings` for one of them."""

import asyncio
import json
import random
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from provider import MODEL

from proctor.core import registry
from proctor.core.errors import SandboxError
from proctor.options import Options
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings
from proctor.witness.upstream import Upstream

KEY = "sk-never-inside-a-sandbox"
OUTPUT_LIMIT = 1024**2
# Bytes that engines and terminals give a meaning, then noise that is no text.
BINARY = b"\x00\x10\x11\x04\r\n\xff\xfe" + random.Random(0).randbytes(300_000)

# A run that is there to be killed. Its argument is the JSON of `running`'s.
OWNER = """
import asyncio, json, sys
from proctor.core import registry
from proctor.options import Options

async def main(runtime, **settings):
    async with registry.load("runtimes", runtime)(Options.of(**settings)).open("base", None) as box:
        print(box.info.id, flush=True)
        await box.run(["sleep", "900"])

asyncio.run(main(**json.loads(sys.argv[1])))
"""

ASK = """
import json, sys, urllib.error, urllib.request
url, key, path, model = sys.argv[1:]
body = {"model": model, "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"Authorization": "Bearer " + key, "Content-Type": "application/json"}
try:
    request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
    reply = urllib.request.urlopen(request)
    print(json.load(reply)["choices"][0]["message"]["content"])
except urllib.error.HTTPError as error:
    print(error.code)
"""


@asynccontextmanager
async def running(runtime, **settings):
    made = registry.load("runtimes", runtime)(Options.of(**settings))
    try:
        yield made
    finally:
        await made.close()


@asynccontextmanager
async def calls_to(provider):
    upstream = Upstream(Endpoint(provider.url, MODEL), RequestSettings())
    try:
        yield ModelCalls(upstream)
    finally:
        await upstream.close()


async def shell(sandbox, script, **settings):
    return await sandbox.run(["sh", "-c", script], **settings)


async def ask(sandbox, text="Hello", *, key=None, path="/chat/completions", model=MODEL):
    command = ["python3", "-c", ASK, sandbox.base_url, key or sandbox.api_key, path, model]
    done = await sandbox.run(command, stdin=text.encode())
    return (done.stdout + done.stderr).decode().strip()


async def is_running(sandbox, pid_file):
    return (await shell(sandbox, f"grep -qs ') [^Z]' /proc/$(cat {pid_file})/stat")).exit_code == 0


async def once_ended(sandbox, pid_file):
    """A process that was killed takes a moment to go."""
    async with asyncio.timeout(30):
        while await is_running(sandbox, pid_file):
            await asyncio.sleep(0.02)


async def once_written(sandbox, path):
    while not any((await sandbox.get(path)).values()):
        await asyncio.sleep(0.02)


@pytest.mark.asyncio(loop_scope="class")
class Contract:
    def exists(self, sandbox):
        """Whether anything of the sandbox is left, as seen from outside Proctor."""
        raise NotImplementedError

    @pytest_asyncio.fixture(scope="class", loop_scope="class")
    @classmethod
    async def runtime(cls, settings):
        async with running(**settings, sandbox_output=OUTPUT_LIMIT) as runtime:
            yield runtime

    @pytest_asyncio.fixture(scope="class", loop_scope="class")
    @classmethod
    async def box(cls, runtime):
        async with runtime.open("base", None) as sandbox:
            yield sandbox

    async def test_it_says_what_it_is(self, box, settings):
        assert box.info.engine == settings["runtime"]
        assert box.info.isolated == (settings["runtime"] != "host")
        assert box.info.id
        assert box.base_url == ""

    async def test_a_command_gives_its_code_and_both_streams(self, box):
        done = await shell(box, 'pwd; echo "$HOME" >&2; exit 7')
        assert done.exit_code == 7
        assert (done.stdout.decode(), done.stderr.decode()) == (
            f"{box.workspace}\n",
            f"{box.home}\n",
        )
        assert not done.timed_out
        assert not done.truncated

    async def test_arguments_and_variables_stay_text(self, box):
        words = ["", "a b", "'\"\\", "$(touch made) `touch made`; *", "{x}\n--help\n", "é中😀"]
        script = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['V']]))"
        done = await box.run(["python3", "-c", script, *words], env={"V": "".join(words)})
        assert json.loads(done.stdout) == [words, "".join(words)]
        assert await box.get("made") == {}

    async def test_the_longest_argument_arrives_and_a_longer_one_names_the_limit(self, box):
        count = ["sh", "-c", 'printf %s "$0" | wc -c']
        assert int((await box.run([*count, "'" * 131_071])).stdout) == 131_071
        with pytest.raises(SandboxError, match="131071 bytes"):
            await box.run([*count, "x" * 131_072])

    async def test_streams_are_binary_safe(self, box):
        assert (await box.run(["cat"], stdin=BINARY)).stdout == BINARY
        assert (await box.run(["cat"])).stdout == b""

    async def test_a_missing_program_and_a_signal_are_exit_codes(self, box):
        missing = await box.run(["no-such-program"])
        assert missing.exit_code == 127
        assert b"no-such-program" in missing.stderr
        assert (await shell(box, "kill -9 $$")).exit_code == 137
        assert (await shell(box, "kill -9 0")).exit_code == 137

    async def test_files_travel_both_ways(self, box):
        files = {"large.bin": BINARY * 35, "empty": b"", f"-a b/{'é' * 100}\n'$x.png": BINARY}
        await box.put({f"trip/{name}": data for name, data in files.items()})
        await box.put({f"{box.home}/.config/a.json": b"{}", "-first": b"1"})
        assert await box.get("trip") == files
        assert await box.get(f"{box.workspace}/trip/empty") == {"empty": b""}
        assert await box.get("-first") == {"-first": b"1"}
        assert (await shell(box, "cat ~/.config/a.json && echo >>trip/empty")).stdout == b"{}"
        assert await box.get("absent") == await box.get("absent/deeper") == {}

    async def test_only_regular_files_come_out(self, box):
        links = "ln -s /etc/passwd file; ln -s /etc folder; mkfifo pipe; echo 1 >one; ln one two"
        await shell(box, f"mkdir odd; cd odd; {links}")
        assert await box.get("odd") == {"one": b"1\n", "two": b"1\n"}
        for path in ("odd/file", "odd/folder", "odd/folder/passwd", "odd/pipe"):
            assert await box.get(path) == {}

    async def test_a_relative_path_cannot_leave_the_workspace(self, box):
        with pytest.raises(SandboxError, match="not a path inside"):
            await box.put({"a/../../escaped": b""})

    async def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(self, box):
        children = "sleep 900 & echo $! >child; setsid sleep 900 & echo $! >daemon"
        done = await shell(box, f"echo early; {children}; wait", timeout=3)
        assert done.timed_out
        assert done.stdout == b"early\n"
        assert len(await box.get("child") | await box.get("daemon")) == 2
        await once_ended(box, "child")
        await once_ended(box, "daemon")

    async def test_cancelling_ends_the_command_but_not_the_sandbox(self, box):
        command = asyncio.create_task(shell(box, "echo $$ >cancelled; exec sleep 900"))
        await once_written(box, "cancelled")
        assert await is_running(box, "cancelled")
        command.cancel()
        with pytest.raises(asyncio.CancelledError):
            await command
        await once_ended(box, "cancelled")

    async def test_a_server_outlives_the_command_that_started_it(self, box):
        loop = "until [ -e go ]; do sleep 0.02; done; head -c 999999 /dev/zero && echo on >served"
        assert (await shell(box, f"({loop}) & echo started")).stdout == b"started\n"
        await box.put({"go": b""})
        await asyncio.wait_for(once_written(box, "served"), 60)

    async def test_a_flood_keeps_its_start_and_its_end(self, box):
        done = await shell(box, "echo first; head -c 50000000 /dev/zero; echo last; echo calm >&2")
        assert done.truncated
        assert len(done.stdout) == OUTPUT_LIMIT
        assert done.stdout.startswith(b"first\n")
        assert done.stdout.endswith(b"last\n")
        assert b"had 50000011 bytes" in done.stdout
        assert (done.exit_code, done.stderr) == (0, b"calm\n")
        assert done.stdout_truncated

    async def test_a_flood_of_stderr_leaves_the_answer_whole(self, box):
        done = await shell(box, "echo answer; head -c 2000000 /dev/zero >&2")
        assert (done.stdout, done.truncated, done.stdout_truncated) == (b"answer\n", True, False)

    async def test_a_new_sandbox_is_empty_and_reaches_only_its_model(
        self, runtime, box, provider, monkeypatch
    ):
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        provider.script = lambda request: f"{len(request.text)} characters"
        await box.put({"older": b""})
        async with calls_to(provider) as calls, runtime.open("base", calls) as sandbox:
            assert await sandbox.get(".") == {}
            assert sandbox.info.id != box.info.id
            assert await ask(sandbox, "x" * 3_000_000) == "3000000 characters"
            assert await ask(sandbox, path="/embeddings") == "404"
            assert (await ask(sandbox, model="another")).startswith("4")
            if sandbox.info.network and sandbox.api_key != "proctor":
                assert await ask(sandbox, key="guess") == "401"
            assert KEY not in (await sandbox.run(["env"])).stdout.decode() + sandbox.api_key
            assert self.exists(sandbox)
        assert not self.exists(sandbox)
        assert [request.headers["authorization"] for request in provider.requests] == [
            f"Bearer {KEY}"
        ]

    async def test_it_is_removed_however_often_its_attempt_is_cancelled(self, runtime):
        opened = asyncio.Future()

        async def attempt():
            async with runtime.open("base", None) as sandbox:
                await shell(sandbox, "mkdir -p a/b; chmod 0 a/b a")
                opened.set_result(sandbox)
                await sandbox.run(["sleep", "900"])

        task = asyncio.create_task(attempt())
        await asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0.001)
        assert task.cancelled()
        assert not self.exists(opened.result())


line_to = calls_to
