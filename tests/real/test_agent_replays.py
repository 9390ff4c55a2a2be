"""Real agents, replayed from a wire log after the provider has stopped."""

import pytest
from agent_runs import OWN_ROWS, SLOW, noise, shell
from provider import Provider


def script(request):
    if request.results:
        return "Answer: A" if "Case: right" in request.text else "Answer: B"
    # Its output differs each time, as an agent's requests do.
    return shell(request, "od -An -N8 -tx8 /dev/urandom | tee made.txt")


@pytest.mark.parametrize(
    ("agent", "protocol"),
    [("opencode", "chat"), ("codex", "responses"), ("claude_code", "messages")],
)
def test_a_run_with_a_tool_call_replays_to_the_same_verdicts(evals, agent, protocol):
    rows = [("right", "Case: right", [noise(evals.path / "image_1.png", 64, 48)])]
    rows += [("wrong", "Case: wrong")]
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(test_own=OWN_ROWS.format(rows=rows))
    with Provider(script) as provider:
        live = ["--no-preflight", f"--base-url={provider.url}", f"--protocol={protocol}"]
        evals.pytest(f"--harness={agent}", *live, timeout=SLOW).assert_outcomes(passed=2)

    replay = [f"--harness={agent}", "--replay=run", "--run-id=again"]
    evals.pytester.runpytest_subprocess(*replay, timeout=SLOW).assert_outcomes(passed=2)

    def made(run, record):
        root = evals.path / "results" / run / record["artifact_manifest"]["local_artifact_root"]
        return (root / "workspace" / "made.txt").read_text()

    pairs = list(zip(evals.records(), evals.records("again"), strict=True))
    assert [(old["correct"], new["correct"]) for old, new in pairs] == [(1, 1), (0, 0)]
    for old, new in pairs:
        assert new["raw_output"] == old["raw_output"]
        assert [bool(exchange["reused_from"]) for exchange in new["exchanges"]] == [True, True]
        assert made("again", new) != made("run", old), "the tool really ran again"
        assert new["metadata"]["replay_differences"]
    assert evals.proctor("audit", "again").ret == 0
