"""Which rows a run attempts, with what, how fast, and where its records go."""

import re

from proctor.options import SANDBOX, flag, integer, number, repeated, value

TITLE = "the run"

DEFAULT_CONCURRENCY = 8


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("expected I/N, where I counts from 0 to N-1")
    return int(match[1]), int(match[2])


def run_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+=@-]{0,119}", text):
        raise ValueError("expected a folder name of letters, digits, '.', '_' and '-'")
    return text


def data_source(text: str) -> tuple[str, str]:
    """The benchmark, or "" for all of them, and its source."""
    if text == "sample":
        return "", text
    name, _, source = text.partition("=")
    if not source:
        raise ValueError(
            "expected `sample` or BENCHMARK=PATH_OR_HUB_ID, like mmmu_pro=rows.jsonl. A run may "
            "leave out BENCHMARK= when -k names just one"
        )
    return name.strip(), source.strip()


HARNESS = repeated(
    "harness", "A,B", str, "harnesses to run (default: direct_llm)", commas=True, affects="nothing"
)
RUNTIME = value(
    "runtime",
    "NAME",
    str,
    "podman",
    "podman, docker, bwrap, rock or host",
    affects="answer",
    owners=[SANDBOX],
)
SCORER = value(
    "scorer",
    "NAME",
    str,
    "",
    "a scorer other than the benchmark's own",
    affects="scoring",
    by_owner=True,
)

DATA = repeated(
    "data",
    "BENCHMARK=SOURCE",
    data_source,
    "a path or hub id to read a benchmark from, or `sample` for the built-in samples",
    recorded=False,
    affects="answer",
    by_owner=True,
)
MAX_TASKS = value(
    "max-tasks",
    "N",
    integer(1),
    None,
    "only N rows of each setting, drawn at random",
    affects="selection",
)
DATASET_INDEX = repeated(
    "dataset-index", "I,J", integer(0), "only these rows, from 0", commas=True, affects="selection"
)
TASK = repeated("task", "ID", str, "only the task with this id; repeatable", affects="selection")
SHARD = value("shard", "I/N", shard, None, "only block I, from 0, of N", affects="nothing")
NUM_SAMPLES = value(
    "num-samples", "K", integer(1, 10_000), 1, "attempts at each task", affects="selection"
)

CONCURRENCY = value(
    "concurrency",
    "N",
    integer(1),
    None,
    f"attempts in flight for each model (default: the -n count, else {DEFAULT_CONCURRENCY})",
    affects="nothing",
)
TASK_TIMEOUT = value(
    "task-timeout",
    "S",
    number(0.01),
    1800.0,
    "seconds for one attempt",
    affects="answer",
    adjustable=True,
)
MAX_REQUESTS = value(
    "max-requests",
    "N",
    integer(1),
    100,
    "model calls for one attempt",
    affects="answer",
    adjustable=True,
)
MAX_ATTEMPT_TOKENS = value(
    "max-attempt-tokens",
    "N",
    integer(1),
    5_000_000,
    "input and output tokens for one attempt",
    affects="answer",
    adjustable=True,
)
REQUESTS_PER_MINUTE = value(
    "requests-per-minute",
    "N",
    number(0.01),
    None,
    "requests to the model over all workers",
    affects="nothing",
)
TOKEN_BUDGET = value(
    "token-budget",
    "N",
    integer(1),
    None,
    "start no attempt that would take the run's tokens, over all its resumes, past N",
    affects="nothing",
)
MAX_COST = value(
    "max-cost",
    "X",
    number(0),
    None,
    "start no attempt that would take the run's cost, over all its resumes, past X",
    affects="nothing",
)

WORKER_TIMEOUT = value(
    "worker-timeout",
    "S",
    number(1),
    120.0,
    "seconds of silence after which a remote host is lost",
    affects="nothing",
)

OUTPUT_DIR = value(
    "output-dir", "DIR", str, "results", "the folder of runs", recorded=False, affects="nothing"
)
RUN_ID = value(
    "run-id", "ID", run_id, "", "an existing id resumes that run", recorded=False, affects="nothing"
)
REDO_ALL = flag("redo-all", "ask again for rows that already have a record", affects="nothing")
DRY_RUN = flag(
    "dry-run",
    "send and save nothing; show the plan, a prompt of each cell and an estimate",
    recorded=False,
    affects="nothing",
)
