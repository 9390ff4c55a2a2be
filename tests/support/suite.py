"""Running evals and the `proctor` command as a user does, and reading what they saved."""

import json
import os
import subprocess
import sys
from pathlib import Path

from provider import MODEL

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parent.parent
SHARED = Path(os.environ.get("PROCTOR_TEST_SHARED", ROOT.parent / "shared"))
SOURCE_FOLDERS = ("evals", "fixtures", "harnesses", "scorers", "smokes")

QUIZ = """
import pytest
from proctor import Task, assert_gates, rows

TASKS = [
    Task(f"q{{n}}", f"Question {{n}}?", reference="A", options=("yes", "no"))
    for n in range({count})
]

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    record = await grade(task, harness)
    assert_gates(record)
    assert record.correct
"""


class Evals:
    """Works in an empty folder outside the checkout. Runs go to `results/run` there."""

    def __init__(self, pytester, provider):
        self.pytester = pytester
        self.provider = provider
        self.path = pytester.path
        self.run_dir = self.path / "results" / "run"

    def arguments(self, *arguments):
        fixed = ["--base-url", self.provider.url, "--run-id", "run"]
        if not any(str(word).startswith("--models") for word in arguments):
            fixed = ["--model", MODEL, *fixed]
        return [*fixed, "-o", f"cache_dir={self.path / '.pytest_cache'}", *map(str, arguments)]

    def pytest(self, *arguments, timeout=120):
        """Run pytest against the scripted provider. Later options outrank earlier ones."""
        return self.pytester.runpytest_subprocess(*self.arguments(*arguments), timeout=timeout)

    def run(self, *arguments, timeout=120):
        """Run the checkout's `evals/`."""
        return self.pytest(ROOT / "evals", *arguments, timeout=timeout)

    def start(self, *arguments):
        """Start pytest in a process group of its own, as a shell does."""
        command = [sys.executable, "-m", "pytest", *self.arguments(*arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, **pipes, text=True, start_new_session=True)

    def proctor(self, *arguments, timeout=120):
        return self.pytester.run(
            Path(sys.executable).with_name("proctor"), *arguments, timeout=timeout
        )

    def quiz(self, count=3, more="", conftest=""):
        """Write a user's own suite of text rows q0, q1, ..., whose right answer is A."""
        self.pytester.makeini("[pytest]")
        self.pytester.makeconftest(f'pytest_plugins = ["proctor.plugin"]\n{conftest}')
        self.pytester.makepyfile(test_quiz=QUIZ.format(count=count) + more)

    def records(self, run="run", cell="*"):
        files = sorted((self.path / "results" / run).glob(f"{cell}/tasks/*.json"))
        return [record for file in files for record in strict_json(file)]

    def summaries(self, run="run"):
        files = sorted((self.path / "results" / run).glob("*/summary.json"))
        return [strict_json(file) for file in files]


def strict_json(path):
    def refuse(constant):
        raise ValueError(f"{path} holds {constant}")

    return json.loads(path.read_text(), parse_constant=refuse)
