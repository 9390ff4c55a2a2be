"""What loads when pytest starts, and what does not."""

import ast
import inspect

import pytest

import proctor
from proctor import toolkit


def test_the_plugin_stays_out_of_projects_that_did_not_ask_for_it(pytester):
    pytester.makeconftest("def pytest_addoption(parser):\n    parser.addoption('--model')")
    pytester.makepyfile("def test_it(request):\n    assert request.config.option.model == 'x'")
    pytester.runpytest_subprocess("--model=x").assert_outcomes(passed=1)


@pytest.mark.parametrize("module", [proctor, toolkit])
def test_every_name_that_a_type_checker_sees_loads(module):
    tree = ast.parse(inspect.getsource(module))
    seen = [node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname]
    assert seen == module.__all__
    assert all(getattr(module, name) for name in seen)
    assert not hasattr(module, "missing")


@pytest.mark.fresh_interpreter
def test_a_text_run_imports_nothing_heavy(evals):
    heavy = ("datasets", "docker", "numpy", "openai", "pandas", "PIL", "pyarrow", "mpmath")
    check = f"def pytest_unconfigure():\n    print('heavy:', {set(heavy)} & {{*sys.modules}})"
    evals.quiz(1, conftest=f"import sys\n{check}")
    evals.pytest().stdout.fnmatch_lines(["heavy: set()"])
