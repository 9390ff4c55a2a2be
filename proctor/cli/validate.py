"""`proctor validate FILE.yaml`: check a run file without calling a model or the hub."""

import argparse
import sys
from pathlib import Path

from proctor.cli.runfile import translate
from proctor.core import registry
from proctor.data import datasets
from proctor.data.hub import is_hub_id
from proctor.options.run import HARNESS, SCORER
from proctor.run.components import Components


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.yaml")
    parser.add_argument(
        "-o",
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set one of the file's keys, like agent.config.temperature=0; repeatable",
    )


def main(arguments: argparse.Namespace) -> int:
    run = translate(arguments.file, arguments.override)
    notes = list(run.notes)
    scorers = {run.options[SCORER]} - {""}
    for source in datasets.sources_of(run.benchmark, run.options):
        if source.location and not is_hub_id(source.location):
            for dataset in datasets.load(registry.load("benchmarks", run.benchmark)(), source):
                notes += dataset.info.warnings
                scorers.add(source.options[SCORER] or dataset.scorer)
    for name in run.options[HARNESS]:
        Components(run.options).harness(name)  # It reads the files that its options name.
    for name in scorers:
        Components(run.options).scorer(name)
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    print(run.command())
    return 0
