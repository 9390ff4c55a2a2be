"""Building an image from its recipe, on either engine."""

from __future__ import annotations

import os
import re
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.core.errors import ProctorError, SandboxError
from proctor.core.files import digest
from proctor.options import Options
from proctor.options.sandbox import ENGINE_SOCKET
from proctor.sandboxes.images import RECIPE_LABEL, Recipe
from proctor.sandboxes.limits import ulimits

if TYPE_CHECKING:
    from proctor.sandboxes.engine import Engine

_ARGUMENTS_LABEL = "proctor.arguments"
_STOP_SECONDS = 30.0
_BUNDLE = "/proctor-build-ca.crt"
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
)
_PROXY = re.compile(r"(https?|ftp|no|all)_proxy", re.IGNORECASE)
# A whole instruction, since a continued line or a here-document may start with FROM too.
_INSTRUCTION = re.compile(
    r"""^[ \t]*(?:\#.*\n|(?P<stage>(?i:FROM)\s)?(?:.*\\[ \t]*\n)*
    (?:.*<<-?["']?(?P<end>\w+).*\n(?:.*\n)*?\t*(?P=end)\n|.*\n))""",
    re.MULTILINE | re.VERBOSE,
)


def podman_command() -> list[str]:
    program = shutil.which("podman")
    if not program:
        raise SandboxError(
            "Podman is not installed. Install the package podman, or choose another --runtime.",
            reason="engine_missing",
            permanent=True,
        )
    # crun, the usual default, refuses to run where both versions of cgroups are mounted.
    hybrid = Path("/sys/fs/cgroup/unified").is_dir()
    return [program, "--runtime", "runc"] if hybrid and shutil.which("runc") else [program]


def is_built(engine: Engine, recipe: Recipe, arguments: Mapping[str, str]) -> bool:
    image = engine.image(recipe.tag) or {}
    labels = (image.get("Config") or {}).get("Labels") or {}
    return _labels(recipe, arguments).items() <= labels.items()


def build(
    engine: Engine,
    options: Options,
    recipe: Recipe,
    arguments: Mapping[str, str],
    show: Callable[[str], None],
    *,
    cache: bool = True,
    seconds: float = 86400.0,
) -> None:
    """Build and tag the image, calling `show` with each line of progress."""
    # Only Podman's command line can lend a file to a build, and set the build's ulimits.
    by_command = engine.name == "podman" and bool(shutil.which("podman"))
    with tempfile.TemporaryDirectory(prefix="proctor-build-") as temporary:
        context = Path(temporary, "context")
        text, bundle = recipe.text, None
        recipe.copy_to(context)
        context.chmod(0o755)
        if certificates := host_certificates():
            bundle = (Path(temporary) if by_command else context) / Path(_BUNDLE).name
            bundle.write_bytes(certificates)
            bundle.chmod(0o644)
            text = trusting_bundle(text, mounted=by_command)
        (context / "Containerfile").unlink(missing_ok=True)
        (context / "Containerfile").write_text(text, encoding="utf-8")
        if by_command:
            program = podman_command()
            if options[ENGINE_SOCKET]:
                program = [program[0], "--url", f"unix://{engine.socket}"]
            lines = _by_command(program, recipe, context, arguments, bundle, cache, seconds)
        else:
            lines = _by_api(engine, recipe, context, arguments, cache, seconds)
        for line in lines:
            show(line.rstrip())


def host_certificates() -> bytes:
    """The authorities that this machine trusts, which include a proxy's own."""
    named = [os.environ.get(name) for name in _BUNDLE_VARIABLES]
    files = dict.fromkeys(Path(f) for f in (*named, ssl.get_default_verify_paths().cafile) if f)
    pattern = rb"-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----"
    # Only certificates: such a file may also hold a private key.
    found = [c for file in files if file.is_file() for c in re.findall(pattern, file.read_bytes())]
    return b"".join(certificate + b"\n" for certificate in dict.fromkeys(found))


def trusting_bundle(containerfile: str, *, mounted: bool) -> str:
    """Point each stage's tools at the bundle. Unlike ENV, an ARG does not stay in the image."""
    prelude = "" if mounted else f"COPY {_BUNDLE[1:]} {_BUNDLE}\n"
    prelude += f"ARG {' '.join(f'{name}={_BUNDLE}' for name in _BUNDLE_VARIABLES)}\n"
    # A bare ARG of the same name would empty the value again.
    text = re.sub(rf"(?m)^ARG ({'|'.join(_BUNDLE_VARIABLES)})\n", "", containerfile + "\n")
    text = _INSTRUCTION.sub(lambda found: found[0] + prelude * bool(found["stage"]), text)
    return text if mounted else f"{text}RUN rm -f {_BUNDLE} || true\n"


def _labels(recipe: Recipe, arguments: Mapping[str, str]) -> dict[str, str]:
    return {RECIPE_LABEL: recipe.fingerprint, _ARGUMENTS_LABEL: digest(dict(arguments))}


def _by_command(
    program: list[str],
    recipe: Recipe,
    context: Path,
    arguments: Mapping[str, str],
    bundle: Path | None,
    cache: bool,
    seconds: float,
) -> Iterator[str]:
    # The other format, OCI, ignores a SHELL instruction.
    command = [*program, "build", "--format=docker", "--layers", "--force-rm", "--network=host"]
    command += [f"--tag={recipe.tag}", f"--file={context / 'Containerfile'}"]
    command += [f"--ulimit={u['Name']}={u['Soft']}:{u['Hard']}" for u in ulimits()]
    command += [f"--label={name}={value}" for name, value in _labels(recipe, arguments).items()]
    command += [f"--build-arg={name}={value}" for name, value in arguments.items()]
    command += [f"--volume={bundle}:{_BUNDLE}:ro,z"] if bundle else []
    command += [] if cache else ["--no-cache"]
    with subprocess.Popen(
        [*command, str(context)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        start, timer = time.monotonic(), threading.Timer(seconds, _stop, [process])
        timer.start()
        try:
            yield from process.stdout or ()
        finally:
            timer.cancel()
    # Podman exits with 0 when it is told to stop.
    if time.monotonic() - start >= seconds:
        raise _failed(recipe, f"it took more than {seconds:g} s")
    if process.returncode:
        raise _failed(recipe, f"podman ended with exit code {process.returncode}")


def _stop(podman: subprocess.Popen[str]) -> None:
    """End the running step, so that Podman clears up. Stopping Podman would leave the step."""
    deadline = time.monotonic() + _STOP_SECONDS
    while podman.poll() is None and time.monotonic() < deadline:
        for pid in _contained_below(podman.pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.2)
    podman.terminate()


def _contained_below(pid: int) -> Iterator[int]:
    """The descendants of a process that are the first of a container."""
    with suppress(OSError):
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listed.read_text().split()):
                if re.search(r"(?m)^NSpid:.*\d\t1$", Path(f"/proc/{child}/status").read_text()):
                    yield child
                else:
                    yield from _contained_below(child)


def _by_api(
    engine: Engine,
    recipe: Recipe,
    context: Path,
    arguments: Mapping[str, str],
    cache: bool,
    seconds: float,
) -> Iterator[str]:
    proxies = {name: value for name, value in os.environ.items() if _PROXY.fullmatch(name)}
    deadline = time.monotonic() + seconds
    with engine.doing(f"build {recipe.tag}"):
        for event in engine.api.build(
            str(context),
            tag=recipe.tag,
            dockerfile="Containerfile",
            buildargs={**proxies, **arguments},
            labels=_labels(recipe, arguments),
            network_mode="host",
            nocache=not cache,
            rm=True,
            forcerm=True,
            decode=True,
            timeout=max(1, round(seconds)),
        ):
            if time.monotonic() > deadline:
                raise _failed(recipe, f"it took more than {seconds:g} s")
            if "error" in event:
                raise _failed(recipe, event["error"].strip())
            if not event.get("progress"):
                yield from filter(None, event.get("stream", event.get("status", "")).splitlines())


def _failed(recipe: Recipe, cause: str) -> ProctorError:
    return ProctorError(
        f"Building {recipe.name} failed: {cause}. The lines above say why. If no image registry "
        "can be reached, import a Debian 12 image and name it with --base-image."
    )
