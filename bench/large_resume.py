"""Resume a large run that lacks a few rows, beside an empty pytest run of that size.

It also measures the start of a large run, how cost grows with the rows, many samples of one task,
and one slow row ahead of large replies.
See docs/performance.md.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from load import HERE, Cost, provider, stats, text_rows, timed
from msgspec.structs import replace

from proctor.benchmarks.custom import Custom
from proctor.options import Options
from proctor.store import digest, open_cells

# The plugins of Proctor's own tests, which a user does not have.
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-p", "no:syrupy", "-q")
EMPTY = """
import pytest

@pytest.mark.parametrize("row", range({rows}))
def test_empty(row):
    pass
"""


def command(folder: Path, url: str, data: Path, *more: str) -> list[object]:
    return [
        *(*PYTEST, HERE.parent / "evals", "-k", "custom", "-o", f"cache_dir={folder / 'cache'}"),
        *(f"--data=custom={data}", "--model=bench", f"--base-url={url}", "--run-id=bench"),
        *("--min-accuracy=0", "--no-logprobs", "--no-preflight", "--concurrency=64", *more),
    ]


def evals(folder: Path, url: str, data: Path, *more: str) -> Cost:
    return timed(command(folder, url, data, *more), folder)


def start(folder: Path, rows: int) -> None:
    """What a run has used when its first request arrives."""
    (empty := folder / "empty").mkdir()
    (empty / "test_empty.py").write_text(EMPTY.format(rows=rows))
    floor = timed([*PYTEST, "-q", "--collect-only"], empty)
    with provider("--tokens", 10) as url:
        words, began = command(folder, url, text_rows(folder, rows)), time.monotonic()
        run = subprocess.Popen(list(map(str, words)), cwd=folder, stdout=subprocess.DEVNULL)
        while not stats(url).get("requests"):
            if run.poll() is not None:
                sys.exit("The run ended before its first request.")
            time.sleep(0.1)
        run.kill()
        used = os.wait4(run.pid, 0)[2]
    ours = Cost(
        began, time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    )
    compare(f"the first request of {rows:,} rows", ours, "collecting empty tests", floor)


def growth(folder: Path, rows: int) -> None:
    costs = []
    with provider("--tokens", 200) as url:
        for count in (rows, rows // 10):
            (place := folder / f"rows-{count}").mkdir()
            costs.append(evals(place, url, text_rows(place, count)))
            used = sum(path.stat().st_blocks * 512 for path in (place / "results").rglob("*"))
            print(f"{count:,} rows take {used / count / 1000:.1f} KB of disk each.")
    compare(f"{rows:,} rows", costs[0], "a tenth as many", costs[1])


def fill(folder: Path, data: Path, missing: int) -> None:
    """Give every row but `missing`, spread evenly, a copy of the one record that was made."""
    [cell] = open_cells(folder / "results" / "bench")
    [made] = cell.records()
    [dataset] = Custom().load(str(data), Options())
    left_out = set(list(dataset.ids)[1 :: len(dataset.ids) // missing][:missing])
    for row in dataset.ids.keys() - left_out:
        task = dataset.task(row)
        cell.save(replace(made, task_id=task.id, problem=task.prompt, task_key=task.fingerprint()))
    cell.manifest.plan(list(dataset.ids.values()), 1)
    cell.save_manifest()
    digest.seal(cell.run_dir)


def resume(folder: Path, rows: int, missing: int) -> None:
    (empty := folder / "empty").mkdir()
    (empty / "test_empty.py").write_text(EMPTY.format(rows=rows))
    floor = timed(list(PYTEST), empty)
    data = text_rows(folder, rows)
    with provider("--tokens", 200) as url:
        evals(folder, url, data, "--max-tasks=1")
        fill(folder, data, missing)
        ours = evals(folder, url, data)
        asked = stats(url)["requests"] - 1
    if asked != missing:
        sys.exit(f"The resume made {asked} requests, not {missing}.")
    compare(f"a resume of {rows:,} rows", ours, "empty tests", floor)


def samples(folder: Path, count: int) -> None:
    costs = []
    with provider("--tokens", 2000) as url:
        for rows, each in ((1, count), (count, 1)):
            (place := folder / f"rows-{rows}").mkdir()
            costs.append(evals(place, url, text_rows(place, rows), f"--num-samples={each}"))
    compare(f"{count} samples of one task", costs[0], f"{count} tasks", costs[1])


def slow_row(folder: Path, rows: int) -> None:
    """The harness pads each reply to 1 MB, and may hold the first row until all others are done."""
    costs = []
    with provider("--tokens", 10) as url:
        for held in (True, False):
            (place := folder / f"held-{held}").mkdir()
            (place / "padding.py").write_text(PADDING.format(others=(rows - 1) * held))
            data = text_rows(place, rows)
            costs.append(evals(place, url, data, "--harness=padding:agent", "--concurrency=4"))
    compare("one slow row ahead of 1 MB replies", costs[0], "no slow row", costs[1])


PADDING = """
import asyncio, itertools

ORDER, DONE = itertools.count(), []

async def agent(task, context):
    first = next(ORDER) == 0
    reply = await context.complete(context.messages())
    while first and len(DONE) < {others}:
        await asyncio.sleep(0.1)
    DONE.append(task.id)
    return "so " * 333_000 + reply.text
"""


def compare(name: str, ours: Cost, other: str, floor: Cost) -> None:
    print(f"{name}, against {other}:")
    for unit, field in (("wall s", "wall"), ("CPU s", "cpu"), ("peak MB", "megabytes")):
        mine, theirs = getattr(ours, field), getattr(floor, field)
        print(f"  {unit:8}{mine:9.1f}{theirs:9.1f}{mine / theirs:7.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="resume, start, growth, samples or slow-row")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--missing", type=int, default=100)
    parser.add_argument("--scratch", help="where to write the runs; 100,000 rows take 1 GB")
    given = parser.parse_args()
    cases = {
        "resume": partial(resume, rows=given.rows, missing=given.missing),
        "start": partial(start, rows=2 * given.rows),
        "growth": partial(growth, rows=given.rows // 5),
        "samples": partial(samples, count=128),
        "slow-row": partial(slow_row, rows=300),
    }
    for name in given.cases or cases:
        # A process for each case, because a child's peak memory starts from its parent's.
        with (
            tempfile.TemporaryDirectory(dir=given.scratch) as folder,
            ProcessPoolExecutor(1) as pool,
        ):
            pool.submit(cases[name], Path(folder)).result()


if __name__ == "__main__":
    main()
