"""A container's limits: asking the engine for them, and reading back which ones hold."""

import resource
from pathlib import Path
from typing import Any

from proctor.core.check import Environment
from proctor.core.errors import ProctorError, SandboxError
from proctor.options import Options
from proctor.options.sandbox import SANDBOX_CPUS, SANDBOX_MEMORY, SANDBOX_NETWORK, SANDBOX_PROCESSES
from proctor.sandboxes.shell import ShellSandbox

_PERIOD = 100_000
_SETTINGS = {
    "cpu": ("cpu_period", "cpu_quota"),
    "mem": ("mem_limit", "memswap_limit"),
    "pids": ("pids_limit",),
}
# Each line is a limit's first word, from cgroup v2 or else v1.
_READ = """cd /sys/fs/cgroup 2>/dev/null
for files in 'memory.max memory/memory.limit_in_bytes' 'cpu.max cpu/cpu.cfs_quota_us' \\
    'pids.max pids/pids.max'; do
    set -- $(cat $files 2>/dev/null)
    echo "${1:-max}"
done"""


def of_task(options: Options, environment: Environment) -> Options:
    """The run's options, with a task's own limits for those that the user has not set."""
    asked = ((SANDBOX_CPUS, environment.cpus), (SANDBOX_MEMORY, environment.memory))
    own: dict[str, object] = {o.key: value for o, value in asked if value and o not in options}
    if environment.network is False:
        own[SANDBOX_NETWORK.key] = False
    try:
        return options.replace(**own) if own else options
    except ProctorError as error:
        raise SandboxError(f"The task's limit is unusable: {error}", reason="bad_task") from error


def for_engine(options: Options) -> dict[str, int]:
    """Arguments of the SDK's `create_host_config`."""
    return {
        "mem_limit": options[SANDBOX_MEMORY],
        "memswap_limit": options[SANDBOX_MEMORY],
        "cpu_period": _PERIOD,
        "cpu_quota": round(options[SANDBOX_CPUS] * _PERIOD),
        "pids_limit": options[SANDBOX_PROCESSES],
    }


def ulimits() -> list[dict[str, Any]]:
    """Podman's defaults are higher than some hosts allow, and then nothing starts."""
    # Podman also lowers its own limit on processes to this, and may not be able to raise it again.
    pid_max = Path("/proc/sys/kernel/pid_max")
    processes = int(pid_max.read_text()) if pid_max.exists() else 2**15
    most = {
        "nofile": within_rlimit(resource.RLIMIT_NOFILE, 2**20),
        "nproc": within_rlimit(resource.RLIMIT_NPROC, min(processes, 2**20)),
    }
    return [{"Name": name, "Soft": limit, "Hard": limit} for name, limit in most.items()]


def within_rlimit(kind: int, wanted: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)


def without_refused(limits: dict[str, int], complaint: str) -> dict[str, int] | None:
    """The limits to try next, if the engine failed over one that its cgroups do not offer.

    Many systems give rootless Podman the memory and process controllers, but not the CPU's.
    """
    for controller, settings in _SETTINGS.items():
        signs = (f"controller `{controller}", f"/{controller}.max", f"/{controller}ory.max")
        if any(sign in complaint for sign in signs) and settings[0] in limits:
            return {name: value for name, value in limits.items() if name not in settings}
    return None


async def ignored(sandbox: ShellSandbox, options: Options) -> tuple[str, ...]:
    """A warning about the limits that the sandbox's own cgroup does not show."""
    asked = for_engine(options)
    wanted = {
        SANDBOX_MEMORY.name: asked["mem_limit"],
        SANDBOX_CPUS.name: asked["cpu_quota"],
        SANDBOX_PROCESSES.name: asked["pids_limit"],
    }
    found = (await sandbox.run_internal("read its limits", _READ)).split()
    flags = [
        f"--{name}"
        for (name, most), held in zip(wanted.items(), found, strict=False)
        if not held.isdigit() or int(held) > most
    ]
    if not flags:
        return ()
    return (
        f"{sandbox.info.engine} ignores {', '.join(flags)} on this machine. A rootless engine "
        "needs cgroup v2, with those controllers delegated to its user.",
    )
