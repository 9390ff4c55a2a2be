"""Runs in a sandbox, for `Check.python`: `runner.py CHECK SECONDS` exits with 0 if CHECK passes.

The code under test runs in a child process, whose exit code means nothing. It passes only by
sending back a secret after the check's last test. Any Python from 3.6 on can run this.
"""

# pathlib takes long to import, and the sandbox's Python may be old.
# ruff: noqa: PTH109, PTH119, PTH120, PTH123

import ast
import contextlib
import os
import resource
import select
import signal
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

CANNOT_RUN = 126
NOT_RUN = "Tests that did not run: "
_LEAVING = ("exit", "quit", "SystemExit")


class NotRun(Exception):
    """The check has tests that could not be run, whatever the code under test does."""


class Finished(BaseException):
    """The check's own code has asked to leave with success."""


def leave(code: object = None) -> None:
    assert not code, f"The check left with {code!r}."
    raise Finished


class Watched(ast.NodeTransformer):
    """Has each test note that it ran, and tells the check's own exit from its subject's."""

    def __init__(self, tree: ast.AST) -> None:
        self.tests: dict[int, str] = {}
        self.used = {getattr(n, "id", None) or getattr(n, "attr", None) for n in ast.walk(tree)}
        outer = [tree, *(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))]
        outer += [node for node in ast.iter_child_nodes(tree) if isinstance(node, ast.If)]
        self._outer = {child for node in outer for child in ast.iter_child_nodes(node)}

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        # A function full of assertions that nothing calls is a test under another name.
        asserts = any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
        forgotten = asserts and not (node.decorator_list or _is_method(node))
        is_test = node.name.startswith("test") and "fixture" not in _decorators(node)
        if node in self._outer and (is_test or (forgotten and node.name not in self.used)):
            self.tests[node.lineno] = node.name
            note = ast.parse(f"__ran__({node.lineno})").body[0]
            for part in ast.walk(note):
                ast.copy_location(part, node)
            node.body.insert(0, note)
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Call(self, node: Any) -> ast.AST:
        owner = getattr(getattr(node.func, "value", None), "id", None)
        name = getattr(node.func, "id", None) or (owner == "sys" and node.func.attr)
        if name in _LEAVING:
            node.func = ast.copy_location(ast.Name("__leave__", ast.Load()), node.func)
        elif owner in ("unittest", "pytest") and node.func.attr == "main":
            # Every test is run afterwards anyway.
            node.func = ast.copy_location(ast.Name("__later__", ast.Load()), node.func)
        return self.generic_visit(node)


def _is_method(node: Any) -> bool:
    return any(first.arg in ("self", "cls") for first in node.args.args[:1])


def _decorators(node: Any) -> str:
    return " ".join(map(ast.dump, node.decorator_list))


def run(code: types.CodeType, watched: Watched) -> None:
    """Run the check, and then every test in it and in the modules that it brought in."""
    ran: set[int] = set()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, folder = code.co_filename, os.path.dirname(code.co_filename)
    vars(main).update(__ran__=ran.add, __leave__=leave, __later__=lambda *a, **k: 0)
    if "unittest" in code.co_names:
        import unittest

        vars(unittest)["main"] = main.__later__
    try:
        with contextlib.suppress(Finished):
            exec(code, vars(main))
    except ModuleNotFoundError as error:
        if error.name == "pytest" and _raised_in(error, folder):
            raise NotRun("they need pytest, which the task's image lacks") from None
        raise
    modules = [m for m in list(sys.modules.values()) if _file_of(m).startswith(folder + os.sep)]
    found = [test for module in modules for test in _tests_in(module)]
    found = [test for test in found if test.__name__ not in watched.used]  # Those are helpers.
    if any(map(_needs_pytest, found)) or any("pytest" in vars(module) for module in modules):
        _run_with_pytest(modules)
    else:
        for module in modules:
            _run_module(module)
    missed = [name for line, name in sorted(watched.tests.items()) if line not in ran]
    if missed:
        raise NotRun(", ".join(missed))


def _raised_in(error: BaseException, folder: str) -> bool:
    return traceback.extract_tb(error.__traceback__)[-1].filename.startswith(folder + os.sep)


def _file_of(module: object) -> str:
    return str(vars(module).get("__file__") or "") if isinstance(module, types.ModuleType) else ""


def _tests_in(module: types.ModuleType) -> Iterator[Any]:
    """The functions and classes that the module itself defines."""
    for name, found in list(vars(module).items()):
        if getattr(found, "__module__", None) == module.__name__:
            is_function = name.startswith("test") and isinstance(found, types.FunctionType)
            if is_function or (isinstance(found, type) and (_is_case(found) or name[:4] == "Test")):
                yield found


def _is_case(found: type) -> bool:
    return issubclass(found, getattr(sys.modules.get("unittest"), "TestCase", ()))


def _needs_pytest(test: Any) -> bool:
    """Whether it asks for a fixture, and pytest is there to give one."""
    import importlib.util

    functions = [test] if isinstance(test, types.FunctionType) else _methods(test, test)
    asks = any(_arguments(f) > isinstance(test, type) for f in functions)
    return asks and bool(importlib.util.find_spec("pytest"))


def _methods(kind: type, owner: object) -> list[Any]:
    found = [getattr(owner, name) for name in dir(kind) if name.startswith("test")]
    return [method for method in found if callable(method)]


def _arguments(function: Any) -> int:
    """How many it cannot do without."""
    code = getattr(function, "__code__", None)
    needed = code.co_argcount - len(function.__defaults__ or ()) if code else 0
    return needed - isinstance(function, types.MethodType)


@contextlib.contextmanager
def _set_up(owner: object, kind: str, subject: object) -> Iterator[None]:
    """pytest's plain way, such as `setup_method` and `teardown_method`."""

    def step(name: str) -> None:
        hook = getattr(owner, name, None)
        if hook:
            hook(*[subject][: _arguments(hook)])

    step("setup_" + kind)
    yield
    step("teardown_" + kind)


def _run_module(module: types.ModuleType) -> None:
    with _set_up(module, "module", module):
        for found in _tests_in(module):
            if not isinstance(found, type):
                with _set_up(module, "function", found):
                    _call(found)
            elif _is_case(found):
                _run_case(found)
            else:
                with _set_up(found, "class", found):
                    for method in _methods(found, found):
                        owner = found()
                        with _set_up(owner, "method", method):
                            _call(getattr(owner, method.__name__))


def _run_case(case: Any) -> None:
    import unittest

    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(case))
    assert result.wasSuccessful(), case.__name__
    if result.skipped:
        raise NotRun(", ".join(str(test) for test, _ in result.skipped))


def _call(test: Callable[[], object]) -> None:
    if _arguments(test):
        if test.__module__ != "__main__":  # The check's own are watched, and may be helpers.
            raise NotRun(f"{test.__name__}, whose arguments need pytest")
        return
    result = test()
    if isinstance(result, types.CoroutineType):
        import asyncio

        asyncio.new_event_loop().run_until_complete(result)
    elif isinstance(result, (types.GeneratorType, types.AsyncGeneratorType)):
        raise NotRun(f"{test.__name__}, which is a generator")


def _run_with_pytest(modules: list[types.ModuleType]) -> None:
    import pytest

    skipped = []

    class Plugin:
        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.skipped and not hasattr(report, "wasxfail"):
                skipped.append(report.nodeid)

        def pytest_pyfunc_call(self, pyfuncitem: Any) -> Any:
            is_async = pyfuncitem.obj.__code__.co_flags & 0x80
            if is_async and not _arguments(pyfuncitem.obj):
                _call(pyfuncitem.obj)
                return True
            return None

    # pytest finds each file imported already, so nothing at a module's top runs twice.
    files = list(map(_file_of, modules))
    sys.modules.update({os.path.basename(f)[:-3]: modules[n] for n, f in enumerate(files)})
    folder = os.path.dirname(files[0])
    options = ["-q", "-x", "-p", "no:cacheprovider", "-c", os.devnull, "--confcutdir", folder]
    status = pytest.main([*options, "--rootdir", folder, *files], [Plugin()])
    assert status in (0, 5), "A test failed."
    if skipped:
        raise NotRun(", ".join(skipped))


def child(path: str, tree: ast.Module, seconds: int, pipe: int, secret: bytes) -> None:
    write, end = os.write, os._exit
    try:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Last, so that a file of the harness's cannot stand in for a standard module.
        sys.path += [os.path.dirname(path), os.getcwd()]
        sys.argv, watched = [path], Watched(tree)
        run(compile(watched.visit(tree), path, "exec"), watched)
        verdict = secret
    except NotRun as missed:
        print(f"\n{NOT_RUN}{missed}.")
        verdict = b"not run"
    except BaseException:  # noqa: BLE001 - sys.exit too.
        traceback.print_exc()
        verdict = b"failed"
    with contextlib.suppress(Exception):
        sys.stderr.flush()
        sys.stdout.flush()
    write(pipe, verdict)
    end(0)


def main(path: str, seconds: int) -> int:
    try:
        with open(path, "rb") as file:
            tree = ast.parse(file.read(), path)
        compile(tree, path, "exec")
        secret, (reader, writer) = os.urandom(16), os.pipe()
        process = os.fork()
    except (OSError, SyntaxError):
        traceback.print_exc()
        return CANNOT_RUN
    if process == 0:
        try:
            child(path, tree, seconds, writer, secret)
        finally:
            os._exit(1)
    os.close(writer)
    in_time = select.select([reader], [], [], 6 * seconds)[0]
    said = os.read(reader, 64) if in_time else b""
    os.kill(process, signal.SIGKILL)
    status = os.waitpid(process, 0)[1]
    if not in_time or (os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGXCPU):
        print("The code ran out of time.")
    elif not said:
        print("The code left before the check had ended.")
    return 0 if said == secret else CANNOT_RUN if said == b"not run" else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
