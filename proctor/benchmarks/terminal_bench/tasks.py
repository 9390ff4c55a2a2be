"""Making a Task from a folder in Harbor's format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from proctor import Check, Collect, DataError, Environment, Healthcheck, Solution, Task
from proctor.benchmarks.terminal_bench.settings import (
    ArtifactConfig,
    EnvironmentConfig,
    HealthcheckConfig,
    NetworkConfig,
    TaskConfig,
    parse,
)
from proctor.toolkit import read_text, size

MIB = 2**20
_CANARY = re.compile(r"(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)*(?:[ \t]*\n)*", re.I)
_DOWNLOADS = re.compile(rb"(?m)^[^#\n]*\b(?:(?:apt-get|apt|pip3?|npm) +(?:-\S+ +)*install|uvx)\b")
_COMPOSE = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")


def read_task(task_id: str, folder: Path, network_open: bool, warnings: list[str]) -> Task:
    """A task that is faulty or unsupported says why in `environment.unsupported`."""
    try:
        settings, unknown = parse(_text(folder / "task.toml"))
    except (DataError, ValueError) as error:
        return _refused(task_id, [f"its task.toml cannot be read ({str(error).rstrip('.')})"], {})
    if unknown:
        warnings.append(
            f"{task_id}: task.toml's {', '.join(unknown)} is not known, and is ignored."
        )
    names = {"category": "category", "level": "difficulty"}
    labels = {
        name: str(settings.metadata[k]) for name, k in names.items() if k in settings.metadata
    }
    if problems := [*_unsupported(settings, folder, network_open)] or [*_faults(settings, folder)]:
        return _refused(task_id, problems, labels)
    try:
        text = read_text(folder / "instruction.md")
        environment = _environment(settings.environment, folder / "environment", settings.agent)
        check = _check(settings, folder)
    except (DataError, ValueError) as error:
        return _refused(task_id, [str(error).rstrip(".")], labels)
    if not (prompt := _CANARY.sub("", text, count=1)).strip():
        return _refused(task_id, ["its instruction.md is empty"], labels)
    script = folder / "tests" / "test.sh"
    downloads = script.is_file() and _DOWNLOADS.search(script.read_bytes())
    if environment.network is None and (downloads or (check.environment or environment).network):
        environment = replace(environment, network=True)
    agent = settings.agent
    environment = replace(environment, user=_user(agent.user), timeout=agent.timeout_sec)
    return Task(task_id, prompt, metadata=labels, environment=environment, check=check)


def _text(path: Path) -> str:
    """Every setting has a default, so an empty file is no fault."""
    blank = path.is_file() and path.stat().st_size < 100 and not path.read_bytes().strip()
    return "" if blank else read_text(path)


def _refused(task_id: str, problems: list[str], labels: dict[str, str]) -> Task:
    environment = Environment(unsupported=tuple(problems))
    prompt = "This task cannot run."
    return Task(task_id, prompt, metadata=labels, environment=environment, check=Check("exit 127"))


def _unsupported(settings: TaskConfig, folder: Path, network_open: bool) -> Iterator[str]:
    verifier, machine = settings.verifier, settings.environment
    machines = [machine, *filter(None, [verifier.environment])]
    named = [each for each in settings.artifacts if isinstance(each, ArtifactConfig)]
    services = {*(hook.service for hook in verifier.collect), *(each.service for each in named)}
    compose = [f"{part}/{name}" for part in ("environment", "tests") for name in _COMPOSE]
    modes = [_mode(machine, settings.agent), _mode(verifier.environment or machine, verifier)]
    needs = {
        "several steps (steps)": settings.steps,
        "several containers (docker-compose)": services - {"main"}
        or any((folder / name).exists() for name in compose),
        "a GPU (gpus)": any(each.gpus for each in machines),
        "a TPU (tpu)": any(each.tpu for each in machines),
        "MCP servers (mcp_servers)": machine.mcp_servers,
        "skills for the agent (skills_dir)": machine.skills_dir,
        "Windows (os)": any(each.os.lower() != "linux" for each in machines),
        # Only --allow-host can hold a task to these.
        "a list of allowed hosts (allowlist)": network_open and "allowlist" in modes,
        "the network in only one of its phases (network_mode)": network_open
        and not _is_separate(settings)
        and modes.count("no-network") == 1,
    }
    return (f"it needs {name}" for name, needed in needs.items() if needed)


def _faults(settings: TaskConfig, folder: Path) -> Iterator[str]:
    if not (settings.environment.docker_image or (folder / "environment/Dockerfile").is_file()):
        yield "it has neither environment/Dockerfile nor a docker_image"
    if not (_has_own_tests(settings, folder) or (folder / "tests/test.sh").is_file()):
        yield "it has no tests/test.sh"
    if settings.verifier.environment and not _is_separate(settings):
        yield "its verifier is shared, but has an environment of its own"
    for link in filter(Path.is_symlink, folder.rglob("*")):
        name = link.relative_to(folder)
        # In a build folder, an absolute link means a path of the image.
        copied = name.parts[0] == "environment" and link.name not in ("environment", "Dockerfile")
        inside = link.resolve().is_relative_to(folder.resolve())
        if not inside and not (copied and link.readlink().is_absolute()):
            yield f"its {name} is a link that leads out of its folder"


def _mode(machine: EnvironmentConfig, phase: NetworkConfig) -> str | None:
    older = {True: "public", False: "no-network", None: None}[machine.allow_internet]
    return phase.network_mode or machine.network_mode or older


def _hosts(machine: EnvironmentConfig, phase: NetworkConfig) -> Sequence[str] | None:
    """The hosts that the task allows in a phase, or None where it sets no limit."""
    listed = phase.allowed_hosts if phase.network_mode else machine.allowed_hosts
    return {"allowlist": tuple(listed), "no-network": ()}.get(_mode(machine, phase) or "")


def _user(user: str | int | None) -> str:
    return "" if user is None else str(user)


def _is_separate(settings: TaskConfig) -> bool:
    verifier = settings.verifier
    return (verifier.environment_mode or (verifier.environment and "separate")) == "separate"


def _has_own_tests(settings: TaskConfig, folder: Path) -> bool:
    """Whether the verifier has an image that already holds /tests."""
    own = settings.verifier.environment
    built = (folder / "tests/Dockerfile").is_file()
    return _is_separate(settings) and bool(built or (own and own.docker_image))


def _environment(
    machine: EnvironmentConfig, context: Path, phase: NetworkConfig, upload: bool = True
) -> Environment:
    builds, mode = (context / "Dockerfile").is_file(), _mode(machine, phase)
    # Beside a ready image and no Dockerfile, the folder's files go into the working folder.
    loose = context.iterdir() if upload and context.is_dir() and not builds else ()
    memory = machine.memory_mb and round(machine.memory_mb * MIB)
    return Environment(
        image=machine.docker_image,
        build=context if builds else None,
        files={path.name: path for path in loose if not path.is_symlink()},
        workdir=machine.workdir,
        env=machine.env,
        cpus=machine.cpus,
        memory=memory or (size(MIB)(machine.memory) if machine.memory else None),
        network=None if mode is None else mode != "no-network",
        hosts=_hosts(machine, phase) if mode == "allowlist" else None,
        build_timeout=machine.build_timeout_sec,
        healthcheck=_healthcheck(machine.healthcheck) if machine.healthcheck else None,
    )


def _healthcheck(given: HealthcheckConfig) -> Healthcheck:
    return Healthcheck(
        given.command, given.interval_sec, given.timeout_sec, given.retries, given.start_period_sec
    )


def _check(settings: TaskConfig, folder: Path) -> Check:
    verifier, tests, separate = settings.verifier, folder / "tests", None
    bundled = _has_own_tests(settings, folder)
    if _is_separate(settings):
        machine = verifier.environment or settings.environment
        context = tests if bundled else folder / "environment"
        separate = _environment(machine, context, verifier, upload=not bundled)
        own_image = verifier.environment and verifier.environment.docker_image
        separate = replace(
            separate, image=(own_image or "") if bundled else settings.environment.docker_image
        )
    artifacts = [ArtifactConfig(source=a) if isinstance(a, str) else a for a in settings.artifacts]
    hosts = _hosts(verifier.environment or settings.environment, verifier)
    if hosts is None and _hosts(settings.environment, settings.agent) is not None:
        hosts = ("*",)  # The agent's limit is not the check's.
    solution = None
    if (folder / "solution/solve.sh").is_file():
        command = _start("/solution/solve.sh", folder / "solution/solve.sh")
        solution = Solution({"/solution": folder / "solution"}, command, settings.solution.env)
    return Check(
        _start("/tests/test.sh", tests / "test.sh"),
        files={} if bundled else {"/tests": tests},
        solution=solution,
        timeout=verifier.timeout_sec,
        reward_file=True,
        hosts=hosts,
        user=_user(verifier.user),
        env=verifier.env,
        environment=separate,
        artifacts={each.source: each.exclude for each in artifacts},
        collect=[Collect(h.command, _user(h.user), h.timeout_sec) for h in verifier.collect],
    )


def _start(path: str, script: Path) -> str:
    """The command for a script. Harbor's shell is bash, which runs one that names no other."""
    if script.is_file() and not script.read_bytes().startswith(b"#!"):
        return f"bash {path}"
    return f"chmod +x {path} 2>/dev/null; {path}"
