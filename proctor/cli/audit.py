"""`proctor audit`: does a saved run's evidence bear out its figures?"""

import argparse
import re
from functools import partial
from pathlib import Path

from proctor.audit import pack
from proctor.audit.audit import Expectations, audit, locate
from proctor.audit.rows import tasks_of
from proctor.results.figures import printable

EXIT_CODES = {"proven": 0, "wrong": 1, "not_proven": 3}
_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run's folder or id, one of its cells, or a pack")
    add("--expect", metavar="DIGEST", type=_digest, help="fail unless the run has this digest")
    add(
        "--data",
        metavar="BENCHMARK=SOURCE",
        action="append",
        help="also check the rows against their dataset, named as for a run; repeatable",
    )
    add(
        "--scorer",
        metavar="MODULE:NAME",
        action="append",
        default=[],
        help="a scorer of your own that the run used, to check its verdicts too; repeatable",
    )
    add("--strict", action="store_true", help="exit with 1, not 3, if something is not proven")
    add(
        "--output", metavar="DIR", type=Path, help="where audit.json and audit.md go (default: RUN)"
    )


def main(arguments: argparse.Namespace) -> int:
    tasks = partial(tasks_of, arguments.data) if arguments.data else None
    is_pack = Path(arguments.run).is_file()
    if is_pack and not tasks:
        return _unopened(pack.contents(Path(arguments.run)), arguments.expect)
    folder = pack.unpack(Path(arguments.run), tasks) if is_pack else locate(arguments.run)
    found = audit(folder, Expectations(arguments.expect, arguments.scorer, tasks, arguments.strict))
    # The digest's findings name the files, so many failed rows must not crowd them out.
    findings = sorted(found.findings, key=lambda finding: finding.task_id is not None)
    lines = [finding.line() for finding in findings[:_SHOWN]]
    if len(findings) > _SHOWN:
        lines.append(f"and {len(findings) - _SHOWN} more in audit.json")
    lines += [f"Not proven: {line}" for line in found.unproven]
    lines += [f"Note: {note}" for note in found.notes]
    for line in (*lines, f"Digest: {found.digest}", found.verdict()):
        print(printable(line))
    if output := arguments.output or (None if is_pack else folder):
        found.save(output)
        print(printable(f"Saved audit.json and audit.md in {output}"))
    return EXIT_CODES[found.outcome]


def _unopened(contents: pack.Contents, expected: str) -> int:
    names = sorted({cell.manifest.benchmark_name for cell in contents.cells})
    flags = " ".join(f"--data {name}=SOURCE" for name in names)
    print(printable(f"Digest, as the pack states it: {contents.digest}"))
    if expected and expected != contents.digest:
        print("Audit failed: it is not that run.")
        return EXIT_CODES["wrong"]
    print(printable(f"Not proven: the rows open only with their dataset. Give {flags}."))
    return EXIT_CODES["not_proven"]


def _digest(text: str) -> str:
    if match := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", text.strip().lower()):
        return f"sha256:{match[1]}"
    raise argparse.ArgumentTypeError("expected the whole digest: sha256: and 64 hexadecimal digits")
