"""The runs that each release is pinned by. To pin one: `python pinned.py VENV/bin FOLDER`.

FOLDER is named for the release, and its `files` are what the runs find in their working folder.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import agentic_walkthrough as walkthrough
from provider import HANG, MODEL, Provider
from suite import SUPPORT

SAMPLE = ("-k", "mmmu_pro", "--data", "sample")
CUSTOM = ("-k", "custom", "--data", "custom=questions.csv", "--no-logprobs")
JUDGED = (*CUSTOM, "--scorer", "llm_judge", "--judge-model", "judge")
RUNS = {
    "fe62e27": {
        "direct": (*SAMPLE, "--max-tasks", "2", "--num-samples", "2", "--temperature", "0.5"),
        "agent": (
            *SAMPLE,
            *("--max-tasks", "1", "--harness", "standins:command", "--runtime", "host"),
        ),
        "agentic": (
            *walkthrough.arguments("native", "host"),
            *("--harness", "atomic", "--task", "agentic_mme_sample_0003", "--no-logprobs"),
        ),
        "custom": CUSTOM,
    },
    "8f645d6": {
        # Images, logprobs, two samples, and some of a benchmark's rows.
        "images": (*SAMPLE, "--max-tasks", "2", "--num-samples", "2", "--top-logprobs", "2"),
        # Two models and a helper, prices, the user's own code, and a second try.
        "models": (
            *(*CUSTOM, "--max-tasks", "2", "--models", "models.toml", "--model", "small,large"),
            *("--harness", "own:routed", "--scorer", "own:last_letter"),
        ),
        "judged": (*JUDGED, "--max-tasks", "2"),
        "checked": ("own.py", "--runtime", "bwrap", "--no-logprobs"),
        # Interrupted while its judge was being asked.
        "unscored": (*JUDGED, "--max-tasks", "1"),
    },
}


def answer(request):
    if request.body["model"] == "judge":
        code = re.search(r"carry the code (\w+)", request.text)[1]
        return json.dumps({"code": code, "answer": "A", "reason": "Equal.", "verdict": "correct"})
    if "double.py" in request.text:
        return "```python\ndef double(n):\n    return 2 * n\n```"
    return "Answer: A"


def _make(name, command, **where):
    """Make a run, with the mishap that it is to show."""
    judging = threading.Event()

    def evasive(request):
        return "Who knows?" if "temperature" in request.body and "tide" in request.text else None

    def stalling(request):
        return judging.set() or HANG if request.body["model"] == "judge" else None

    mishaps = {"models": [evasive, None], "unscored": [stalling]}.get(name, [None])
    with Provider() as provider:
        for mishap in mishaps:
            usual = walkthrough.script("native") if name == "agentic" else answer
            provider.script = lambda r, m=mishap, u=usual: (m and m(r)) or u(r)
            model = ("--model", MODEL, "--base-url", provider.url, "--run-id", name)
            with subprocess.Popen([*command[:2], *model, *command[2:]], **where) as process:
                if mishap is stalling and judging.wait(60):
                    process.send_signal(signal.SIGINT)


def pin(programs, folder):
    env = os.environ | {"PYTHONPATH": str(SUPPORT), "HF_HUB_OFFLINE": "1"}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as work:
        shutil.copytree(folder / "files", work, dirs_exist_ok=True)
        for name, arguments in RUNS[folder.name].items():
            _make(name, [programs / "proctor", "run", *arguments], cwd=work, env=env)
        shutil.copytree(Path(work, "results"), folder / "runs", ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    pin(*(Path(argument).absolute() for argument in sys.argv[1:]))
