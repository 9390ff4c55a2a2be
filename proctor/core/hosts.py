"""Which hosts a sandbox may reach: the patterns of `--allow-host`, and the rule on addresses."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from proctor.core.check import Environment
from proctor.core.record import Connection
from proctor.core.task import Task

Phase = Literal["agent", "check"]
Ruling = tuple[Phase, str, int, bool]
"""A host and port that were asked for in a phase, and whether the task allowed them."""

NOT_THE_USERS = "--allow-host does not name it"
NOT_THE_TASKS = "the task does not allow it"

_FORM = re.compile(
    r"(?:(?P<phase>agent|check):)?(?P<host>\*|(?:\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d{1,5}))?"
)
_WEB_PORTS = (80, 443)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def pattern(text: str) -> str:
    """A value of `--allow-host`. Raises ValueError."""
    if not _FORM.fullmatch(text := text.strip().lower()):
        raise ValueError(
            "expected HOST, *.DOMAIN or *, perhaps as agent:HOST, check:HOST or HOST:PORT"
        )
    return text


def of_phase(patterns: Sequence[str], phase: Phase) -> list[str]:
    other = "agent:" if phase == "check" else "check:"
    return [one.removeprefix(f"{phase}:") for one in patterns if not one.startswith(other)]


def matches(patterns: Sequence[str], host: str, port: int, *, exactly: bool = False) -> bool:
    """With no port, a pattern with `*` is for the web's two ports, and a whole name for all."""
    for found in filter(None, (_FORM.fullmatch(one.lower()) for one in patterns)):
        name, is_wide = found["host"].strip("[]"), found["host"].startswith("*")
        fits = (host.endswith(name[1:]) and not exactly) if is_wide else host == name
        if fits and (
            port == int(found["port"]) if found["port"] else port in _WEB_PORTS or not is_wide
        ):
            return True
    return False


def of_task(task: Task, phase: Phase) -> Sequence[str] | None:
    """The task's own patterns for a phase, which narrow the user's. None if it sets no limit."""
    check = task.check if phase == "check" else None
    if check and check.hosts is not None:
        return check.hosts
    machine = (check and check.environment) or task.environment or Environment()
    return () if machine.network is False else machine.hosts


def rulings(connections: Iterable[Connection]) -> tuple[Ruling, ...]:
    """What a task's own patterns decided."""
    asked = (one for one in connections if one.problem != NOT_THE_USERS)
    return tuple({(one.phase, one.host, one.port, one.problem != NOT_THE_TASKS) for one in asked})


def rules_alike(task: Task, made: Iterable[Ruling]) -> bool:
    """Whether the task would decide the same today. Its fingerprint leaves its hosts out."""
    return all(
        allowed == ((own := of_task(task, phase)) is None or matches(own, host, port))
        for phase, host, port, allowed in made
    )


def may_connect(patterns: Sequence[str], address: str, port: int) -> bool:
    """Whether an allowed name may lead there: a public address, or one that is itself named."""
    found = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(found, ipaddress.IPv6Address):
        tail = ipaddress.IPv4Address(int(found) & 0xFFFFFFFF)
        is_wrapped = found in _NAT64 or found.ipv4_mapped or 1 < int(found) < 2**32
        found = tail if is_wrapped else found.sixtofour or found
    is_local = not found.is_global or found.is_multicast or getattr(found, "is_site_local", False)
    return not is_local or matches(patterns, str(found), port, exactly=True)
