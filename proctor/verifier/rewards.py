"""Reading a check's score, and telling a check that could not run from one that failed."""

import json
import math
import posixpath
import re
from collections.abc import Collection, Mapping

from proctor.api.sandbox import Completed
from proctor.core.check import REWARDS, Check
from proctor.core.check_runner import CANNOT_RUN, NOT_RUN
from proctor.core.errors import AttemptError

TEXT, JSON = "reward.txt", "reward.json"

_CANNOT_RUN = (126, 127)
_REPORT = re.compile(rf"""(?m)^[^#\n]*--ctrf[ =]["']?{REWARDS}/([\w.-]+)""")
_TESTS_RAN = re.compile(r"\b\d+ (?:passed|failed|errors?)\b|^Ran \d+ test", re.MULTILINE)
_NO_NETWORK = re.compile(r".*(?:Could not resolve host|Temporary failure (?:in name )?resol).*")
_NOT_FOUND = re.compile(r"(?m)^\S+: (?:line )?\d+: ([\w.+-]+): (?:command )?not found$")
_FILE = re.compile(r"[\w./+-]*(?:/[\w+-]+|\w\.[a-z]\w*)(?=: [A-Zn]|'|$)")
_NO_MODULE = re.compile(r"(?m)^\S*python[\d.]*: No module named (pytest)$")
_NO_RUNNER = re.compile(r"No module named pytest|\b(?:pytest|uvx?): (?:command )?not found")


class CheckError(AttemptError):
    """A check gave no result, so its attempt has no score."""

    default_reason = "check_no_result"
    may_be_solutions = True
    """Whether the work under test could have brought it about."""
    is_the_images = False
    """Whether it shows that the image lacks the check's own test runner, or the network."""


def from_exit_code(done: Completed, output: str, prompt: str) -> float:
    last = output.strip().rpartition("\n")[2]
    if done.exit_code == CANNOT_RUN and (at := output.rfind(NOT_RUN)) >= 0:
        said = output[at:].partition("\n")[0]
        error = CheckError(f"{said[:300]} Mend the check.", reason="tests_not_run")
        error.may_be_solutions = False
        raise error
    if done.exit_code in _CANNOT_RUN or (done.exit_code and _NO_MODULE.search(output)):
        # A file that the task asks for is missing on the untouched environment too.
        named = {posixpath.basename(word) for word in _FILE.findall(last)}
        if named.isdisjoint(re.findall(r"[\w+-]+(?:\.[\w+-]+)*", prompt)):
            raise _cannot_run(last or f"exit code {done.exit_code}", output)
    return float(done.exit_code == 0)


def from_files(files: Mapping[str, bytes]) -> tuple[float, dict[str, float]]:
    """The score and the named figures. Several figures without `reward` give their mean."""
    name = JSON if JSON in files else TEXT
    if name not in files:
        raise CheckError(
            f"The check wrote neither {TEXT} nor {JSON} in {REWARDS}. Read logs/check.log."
        )
    text = files[name].decode("utf-8-sig", "replace").strip()
    try:
        given = json.loads(text) if name == JSON else {"reward": float(text)}
        figures = {key: float(value + 0) for key, value in given.items()}
        counted = [figures["reward"]] if "reward" in figures else list(figures.values())
        if all(map(math.isfinite, figures.values())) and 0 <= min(counted) <= max(counted) <= 1:
            return sum(counted) / len(counted), figures if name == JSON else {}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    form = "an object of numbers" if name == JSON else "one number"
    raise CheckError(f"The check's {name} holds {text[:80]!r}. It has to be {form} from 0 to 1.")


def require_a_real_zero(
    files: Mapping[str, bytes], output: str, texts: Mapping[str, str], prompt: str
) -> None:
    """Many verifiers write 0 when they fail to download their own test runner."""
    if _TESTS_RAN.search(output):
        return
    asked: Collection[str] = re.findall(r"[\w+-]+(?:\.[\w+-]+)*", prompt)
    missing = [found[0] for found in _NOT_FOUND.finditer(output) if found[1] not in asked]
    offline = _NO_NETWORK.search(output)
    if (reports := _reports(texts)) and not reports & files.keys():
        missing.append(f"it wrote 0, but not its test report {min(reports)}")
    missing += [found[0] for found in _NO_MODULE.finditer(output)]
    if missing:
        raise _cannot_run(f"{offline[0].strip()}; {missing[0]}" if offline else missing[0], output)


def contradictions(
    files: Mapping[str, bytes], texts: Mapping[str, str], reward: float
) -> list[str]:
    """Where the reward does not fit the rest of what the check wrote."""
    found = []
    if JSON in files and TEXT in files and not any(JSON in text for text in texts.values()):
        try:
            differs = from_files({TEXT: files[TEXT]})[0] != reward
        except CheckError:
            differs = True
        found += [f"{JSON} overrules {TEXT}, and the check never names it"] * differs
    if reward == 1 and (reports := _reports(texts)):
        report = min(reports)
        # A check with several reports, or that reads its report, may let some tests fail.
        own_rule = len(reports) > 1 or any(report in _REPORT.sub("", t) for t in texts.values())
        if not reports & files.keys():
            found.append(f"the reward is 1, but the tests left no {report}")
        elif not own_rule and (failed := _failed(files[report])):
            found.append(f"the reward is 1, but {report} lists {failed} failed")
    return found


def timed_out(check: Check) -> CheckError:
    return CheckError(
        f"The check took more than {check.timeout:g} s. Lower --concurrency, or give it longer.",
        reason="check_timeout",
    )


def _reports(texts: Mapping[str, str]) -> set[str]:
    scripts = (text for name, text in texts.items() if posixpath.splitext(name)[1] in ("", ".sh"))
    return {name for text in scripts for name in _REPORT.findall(text)}


def _failed(report: bytes) -> int:
    try:
        return int(json.loads(report)["results"]["summary"]["failed"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0


def _cannot_run(cause: str, output: str) -> CheckError:
    error = CheckError(
        f"The check could not run ({cause[:300]}). Put what it needs in the task's image or, if "
        "it downloads that, give --allow-host check:HOST.",
        reason="check_cannot_run",
    )
    error.may_be_solutions = not _NO_NETWORK.search(output)
    error.is_the_images = bool(_NO_NETWORK.search(output) or _NO_RUNNER.search(output))
    return error
