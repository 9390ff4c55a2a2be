"""Telling a check that failed for want of a download from one whose tests failed."""

import re
import shlex
from collections.abc import Sequence

from proctor.core.record import Connection
from proctor.verifier.rewards import CheckError

FETCHES = re.compile(
    r"(?m)^[^#\n]*\b(?:(?:apt-get|apt|pip3?|npm|apk|uv|conda) +(?:-\S+ +)*"
    r"(?:install|add|sync|run)\b|uvx |npx |git clone|(?:curl|wget) [^\n]*https?://(?!localhost|127\.|0\.))"
)
_URL = re.compile(r"(?m)^[^#\n]*?https?://((?:[a-z0-9-]+\.)+[a-z]{2,})")
_TESTS_RAN = re.compile(r"\b\d+ (?:passed|failed)\b|^Ran \d+ test", re.MULTILINE)


def require_arrived(seen: Sequence[Connection], output: str, scripts: Sequence[str]) -> None:
    """Raises CheckError if a download was lost, unless the tests ran all the same."""
    lost = [one for one in seen if one.phase == "check" and one.problem]
    if not lost or (_TESTS_RAN.search(output) and "No module named" not in output):
        return
    causes = list(dict.fromkeys(f"{one.host}: {one.problem}" for one in lost))
    advice = "Resume the run once that host answers."
    if refused := [one for one in lost if "--allow-host" in one.problem]:
        places = [one.host + f":{one.port}" * (one.port not in (80, 443)) for one in refused]
        places += [host for script in scripts for host in _URL.findall(script)]
        flags = (f"--allow-host {shlex.quote(f'check:{one}')}" for one in dict.fromkeys(places))
        advice = f"Give {' '.join(flags)}, or for every public host --allow-host 'check:*'."
    elif not any(one.allowed for one in lost):
        advice = "Put what the check needs in the task's image."
    error = CheckError(
        f"The check could not download what it needs ({'; '.join(causes[:5])}). {advice}",
        reason="check_download",
    )
    error.may_be_solutions = False
    raise error
