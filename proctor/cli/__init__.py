"""The `proctor` command.

Each subcommand is a module here with `configure(parser)` and `main(arguments) -> int`. Only the
one that was asked for is imported.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from proctor.core.errors import ProctorError

COMMANDS = {
    "run": "run the installed evals from any folder, with pytest's arguments or a YAML run file",
    "validate": "validate a YAML run file, and print the pytest command that it means",
    "env": "try the endpoint, engines, images and datasets",
    "images": "build and list the sandbox images",
    "audit": "work out a saved run's gates and evidence again",
    "accept": "make a run the recording that an application's suite is replayed from",
    "pack": "write a run as one file, whose rows open only with their dataset",
    "score": "score replies that were made elsewhere",
    "rescore": "score a saved run again, without calling the model",
    "report": "summarise runs as HTML, Markdown, CSV, JSONL, Parquet or ATIF",
    "compare": "test the difference between two runs or cells",
    "leaderboard": "rank models and harnesses, as Markdown, LaTeX, CSV or JSON",
    "merge": "join the shards of a run",
    "export": "write a run in the layout of its benchmark's official tools",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words)
    except ProctorError as error:
        print(f"proctor: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Keep the final flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"proctor: {error}. Check the path, its permissions and the disk.", file=sys.stderr)
        return 2


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["run"]:
        # Its arguments are pytest's, so argparse must not see them.
        from proctor.cli.run import run

        return run(words[1:])
    from importlib.metadata import version

    parser = argparse.ArgumentParser(prog="proctor", description="Scores that come with proof.")
    parser.add_argument("--version", action="version", version=version("pytest-proctor"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(main=module.main)
    arguments = parser.parse_args(words)
    return int(arguments.main(arguments))
