"""A saved cell's tasks, read again from the data that a reviewer names."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from proctor.audit.records import Tasks
from proctor.core import registry
from proctor.core.errors import DataError
from proctor.core.record import Manifest
from proctor.data import datasets
from proctor.data.benchmark import Benchmark
from proctor.options import Options, declared
from proctor.options.run import DATA
from proctor.store.settings import saved_options, with_saved


def tasks_of(data: Sequence[str], manifest: Manifest) -> Tasks | None:
    """`data` is what `--data` gave. None if that does not name the cell's rows."""
    name = manifest.benchmark_name
    given = dict(Options.of(data=list(data))[DATA])
    sources = {key.rpartition(":")[2]: source for key, source in given.items()}
    if name not in sources and not ("" in sources and manifest.dataset.is_sample):
        return None
    options = saved_options(manifest, "answer", "selection").replace(data=list(data))
    # An option that chooses among cells, as --data-config does, affects nothing within one.
    choosing = (option for option in declared() if option.affects == "nothing" and option.recorded)
    options = with_saved(options, manifest, choosing)
    if name not in given or name in registry.names("benchmarks"):
        return datasets.tasks_of(manifest, options)
    if given[name].endswith(".py"):
        return datasets.tasks_of(manifest, options.replace(data=None), _defined(given[name], name))
    return datasets.tasks_of(manifest, options, _defined(_test_file(manifest), name))


def _test_file(manifest: Manifest) -> str:
    """It is imported, so it must be a test file of the project that the user is in."""
    file, here = Path(manifest.test_file), Path.cwd()
    is_test = file.name.startswith("test_") or file.stem.endswith("_test")
    in_a_run = any(next(up.glob("*/run_manifest.json"), None) for up in list(file.parents)[:-1])
    if not (is_test and file.is_file() and file.resolve().is_relative_to(here)) or in_a_run:
        name = manifest.benchmark_name
        raise DataError(
            f"{name} is defined in {manifest.test_file or 'a test file'}, which is not here. Run "
            f"this in that project's folder, or give --data {name}=THAT_FILE.py."
        )
    return str(file)


def _defined(file: str, name: str) -> Benchmark:
    """The benchmark that a test of this file is marked with."""
    sys.path[:0] = [str(Path(file).resolve().parent), str(Path.cwd())]
    try:
        tests = list(runpy.run_path(file).values())
    except Exception as error:
        raise DataError(f"{file} cannot be imported: {type(error).__name__}: {error}") from error
    tests += [member for test in tests if isinstance(test, type) for member in vars(test).values()]
    for mark in (mark for test in tests for mark in getattr(test, "pytestmark", ())):
        found = getattr(mark.args[0], "benchmark", None) if mark.args else None
        if isinstance(found, Benchmark) and found.name == name:
            return found
    raise DataError(f"No test of {file} has the rows of {name}. Name the file that defines them.")
