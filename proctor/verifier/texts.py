"""The text in a task's files, wherever they lie."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from proctor.core.check import RUNNER, Check, Files, Solution

MAX_BYTES = 2**20


def texts(files: Files) -> dict[str, str]:
    """The start of each file that is not binary, by its name."""
    found = (pair for name, content in files.items() for pair in _read(name, content))
    return {name: data.decode(errors="replace") for name, data in found if b"\0" not in data}


def of_check(check: Check) -> dict[str, str]:
    build = check.environment and check.environment.build
    own = {"": build} if build and (build / "test.sh").is_file() else {}
    return {"the check's command": check.command} | texts({**own, **check.files})


def hidden_in(check: Check) -> dict[str, str]:
    """What a harness must not show the model."""
    own = {name: content for name, content in check.files.items() if content != RUNNER}
    return of_check(replace(check, files=own)) | _of_solution(check.solution)


def _of_solution(solution: Solution | str | None) -> dict[str, str]:
    if isinstance(solution, Solution):
        return {"the solution's command": solution.command} | texts(solution.files)
    return {"the solution": solution or ""}


def _read(name: str, content: str | bytes | Path) -> Iterator[tuple[str, bytes]]:
    if not isinstance(content, Path):
        data = content.encode(errors="replace") if isinstance(content, str) else content
        yield name, data[:MAX_BYTES]
    elif content.is_dir():
        for path in sorted(content.iterdir()):
            if not path.is_symlink():
                yield from _read(f"{name}/{path.name}" if name else path.name, path)
    elif content.is_file():
        with content.open("rb") as file:
            yield name, file.read(MAX_BYTES)
