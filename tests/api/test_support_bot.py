"""The support bot and the workflow of `examples/`, used from the installed wheel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from shop import change, copy_bot
from suite import ROOT

KEY = "sk-test-0123456789abcdef"
WORKFLOW = yaml.safe_load((ROOT / "examples" / "github-workflow.yml").read_text())
STEPS = {
    step.get("name"): step.get("run") for j in WORKFLOW["jobs"].values() for step in j["steps"]
}


def shell(evals, command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TARGET": "main"} | variables
    words = ["bash", "-e", "-c", command]
    return subprocess.run(words, cwd=evals.path, env=environment, capture_output=True, text=True)


def record(evals):
    steps = f"rm -rf results\n{STEPS['Record']}\n{STEPS['Report']}"
    done = shell(evals, steps, OPENAI_BASE_URL=evals.provider.url, OPENAI_API_KEY=KEY)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of(folder):
    return {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("*") if f.is_file()}


def test_the_workflow_replays_with_no_key_and_recording_again_hides_no_fall(
    evals, provider, wheel_site, monkeypatch
):
    assert "secrets" not in yaml.safe_dump(WORKFLOW["jobs"]["replay"])
    monkeypatch.setenv("PYTHONPATH", str(wheel_site))
    copy_bot(evals)
    record(evals)
    first = files_of(evals.path / "recording")
    assert len(first) == 4
    assert KEY not in str(first)
    assert "No row was won or lost." in record(evals)
    assert files_of(evals.path / "recording") == first
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qm Record"
    assert shell(evals, f"git init -qb main && git add recording && {commit}").returncode == 0

    asked = len(provider.requests)
    (evals.path / "test_evals.py").rename(evals.path / "test_renamed.py")
    replayed = shell(evals, STEPS["Replay"])
    assert (replayed.returncode, len(provider.requests)) == (0, asked), replayed.stdout

    change(evals.path / "bot.py", "Look an order", "Be curt. Look an order")
    assert "lost 1: follow-up" in record(evals)
    fallen = shell(evals, STEPS["Replay"])
    assert fallen.returncode == 1
    assert "Lost: follow-up" in " ".join(fallen.stdout.split())


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"gpt-4.1-mini"', '"gone"', "*model was 'gpt-4.1-mini', and is now 'gone'*"),
        ('"arrives": "Friday"', '"arrives": "Monday"', "*follow-up*Monday*"),
        (
            "return message.parsed",
            "return message.content.replace('Friday', '')",
            "*when recorded*",
        ),
    ],
)
def test_a_replay_is_red_and_names_the_row(evals, provider, monkeypatch, old, new, named):
    copy_bot(evals)
    with monkeypatch.context() as live:
        live.setenv("OPENAI_API_KEY", KEY)
        assert evals.pytest().ret == 0
    assert evals.proctor("accept").ret == 0
    asked = len(provider.requests)
    change(evals.path / "bot.py", old, new)
    result = evals.pytester.runpytest_subprocess("--replay=recording", "--min-accuracy=0")
    result.stdout.fnmatch_lines([named])
    assert (result.ret, len(provider.requests)) == (1, asked)
