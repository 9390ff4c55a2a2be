"""From a benchmark's name and a run's options to its rows, as the model will get them."""

import contextlib
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.core import registry
from proctor.core.errors import DataError, ProctorError
from proctor.core.record import Manifest
from proctor.core.task import Task
from proctor.data.benchmark import Benchmark, Dataset
from proctor.data.layout import NoSuchSplit
from proctor.data.prompting import Examples, with_prompts
from proctor.data.template import Template
from proctor.options import Options
from proctor.options.data import DATA_OPTION, FEW_SHOT, FEW_SHOT_FROM, PROMPT_TEMPLATE, TEXT_ONLY
from proctor.options.run import DATA, SCORER

_EXAMPLE_SPLITS = ("dev", "train", "validation")
_ANY_FILE = "custom"
_SHOWN_CHARACTERS = 1200


@dataclass(frozen=True, eq=False)
class DataSource:
    """One benchmark of a run: an installed one, or data that `--data KIND:NAME=FILE` names."""

    name: str
    kind: str
    """The benchmark that reads it."""
    location: str | None
    """What `--data` gave, if anything."""
    options: Options
    """The run's, with what `--data-option` gives this benchmark."""


def sources_of(kind: str, options: Options) -> list[DataSource]:
    """What a benchmark is asked to read. Named data stands in place of its default source."""
    given = dict(options[DATA])
    found = {name: given[f"{kind}:{name}"] for of, name in named_data(options) if of == kind}
    plain = {kind: given.get(kind, given.get(""))} if kind in given or not found else {}
    return [
        DataSource(name, kind, location, options_for(options, name))
        for name, location in {**plain, **found}.items()
    ]


def named_data(options: Options) -> list[tuple[str, str]]:
    """The benchmark and the name of each `--data KIND:NAME=FILE`."""
    parts = [key.partition(":") for key in dict(options[DATA])]
    return [(kind, name) for kind, colon, name in parts if colon]


def options_for(options: Options, name: str) -> Options:
    """The run's options as one benchmark has them."""
    own: dict[str, list[str]] = {}
    for target, option, text in options[DATA_OPTION]:
        if target.rpartition(":")[2] == name:
            own.setdefault(option, []).append(text)
    try:
        return options.replace(**own) if own else options
    except ProctorError as error:
        raise ProctorError(f"--data-option for {name}: {error}") from None


def validate_names(options: Options, benchmarks: set[str]) -> None:
    """Refuse a name in `--data` or `--data-option` that is unknown, unfit or taken."""
    for key, _ in options[DATA]:
        if key and key.partition(":")[0] not in benchmarks:
            raise DataError(
                f"--data {key}=...: the benchmarks are {', '.join(sorted(benchmarks))}. "
                f"For a file of your own, give --data custom:{key.rpartition(':')[2]}=FILE."
            )
    taken = {name.lower() for name in benchmarks}
    for kind, name in named_data(options):
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,59}", name, re.ASCII):
            raise DataError(f"--data {kind}:{name}=...: use letters, digits, '.', '_' and '-'.")
        if name.lower() in taken:
            raise DataError(
                f"--data {kind}:{name}=...: another benchmark has that name. Choose one such as "
                f"my_{name}, or read the file as that benchmark with --data {name}=FILE."
            )
        taken.add(name.lower())
    known = benchmarks | {name for _, name in named_data(options)}
    for target, _, _ in options[DATA_OPTION]:
        if target.rpartition(":")[2] not in known:
            listed = ", ".join(sorted(known))
            raise DataError(f"--data-option {target}:...: the benchmarks are {listed}.")


def load(benchmark: Benchmark, source: DataSource) -> list[Dataset]:
    """Each chosen setting, with the run's template and examples. Raises DataError."""
    options = source.options
    template = Template(options[PROMPT_TEMPLATE]) if options[PROMPT_TEMPLATE] else None
    if options[FEW_SHOT_FROM] and not options[FEW_SHOT]:
        raise DataError("--few-shot-from needs the number of examples. Give --few-shot N too.")
    datasets = benchmark.load(source.location, options)
    shots = options[FEW_SHOT]
    pools = _example_pools(benchmark, source, datasets) if datasets and shots else []
    finished = []
    for dataset in datasets:
        if benchmark.fixed_scorer and options[SCORER] not in ("", dataset.scorer):
            raise DataError(
                f"{source.name} is scored only by {dataset.scorer}. Drop --scorer, or leave "
                "this benchmark out with -k."
            )
        dataset.info.warnings += [w for w in _replaced(source) if w not in dataset.info.warnings]
        pool = min(pools, key=lambda one: one.setting != dataset.setting, default=None)
        dataset.info.rows = dataset.info.rows or len(dataset.ids)
        done = with_prompts(dataset, template, Examples(pool, shots) if pool else None)
        if options[TEXT_ONLY]:
            done = _without_images(source.name, done, dataset)
        if done.ids and (done.reading or template or pool):
            done = replace(done, reading=_reading(source, done))
        finished.append(done)
    return finished


def _without_images(name: str, prompted: Dataset, dataset: Dataset) -> Dataset:
    def has_image(row: int) -> bool:
        try:
            return bool(dataset.task(row).attachments)
        except DataError:
            return False  # A bad row is an error of its own test.

    ids = {row: task_id for row, task_id in prompted.ids.items() if not has_image(row)}
    if prompted.ids and not ids:
        raise DataError(f"Every row of {name} has an image. Drop --text-only, or use other rows.")
    return replace(prompted, ids=ids)


def tasks_of(
    manifest: Manifest, options: Options, benchmark: Benchmark | None = None
) -> Callable[[str, int], Task | None]:
    """A saved cell's tasks, by id and sample, read again with these options. Raises DataError.

    They are the run's options, with `--data` saying where the rows are now. It may name a benchmark
    several times, since each of its settings may have a source of its own.
    """
    name = manifest.benchmark_name
    kind = next((of for of, named in named_data(options) if named == name), name)
    benchmark = benchmark or registry.load("benchmarks", kind)()
    sources = [source for source in sources_of(kind, options) if source.name == name]
    earlier = [where for key, where in options[DATA] if key.rpartition(":")[2] == name][:-1]
    sources += [replace(source, location=where) for source in sources for where in earlier]
    datasets = (dataset for source in sources for dataset in load(benchmark, source))
    dataset = next((one for one in datasets if one.setting == manifest.setting), None)
    if dataset is None:
        raise DataError(
            f"The data has no rows of {manifest.cell}, which the run read from "
            f"{manifest.dataset.source}. Name that too, with --data {name}=SOURCE."
        )
    rows = {task_id: row for row, task_id in dataset.ids.items()}
    return lambda task_id, n: dataset.task_of(rows[task_id], n) if task_id in rows else None


def _example_pools(
    benchmark: Benchmark, source: DataSource, datasets: Sequence[Dataset]
) -> Sequence[Dataset]:
    options, given = source.options.replace(data_category=None), source.options[FEW_SHOT_FROM]
    is_split = re.fullmatch(r"[\w-]*", given) and not (given and Path(given).is_file())
    asked = {dataset.info.fingerprint for dataset in datasets}
    if not is_split:
        options = options.replace(data_split=None)
        pools = benchmark.load(given, options)
        if source.location is None and asked & {pool.info.fingerprint for pool in pools}:
            # It reads no source, as with tasks in Python, so its own rows would be given away.
            reader: Benchmark = registry.load("benchmarks", _ANY_FILE)()
            return reader.load(given, options.replace(prompt_style="plain"))
        return pools
    if source.location == "sample":
        return datasets
    is_file = source.location and Path(source.location).expanduser().is_file()
    for split in () if is_file else [given] if given else _EXAMPLE_SPLITS:
        with contextlib.suppress(*() if given else (NoSuchSplit,)):
            pools = benchmark.load(source.location, options.replace(data_split=split))
            if asked.isdisjoint(pool.info.fingerprint for pool in pools):
                return pools
    raise DataError(
        f"{source.name} has no other split to take examples from. Give --few-shot-from FILE, "
        f"or leave it without examples by --data-option {source.name}:few-shot=0."
    )


def _replaced(source: DataSource) -> list[str]:
    key = source.kind if source.name == source.kind else f"{source.kind}:{source.name}"
    *earlier, _ = [where for name, where in source.options[DATA] if name == key] or [""]
    return [
        f"--data {key}={Path(str(source.location)).name} replaces {Path(where).name}, which is "
        f"not run. To run both, give each a name: --data {source.kind}:NAME=FILE."
        for where in earlier
    ]


def _reading(source: DataSource, dataset: Dataset) -> str:
    """What the benchmark says of its source, then the first row as it is sent."""
    lines = [f"{'-'.join(filter(None, (source.name, dataset.setting)))}: {dataset.reading}".strip()]
    with contextlib.suppress(DataError):  # A bad row is an error of its own test alone.
        task = dataset.task(next(iter(dataset.ids)))
        system = [{"role": "system", "content": task.system_prompt}] if task.system_prompt else []
        earlier = [*system, *task.earlier_turns()]
        said = [f"[{turn['role']}] {_shortened(turn['content'], 200)}" for turn in earlier[-6:]]
        said.append(("[user] " if earlier else "") + _shortened(task.prompt, _SHOWN_CHARACTERS))
        images = f", with {len(task.attachments)} image(s)" if task.attachments else ""
        cut = f" (after {len(earlier) - 6} earlier messages)" if earlier[6:] else ""
        answers = [_shortened(one, 200) for one in (task.reference, *task.also_accepted) if one]
        lines += [
            f"  The prompt of {task.id}{images}{cut}:",
            textwrap.indent("\n".join(said), "    | ", lambda _: True),
            f"  Its reference: {' or '.join(map(repr, answers[:5])) or 'none'}",
        ]
    # A row's text must not steer the terminal.
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", "\n".join(lines))


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"
