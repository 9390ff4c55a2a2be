"""`Check.python` runs its tests in the forms that people write them."""

import subprocess
import sys

import pytest

from proctor.core.check import RUNNER

RIGHT, WRONG = "def add(a, b): return a + b", "def add(a, b): return a - b"
CASE = "class Add(unittest.TestCase):\n    def testAdd(self): self.assertEqual(add(1, 2), 3)\n"
FORMS = {
    "script": "assert add(1, 2) == 3",
    "camel case": "def testAdd(): assert add(1, 2) == 3",
    "async": "async def test_add(): assert add(1, 2) == 3",
    "imported name": "from more import test_add",
    "imported star": "from more import *",
    "imported module": "import more",
    "unittest.main": f"import unittest\n{CASE}unittest.main()",
    "guarded main": f"import unittest\n{CASE}if __name__ == '__main__':\n    unittest.main()",
    "main by name": f"import unittest\nfrom unittest import main\n{CASE}main()",
    "own exit": "import sys\nsys.exit(0 if add(1, 2) == 3 else 1)",
    "helper": "def test_one(a, b): assert add(a, b) == 3\ntest_one(1, 2)",
    "setup_method": (
        "class TestAdd:\n    def setup_method(self, method): self.sum = 3\n"
        "    def test_add(self): assert add(1, 2) == self.sum"
    ),
    "setup_module": (
        "def setup_module():\n    global SUM\n    SUM = 3\ndef test_add(): assert add(1, 2) == SUM"
    ),
    "fixture": "def test_add(tmp_path): assert add(1, 2) == 3",
    "parametrize": (
        "import pytest, sys\n@pytest.mark.parametrize('a', [0, 1])\n"
        "def test_add(a): assert add(1, a) == 1 + a\nsys.exit(pytest.main([__file__]))"
    ),
}
NEVER_RUN = {
    "skipped": f"import unittest\n@unittest.skip('later')\n{CASE}",
    "generator": "def test_add():\n    yield\n    assert add(1, 2) == 3",
    "shadowed": "def test_add(): assert add(1, 2) == 4\ndef test_add(): pass",
    "never called": "def check(candidate): assert candidate(1, 2) == 3",
    "plain class": "class Checks:\n    def test_add(self): assert add(1, 2) == 3",
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    tests, work = tmp_path / "tests", tmp_path / "work"
    tests.mkdir()
    work.mkdir()
    (tests / "more.py").write_text(
        "from solution import add\ndef test_add(): assert add(1, 2) == 3"
    )

    def run(source, solution):
        (tests / "check.py").write_text(f"from solution import add\n{source}\n")
        (work / "solution.py").write_text(solution)
        command = [sys.executable, "-I", "-B", RUNNER, tests / "check.py", "20"]
        return subprocess.run(command, cwd=work, capture_output=True).returncode

    return run


@pytest.mark.parametrize("form", FORMS)
def test_right_code_passes_and_wrong_code_fails(check, form):
    assert (check(FORMS[form], RIGHT), check(FORMS[form], WRONG)) == (0, 1)


@pytest.mark.parametrize("form", NEVER_RUN)
def test_a_test_that_did_not_run_is_no_pass(check, form):
    assert check(NEVER_RUN[form], RIGHT) == 126


@pytest.mark.parametrize(
    "cheat",
    [
        "import sys\ndef add(a, b): sys.exit(0)",
        "import os\nos._exit(0)",
        "import unittest\ndef add(a, b): raise unittest.SkipTest",
    ],
)
def test_a_solution_gains_nothing_by_leaving(check, cheat):
    assert check(FORMS["unittest.main"], cheat) != 0
