"""Terminal-Bench, and any other folder of tasks in Harbor's format."""

from collections.abc import Sequence
from pathlib import Path

from proctor import Benchmark, DataError, Dataset, DatasetInfo, Options, Task
from proctor.benchmarks import SAMPLES
from proctor.benchmarks.terminal_bench.tasks import read_task
from proctor.toolkit import column_key, digest, distinct_ids

_DEPTH = 4
_HOW = "Give --data terminal_bench=FOLDER a clone of the benchmark's repository, or `sample`."


class TerminalBench(Benchmark):
    name = "terminal_bench"
    fixed_scorer = True

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        if source is None:
            raise DataError(f"terminal_bench has no default source. {_HOW}")
        is_sample = source == "sample"
        root = SAMPLES / self.name if is_sample else Path(source).expanduser().resolve()
        folders = _find_tasks(root.parent if root.name == "task.toml" else root)
        if not folders:
            older = root.is_dir() and any(root.glob("*/task.yaml"))
            why = " Its task.yaml files are Terminal-Bench 1's; `harbor` converts them." * older
            raise DataError(f"{source} is no folder of tasks that have a task.toml.{why} {_HOW}")
        info = DatasetInfo(source="sample" if is_sample else root.name, is_sample=is_sample)
        ids = distinct_ids(dict(enumerate(folder.name for folder in folders)), info.warnings)
        tasks = [
            read_task(ids[row], folder, options["sandbox-network"], info.warnings)
            for row, folder in enumerate(folders)
        ]
        info.fingerprint = digest([(task.id, task.fingerprint()) for task in tasks])
        kept = _of_categories(tasks, options["data-category"])
        info.warnings += _notices([tasks[row] for row in kept], options)
        return [Dataset({row: ids[row] for row in kept}, tasks.__getitem__, "check", info=info)]


def _find_tasks(folder: Path, depth: int = _DEPTH) -> list[Path]:
    """A folder that has an instruction and tests counts too, so that its fault is reported."""
    if (folder / "task.toml").is_file() or all(
        (folder / name).exists() for name in ("instruction.md", "tests")
    ):
        return [folder]
    inner = sorted(folder.iterdir()) if depth and folder.is_dir() else []
    shown = (path for path in inner if not path.name.startswith((".", "__")))
    return [task for path in shown for task in _find_tasks(path, depth - 1)]


def _of_categories(tasks: Sequence[Task], categories: Sequence[str]) -> list[int]:
    labels = [{column_key(label) for label in task.metadata.values()} for task in tasks]
    known = set().union(*labels)
    for name in categories:
        if column_key(name) not in known:
            raise DataError(
                f"No task has the category or difficulty {name!r}. Give --data-category one of: "
                f"{', '.join(sorted(known)) or 'they have none'}."
            )
    wanted = set(map(column_key, categories))
    return [row for row, own in enumerate(labels) if own & wanted or not wanted]


def _notices(tasks: Sequence[Task], options: Options) -> list[str]:
    def some(names: Sequence[str]) -> str:
        more = f" and {len(names) - 5} more" if names[5:] else ""
        return f"{len(names)} of {len(tasks)} tasks ({', '.join(names[:5])}{more})"

    own = [(task.id, task.environment) for task in tasks if task.environment]
    refused = [f"{name}: {each.unsupported[0]}" for name, each in own if each.unsupported]
    online = [name for name, each in own if each.network and not each.unsupported]
    notices = [f"{some(refused)} cannot run, and will be errors."] if refused else []
    if online and not (options["sandbox-network"] or options["allow-host"]):
        notices.append(
            f"{some(online)} ask for the network or download in their verifier, and the network "
            "is off. A check that cannot work names the --allow-host flags that it needs."
        )
    return notices
