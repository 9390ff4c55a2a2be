"""A light sandbox from bubblewrap: the host's programs, read-only, and none of its data."""

import os
import resource
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from proctor.api.sandbox import Sandbox, SandboxInfo, TaskSandbox
from proctor.core.check import Environment
from proctor.core.errors import SandboxError
from proctor.options import Options
from proctor.options.run import DATA, OUTPUT_DIR
from proctor.options.sandbox import ALLOW_HOST, SANDBOX_MEMORY, SANDBOX_NETWORK, SANDBOX_PROCESSES
from proctor.sandboxes import limits
from proctor.sandboxes.local import LocalRuntime
from proctor.sandboxes.shell import HOME, WORKSPACE
from proctor.sandboxes.supervisor.link import Link
from proctor.sandboxes.supervisor.sandbox import (
    MOUNT,
    SupervisedSandbox,
    SupervisedTaskSandbox,
    User,
)

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# The rest of /etc can hold secrets, which a sandbox of root's could read.
_SETTINGS = ("alternatives", "fonts", "group", "ld.so.cache", "localtime", "mime.types", "passwd")
_NETWORK_SETTINGS = ("hosts", "nsswitch.conf", "resolv.conf", "ssl/certs", "pki/tls/certs")
# Not the whole prefix: a virtual environment is sometimes made in a project's own folder.
_PYTHON = ("bin", "lib", "lib64", "pyvenv.cfg")


class Bwrap(LocalRuntime):
    name = "bwrap"
    mounts = True
    advice = "It needs Linux with unprivileged user namespaces; otherwise use --runtime podman."

    async def prepare(self, environment: Environment, agent_image: str) -> None:
        needs = {
            "an image of its own": environment.build or environment.image not in ("", "base"),
            f"the user {environment.user}": environment.user,
            f"to write in {environment.workdir}": environment.workdir == "/"
            or _below(Path(environment.workdir), [*map(Path, _SYSTEM)]),
        }
        if lacking := [name for name, needed in needs.items() if needed]:
            raise SandboxError(
                f"The task needs {' and '.join(lacking)}, which bwrap cannot give. Use --runtime "
                "podman or docker.",
                reason="unsupported_task",
            )

    @asynccontextmanager
    async def open_task(
        self, environment: Environment, agent_image: str
    ) -> AsyncIterator[TaskSandbox]:
        await self.prepare(environment, agent_image)
        options = limits.of_task(self.options, environment)

        def plan(link: Link, folder: Path) -> tuple[SupervisedTaskSandbox, Sequence[str]]:
            workdir, user = environment.workdir or WORKSPACE, User("", home=HOME)
            sandbox = SupervisedTaskSandbox(
                options, link, workdir, environment.env, tools="/usr/bin", user=user
            )
            own = {name: f"/{name}" for name in ("tests", "logs", "solution")}
            for name in own:
                (folder / name).mkdir()
            sandbox.writable = ("/tmp", HOME, sandbox.workspace, *own.values())
            words = self._enclose(sandbox, link, folder, options, own)
            sandbox.info = replace(sandbox.info, for_task=True)
            return sandbox, words

        async with self._running(plan) as sandbox:
            await sandbox.make_folders()
            await sandbox.put_files(environment.files)
            yield sandbox

    def _plan(self, link: Link, folder: Path) -> tuple[SupervisedSandbox, Sequence[str]]:
        sandbox = SupervisedSandbox(self.options, link)
        return sandbox, self._enclose(sandbox, link, folder, self.options, {})

    def _enclose(
        self, sandbox: Sandbox, link: Link, folder: Path, options: Options, more: Mapping[str, str]
    ) -> list[str]:
        """Set the sandbox's `info`, and give bwrap's command. `more` are further own folders."""
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError(
                "bwrap is not installed. Install the package bubblewrap, or choose another "
                "--runtime.",
                reason="engine_missing",
                permanent=True,
            )
        network = options[SANDBOX_NETWORK]
        limited, warning = self._limits(options)
        own = {"tmp": "/tmp", "home": HOME, "workspace": sandbox.workspace, **more}
        sandbox.info = SandboxInfo(self.name, link.token, network=network, warnings=(warning,))
        (folder / "hosts").write_text("127.0.0.1 localhost sandbox\n")
        return [
            *(program, "--unshare-all", "--cap-drop", "ALL", "--hostname", "sandbox"),
            *(["--share-net"] if network else ["--ro-bind", f"{folder}/hosts", "/etc/hosts"]),
            *("--die-with-parent", "--new-session", "--as-pid-1"),
            *("--proc", "/proc", "--dev", "/dev"),
            *(word for name, path in own.items() for word in ("--bind", f"{folder}/{name}", path)),
            *("--ro-bind", str(link.folder), MOUNT),
            *self._host_mounts,
            *("--remount-ro", "/"),
            *limited,
        ]

    def _search_path(self) -> list[str]:
        return ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]

    def _limits(self, options: Options) -> tuple[list[str], str]:
        """bubblewrap makes no cgroup, so these are the kernel's limits on each process."""
        prlimit = shutil.which("prlimit", path="/usr/bin:/bin")
        if not prlimit:
            return [], "bwrap limits neither memory, CPU nor processes. Install util-linux."
        words = [
            f"--data={limits.within_rlimit(resource.RLIMIT_DATA, options[SANDBOX_MEMORY])}",
            f"--nproc={limits.within_rlimit(resource.RLIMIT_NPROC, options[SANDBOX_PROCESSES])}",
        ]
        ignored = "--sandbox-cpus" + (" and, for root, --sandbox-processes" * (os.getuid() == 0))
        warning = f"bwrap applies --sandbox-memory to each process alone, and ignores {ignored}."
        return [prlimit, *words, "--core=0", "--"], warning

    @cached_property
    def _host_mounts(self) -> list[str]:
        settings = _SETTINGS + (_NETWORK_SETTINGS if self.options[SANDBOX_NETWORK] else ())
        settings += _NETWORK_SETTINGS[-2:] if self.options[ALLOW_HOST] else ()
        shown = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in settings)]
        python = [path for path in _python_folders() if not _below(path, shown)]
        words = _read_only(shown + python)
        visible = [(path, path.resolve()) for path in shown + python if path.exists()]
        for private in dict.fromkeys(path.resolve() for path in self._private()):
            for path, real in visible:
                if real in private.parents and private.exists():
                    words += _hide(path / private.relative_to(real))
        return words

    def _private(self) -> Iterator[Path]:
        """What may hold a key or a reference answer. Any of it may lie below /usr."""
        # An installed Proctor carries its sample datasets.
        yield Path(__file__).parents[1]
        yield from (Path.cwd(), Path.home(), Path(self.options[OUTPUT_DIR]).expanduser())
        yield from (Path(source).expanduser() for _, source in self.options[DATA])
        for name in ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE"):
            if os.environ.get(name):
                yield Path(os.environ[name])


def _python_folders() -> list[Path]:
    # A virtual environment's `python` is a link, which may lead through further links to folders.
    prefixes = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()]
    program = Path(sys.executable)
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent / program.readlink()))
        prefixes.append(program.parent.parent)
    return [prefix / part for prefix in dict.fromkeys(prefixes) for part in _PYTHON]


def _hide(path: Path) -> list[str]:
    if not path.is_dir():
        return ["--ro-bind", "/dev/null", str(path)]
    if path in (Path("/usr/local"), *(Path("/usr", name) for name in ("bin", "lib", "sbin"))):
        return []  # Started from a system folder, without which nothing would run.
    needed = [folder for folder in _python_folders() if _below(folder, [path])]
    return ["--tmpfs", str(path), *_read_only(needed)]


def _read_only(paths: Sequence[Path]) -> list[str]:
    return [word for path in paths for word in ("--ro-bind-try", str(path), str(path))]


def _below(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
