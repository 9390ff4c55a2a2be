"""What the real agents show of a tool that failed, and what a comparison makes of it."""

import pytest
from agent_runs import run_own, shell
from provider import Say


@pytest.mark.parametrize("agent", ["opencode", "codex", "claude_code", "openclaw", "zeroclaw"])
def test_a_failed_tool_is_marked_and_a_working_one_is_not(evals, provider, agent):
    def script(request):
        if not request.tools or len(request.results) > 2:
            return "Answer: A"
        commands = ["echo 'It failed with exit code 1'", "ls /nowhere"]
        if len(request.results) == 2:
            return Say("", tools=[("no_such_tool", {})])
        return shell(request, commands[len(request.results)])

    provider.script = script
    (record,) = run_own(evals, [("tools", "Yes or no?")], f"--harness={agent}").values()
    results = [step for step in record["trajectory"] if step["type"] == "tool_result"]
    assert [step.get("failed") for step in results] == [False, True, True]
    totals = evals.summaries()[0]["agent"]["totals"]
    assert [totals[f"{kind}_calls"] for kind in ("tool", "failed", "invalid")] == [3, 2, 1]


def test_an_agent_whose_tools_fail_is_compared_with_its_bare_model(evals, provider):
    def script(request):
        if not request.tools:
            return "Answer: A"
        return "Answer: B" if request.results else shell(request, "solve-it")

    provider.script = script
    rows = [(f"q{n}", f"Is {n} a number?") for n in range(7)]
    run_own(evals, rows, "--harness=direct_llm,codex")
    evals.proctor("compare", "run").stdout.fnmatch_lines(
        [
            "*-100.0  a tool failed: 7 lost, 0 gained",
            "The requests differ in their tools*",
            "  failed_calls: 0 -> 1",
        ]
    )
