"""`proctor run`: the installed evals, from any folder."""

import argparse
import glob
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import pytest

from proctor.options import add_arguments, declared, installed, long_spelling, sections

_SUITES = ("evals", "smokes")
_INI_FILES = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_FIRST_RUN = """\
A first run needs only these:
  -k BENCHMARK       what to run, such as mmmu_pro, or custom for your own file
  --data SOURCE      `sample` for a few built-in rows, or a file
  --model NAME       the model, or set OPENAI_MODEL_NAME
  --base-url URL     its server, or set OPENAI_BASE_URL; the key is $OPENAI_API_KEY
  --run-id NAME      the folder in results/; give it again to resume
  --dry-run          show a prompt and the cost, and send nothing

This runs the installed evals, the readiness tests or your own tests with
pytest, which takes its usual options too. A run file comes first; only after
one does -o set that file's keys."""


def run(arguments: Sequence[str]) -> int:
    typed = ["proctor", "run", *arguments]
    if list(arguments) in (["-h"], ["--help"]):
        print(_help())
        return 0
    if not (arguments and re.fullmatch(r"[^-].*\.ya?ml", arguments[0], re.IGNORECASE)):
        return _run_pytest(arguments, typed)
    from proctor.cli.runfile import split_overrides, translate

    overrides, more = split_overrides(arguments[1:])
    translation = translate(Path(arguments[0]), overrides).followed_by(more)
    for note in translation.notes:
        print(f"note: {note}", file=sys.stderr)
    print(translation.command(), flush=True)
    os.environ.update(translation.environment)
    return _run_pytest(translation.arguments, typed)


def _help() -> str:
    parser = argparse.ArgumentParser(
        prog="proctor run",
        usage="proctor run [smokes | PATH] [-k BENCHMARK] [-n WORKERS] [options]\n"
        "       proctor run FILE.yaml [-o KEY=VALUE]... [options]",
        description=_FIRST_RUN,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for number, (title, members) in enumerate(sections(declared()).items()):
        add_arguments(
            parser.add_argument_group(title, None if number else textwrap.fill(installed(), 76)),
            members,
        )
    return parser.format_help()


def _run_pytest(arguments: Sequence[str], typed: Sequence[str]) -> int:
    """With no path, it runs the installed evals. A first argument such as `smokes` or
    `evals/test_hle.py` names the installed one, unless this folder has its own.
    """
    words = _with_long_spellings(arguments)
    first = Path(words[0]).parts if words else ()
    if first and first[0] in _SUITES and not Path(first[0]).exists():
        words[0] = str(files(f"proctor.{first[0]}").joinpath(*first[1:]))
    words[:0] = ["-o", f"testpaths={shlex.quote(glob.escape(str(files('proctor.evals'))))}"]
    # pytest would look for its settings beside the installed evals, not in the user's folder.
    here = Path.cwd()
    ini = next(filter(Path.is_file, (here / name for name in _INI_FILES)), None)
    place = ["--rootdir", str(here), "-c", str(ini or Path(__file__).with_name("empty.ini"))]
    return int(pytest.main(["-p", "proctor.plugin", *place, *words], plugins=[_Typed(typed)]))


def _with_long_spellings(arguments: Sequence[str]) -> list[str]:
    """Here a short flag means Proctor's, whichever pytest plugins are installed."""
    takes_value = {flag: o.kind != "flag" for o in declared() for flag, _ in o.arguments()}
    words, rest = [], iter(arguments)
    for word in rest:
        flag, equals, _ = word.partition("=")
        if flag in takes_value:
            # As one word, or pytest would at first take the value for a path.
            value = next(rest, None) if takes_value[flag] and not equals else None
            word = long_spelling(word) + ("" if value is None else f"={value}")
        words.append(word)
    return words


class _Typed:
    """Lets the resume command repeat what the user typed."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command

    def pytest_configure(self, config: pytest.Config) -> None:
        from proctor.plugin.saved_command import COMMAND

        config.stash[COMMAND] = self._command
