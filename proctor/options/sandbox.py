"""What a sandbox may use, and where its engine and images are."""

import re
from collections.abc import Callable

from proctor.core import hosts
from proctor.options import SANDBOX, flag, http_url, integer, number, repeated, value
from proctor.options.option import Traits

TITLE = "sandboxes"

MIB = 1024**2
_ADJUSTABLE = Traits(affects="answer", owners=[SANDBOX], adjustable=True)


def size(minimum: int) -> Callable[[str], int]:
    """Bytes, from a text such as 512m, 4G or 1.5 GiB. Units are binary, as in the engines."""

    def parse(text: str) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", text.strip().lower())
        count = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ") if match else 0
        if not minimum <= count < 2**60:
            raise ValueError(f"expected a size such as 512m or 4g, of at least {minimum // 1024}k")
        return int(count)

    return parse


def image_override(text: str) -> tuple[str, str]:
    name, _, reference = (part.strip() for part in text.partition("="))
    if not name or not re.fullmatch(r"\w[\w.:/@-]*", reference):
        raise ValueError("expected NAME=IMAGE, like opencode=localhost/my-opencode:2")
    return name, reference


ENGINE_SOCKET = value(
    "engine-socket",
    "PATH",
    str,
    "",
    "the unix socket of a running Podman or Docker (default: $CONTAINER_HOST or $DOCKER_HOST)",
    recorded=False,
    affects="nothing",
)
SANDBOX_IMAGE = repeated(
    "sandbox-image",
    "NAME=IMAGE",
    image_override,
    "use IMAGE in place of Proctor's image NAME",
    **_ADJUSTABLE,
)
ALLOW_HOST = repeated(
    "allow-host",
    "[PHASE:]HOST",
    hosts.pattern,
    "a host that sandboxes may reach through a proxy that logs each connection, such as "
    "example.org, *.example.org or *; agent:HOST or check:HOST is for that phase alone; repeatable",
    commas=True,
    affects="answer",
    owners=[SANDBOX],
)
SANDBOX_NETWORK = flag(
    "sandbox-network",
    "give sandboxes a network that is not logged, which leaves their scores not proven",
    affects="answer",
    owners=[SANDBOX],
)
SANDBOX_MEMORY = value(
    "sandbox-memory",
    "SIZE",
    size(16 * MIB),
    4096 * MIB,
    "memory, such as 4g",
    **_ADJUSTABLE,
)
SANDBOX_CPUS = value(
    "sandbox-cpus",
    "N",
    number(0.01, 4096),
    2.0,
    "CPU cores for one sandbox",
    **_ADJUSTABLE,
)
SANDBOX_PROCESSES = value(
    "sandbox-processes",
    "N",
    integer(16, 2**22),
    1024,
    "processes and threads in one sandbox",
    **_ADJUSTABLE,
)
SANDBOX_OUTPUT = value(
    "sandbox-output",
    "SIZE",
    size(1024),
    16 * MIB,
    "how much of a command's stdout, and of its stderr, is kept: the start and the end",
    **_ADJUSTABLE,
)
TASK_ENV = repeated(
    "task-env",
    "NAME",
    str,
    "let tasks that ask for this machine's variable NAME have its value",
    commas=True,
    **_ADJUSTABLE,
)
ROCK_URL = value(
    "rock-url",
    "URL",
    http_url,
    "",
    "ROCK's service, for --runtime rock; its key, if any, comes from $ROCK_API_KEY",
    env="ROCK_BASE_URL",
    recorded=False,
    affects="nothing",
)
ROCK_CALLBACK = value(
    "rock-callback",
    "ADDRESS",
    str,
    "",
    "this machine's address as ROCK's sandboxes reach it (default: the one that faces ROCK)",
    recorded=False,
    affects="nothing",
)
