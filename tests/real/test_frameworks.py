"""Applications that are built with real frameworks. Run .ci/setup-apps.sh first."""

import contextlib
import os
import socket
import subprocess

import pytest
from llama import CACHE
from provider import Say
from shop import change, copy_bot

BIN = CACHE / "apps" / "bin"
pytestmark = pytest.mark.fresh_interpreter

TOOL = '''
def find_order(number: str) -> str:
    """The day on which an order arrives."""
    return "Friday"
'''
APPS = {
    "langchain": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
agent = create_agent(ChatOpenAI(model="large"), [find_order])
def ask(text):
    return agent.invoke({"messages": [("user", text)]})["messages"][-1].content
""",
    "pydantic_ai": """
from pydantic_ai import Agent
agent = Agent("openai-responses:large", tools=[find_order])
def ask(text):
    return agent.run(text)
""",
}
SUITE = """
import inspect, pytest, app
from proctor import Task, rows

async def agent(task, context):
    import asyncio
    answer = await asyncio.to_thread(app.ask, task.prompt)
    return (await answer).output if inspect.isawaitable(answer) else answer

@pytest.fixture(scope="session")
def harness():
    return agent

EXPECT = {"looks_up": ("called", "find_order"), "day": ("contains", "Friday")}

@rows([Task(f"q{n}", f"When is A-{n} here?", expect=EXPECT) for n in range(4)], name="app")
async def test_app(task, harness, grade):
    assert (await grade(task, harness)).correct
"""
SERVICE = """
import bot, fastapi
service = fastapi.FastAPI()

@service.post("/")
def reply(conversation: list[dict]):
    return bot.answer(conversation)
"""


def record_and_replay(evals, monkeypatch, *flags):
    with monkeypatch.context() as live:
        live.setenv("OPENAI_BASE_URL", evals.provider.url)
        live.setenv("OPENAI_API_KEY", "dummy")
        assert evals.pytester.run(BIN / "pytest", *flags).ret == 0
    assert evals.pytester.run(BIN / "proctor", "accept").ret == 0
    asked = len(evals.provider.requests)

    def replay():
        result = evals.pytester.run(BIN / "pytest", "--replay=recording", *flags)
        assert len(evals.provider.requests) == asked > 0
        return result

    assert replay().ret == 0
    return replay


@pytest.mark.parametrize("framework", APPS)
def test_an_agent_is_recorded_replayed_and_caught_when_broken(
    evals, provider, monkeypatch, framework
):
    call = Say(None, tools=[("find_order", {"number": "A-1"})])
    provider.script = lambda request: "On Friday." if request.results else call
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(app=TOOL + APPS[framework], test_app=SUITE)
    replay = record_and_replay(evals, monkeypatch)
    change(evals.path / "app.py", '"Friday"', '"Monday!"')
    replay().assert_outcomes(errors=4)


def test_the_bot_behind_fastapi_in_this_process(evals, monkeypatch):
    copy_bot(evals)
    evals.pytester.makepyfile(web=SERVICE)
    call = "web_client.post('/', json=context.messages()).text"
    change(evals.path / "test_evals.py", "bot.answer(context.messages())", call)
    start = "import web, fastapi.testclient as t\nweb_client = t.TestClient(web.service)"
    change(evals.path / "test_evals.py", "import bot", start)
    record_and_replay(evals, monkeypatch)


def test_the_bot_behind_fastapi_in_another_process(evals, monkeypatch):
    copy_bot(evals)
    evals.pytester.makepyfile(web=SERVICE)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        variables = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "dummy"}
        command = [BIN / "uvicorn", "web:service", "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, env=os.environ | variables, pass_fds=[listener.fileno()])
        stack.enter_context(server)
        stack.callback(server.kill)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        call = f"httpx2.post({url!r}, json=context.messages(), timeout=120).text"
        change(evals.path / "test_evals.py", "bot.answer(context.messages())", call)
        change(evals.path / "test_evals.py", "import bot", "import httpx2")
        record_and_replay(evals, monkeypatch, f"--witness-port={port}")


def test_a_django_project_passes_with_the_plugin_on(evals):
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(
        site_settings="SECRET_KEY = 'x'\nROOT_URLCONF = 'site_settings'\nurlpatterns = []",
        test_site="def test_it(client):\n    assert client.get('/').status_code == 404",
    )
    evals.pytester.run(BIN / "pytest", "--ds=site_settings").assert_outcomes(passed=1)
