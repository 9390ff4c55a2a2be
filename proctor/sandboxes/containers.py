"""A container for each attempt. Podman and Docker differ only in how their socket is found."""

from __future__ import annotations

import asyncio
import threading
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from proctor.api.sandbox import Runtime, Sandbox, SandboxInfo, TaskSandbox
from proctor.core.check import Environment
from proctor.core.errors import SandboxError
from proctor.options import Options
from proctor.options.sandbox import ENGINE_SOCKET, SANDBOX_NETWORK
from proctor.sandboxes import images, limits, owner, task_images
from proctor.sandboxes.shell import HOME, KILLED, WORKSPACE, shielded
from proctor.sandboxes.supervisor.link import Link
from proctor.sandboxes.supervisor.sandbox import (
    LINK,
    START_SECONDS,
    SupervisedSandbox,
    SupervisedTaskSandbox,
    open_link,
)

if TYPE_CHECKING:
    from proctor.sandboxes.engine import Engine
    from proctor.witness.calls import ModelCalls

T = TypeVar("T")

CALLS_AT_ONCE = 8
BUILDS_AT_ONCE = 4
_RESTART_SECONDS = 10.0
# What a package manager needs. Raw sockets, devices and mounts stay out of reach.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]
# Tasks also set up servers, such as nginx and sshd.
_TASK_CAPABILITIES = ["AUDIT_WRITE", "FSETID", "NET_BIND_SERVICE", "SYS_CHROOT"]
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A task's commands get the image's values of these, and Proctor's own tools do not.
_KEPT_FROM_TOOLS = ("PATH", "HOME", "LD_PRELOAD")
# Podman copies these from its own environment unless they are set, and they can hold passwords.
_PROXIES = [
    case(f"{name}_proxy=")
    for name in ("http", "https", "ftp", "no")
    for case in (str.lower, str.upper)
]
_SLOW_STORAGE = (
    "The engine's storage driver is vfs, which copies the whole image for every attempt. Choose "
    "the overlay driver in its settings; rootless Podman may need the package fuse-overlayfs."
)


@dataclass(frozen=True)
class _Plan:
    """How one container is started."""

    link: Link
    options: Options
    command: list[str]
    variables: list[str]
    mounts: Mapping[str, Path] = field(default_factory=dict)


class ContainerRuntime(Runtime):
    advice: str
    """What to do when the engine does not answer."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        # The SDK blocks. Threads of its own keep a slow engine from starving the rest of the run.
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE, thread_name_prefix=self.name)
        self._builders = ThreadPoolExecutor(BUILDS_AT_ONCE, thread_name_prefix="build")
        self._task_images: dict[tuple[object, ...], Future[task_images.TaskImage]] = {}
        self._lock = threading.RLock()
        self._engine: Engine | None = None
        self._images: dict[str, SandboxInfo] = {}
        self._limits = limits.for_engine(options)
        self._warnings: tuple[str, ...] | None = None
        self._unremoved: set[str] = set()

    @abstractmethod
    def _default_socket(self) -> str:
        """Where the engine listens when --engine-socket is not given. This may start it."""

    def _stop_engine(self) -> None:
        """Stop what `_default_socket` started."""

    def engine(self) -> Engine:
        """Connect, and the first time clear away what killed runs left. This blocks."""
        from proctor.sandboxes.engine import Engine, EngineGone

        with self._lock:
            if self._engine is None:
                try:
                    engine = Engine(self._socket(), CALLS_AT_ONCE + BUILDS_AT_ONCE)
                    engine.sweep()
                except EngineGone as error:
                    raise self._missing(error) from error
                owner.sweep_folders()
                self._engine = engine
            return self._engine

    async def image_digest(self, image: str) -> str:
        try:
            return (await self._info(image)).image_digest
        except SandboxError:
            return ""  # A finished run can be resumed without its engine.

    async def _info(self, image: str) -> SandboxInfo:
        if image not in self._images:
            finding = self._call(lambda e: (e.name, images.require(e, image, self.options)))
            # Sandboxes start from the digest, so that a rebuild cannot change a run halfway.
            info = self._describe(*await asyncio.wrap_future(finding), self.options)
            self._images.setdefault(image, info)
        return self._images[image]

    @asynccontextmanager
    async def open(self, image: str, calls: ModelCalls | None) -> AsyncIterator[Sandbox]:
        info = await self._info(image)
        async with open_link() as link:
            sandbox = SupervisedSandbox(self.options, link)
            sandbox.info = info
            plan = _Plan(link, self.options, link.supervisor(WORKSPACE), [f"HOME={HOME}"])
            async with self._running(sandbox, plan), sandbox.witness(calls):
                yield sandbox

    async def prepare(self, environment: Environment, agent_image: str) -> None:
        await self._task_image(environment, agent_image)

    @asynccontextmanager
    async def open_task(
        self, environment: Environment, agent_image: str
    ) -> AsyncIterator[TaskSandbox]:
        image = await self._task_image(environment, agent_image)
        options, config = limits.of_task(self.options, environment), image.config
        own = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
        variables = {"PATH": _PATH} | {name: own[name] for name in _KEPT_FROM_TOOLS if name in own}
        bare = environment.files or not (environment.image or environment.build)
        workdir = environment.workdir or config.get("WorkingDir") or (WORKSPACE if bare else "/")
        async with open_link(LINK) as link:
            root = SupervisedTaskSandbox(
                options,
                link,
                workdir,
                {**variables, **environment.env},
                image_user=config.get("User") or "",
            )
            info = self._describe(image.engine, image.found, options)
            root.info = replace(info, for_task=True, programs=image.programs)
            first = link.supervisor("/", f"{root.tools}/sh")
            hidden = ["HOME=/", f"PATH={root.tools}", *["LD_PRELOAD="] * ("LD_PRELOAD" in own)]
            async with self._running(root, _Plan(link, options, first, hidden, image.mounts)):
                sandbox = await root.acting_as(environment.user)
                await sandbox.make_folders()
                await sandbox.put_files(environment.files)
                if entrypoint := config.get("Entrypoint"):
                    await (await root.acting_as("")).run_entrypoint(entrypoint)
                yield sandbox

    async def _task_image(
        self, environment: Environment, agent_image: str
    ) -> task_images.TaskImage:
        """Prepared once for all the attempts of this process, even if that fails."""
        key = (environment.image, environment.build, agent_image)
        if key not in self._task_images:
            self._task_images[key] = self._call(
                task_images.prepare, self.options, environment, agent_image, threads=self._builders
            )
        return await asyncio.shield(asyncio.wrap_future(self._task_images[key]))

    @asynccontextmanager
    async def _running(self, sandbox: SupervisedSandbox, plan: _Plan) -> AsyncIterator[None]:
        info = sandbox.info
        starting = self._call(self._start, info, plan)
        try:
            sandbox.info = replace(info, id=await asyncio.wrap_future(starting))
            sandbox.was_out_of_memory = partial(self._was_out_of_memory, sandbox.info.id)
            if not await plan.link.ready(START_SECONDS):
                raise SandboxError(
                    f"A container of {info.image} started but does not answer. The engine has to "
                    "run on this machine's kernel, and to see its temporary folder ($TMPDIR).",
                    permanent=self._warnings is None,
                )
            if self._warnings is None:
                self._warnings = await limits.ignored(sandbox, plan.options)
            sandbox.info = replace(sandbox.info, warnings=info.warnings + self._warnings)
            yield
        finally:
            await shielded(self._discard(plan.link, starting))

    async def _was_out_of_memory(self, container: str) -> bool:
        def ask(engine: Engine) -> bool:
            with suppress(SandboxError, OSError), engine.doing("inspect a container"):
                engine.api.wait(container, timeout=5)
                state = engine.api.inspect_container(container)["State"]
                was_killed = state.get("ExitCode") == KILLED
                return bool(state.get("OOMKilled") or (was_killed and self._noted_no_memory()))
            return False

        try:
            return await asyncio.wrap_future(self._call(ask))
        except SandboxError:
            return False

    def _noted_no_memory(self) -> bool:
        """Whether the engine has some other record that a container's memory ran out."""
        return False

    async def close(self) -> None:
        await shielded(asyncio.wrap_future(self._threads.submit(self.shut_down)))

    def shut_down(self) -> None:
        """`close`, for callers without an event loop."""
        for waiting in self._task_images.values():
            waiting.cancel()
        self._task_images.clear()
        with self._lock:
            if self._engine is not None:
                for name in list(self._unremoved):
                    self._remove(name)
                self._engine.api.close()
                self._engine = None
            self._stop_engine()

    def _socket(self) -> str:
        given = self.options[ENGINE_SOCKET]
        return socket_path(given, "--engine-socket") if given else self._default_socket()

    def _missing(self, error: SandboxError) -> SandboxError:
        return SandboxError(f"{error} {self.advice}", reason="engine_missing", permanent=True)

    def _call(
        self, work: Callable[..., T], *arguments: Any, threads: ThreadPoolExecutor | None = None
    ) -> Future[T]:
        """Call `work(engine, *arguments)` on a thread, and again if the engine is restarting."""

        def call() -> T:
            from proctor.sandboxes.engine import EngineGone

            deadline = None
            while True:
                try:
                    return work(self.engine(), *arguments)
                except EngineGone as error:
                    deadline = deadline or time.monotonic() + _RESTART_SECONDS
                    if time.monotonic() > deadline:
                        raise self._missing(error) from error
                    time.sleep(0.2)
                    with self._lock:
                        self._socket()

        return (threads or self._threads).submit(call)

    def _describe(self, engine: str, found: images.ImageInfo, options: Options) -> SandboxInfo:
        return SandboxInfo(
            engine,
            "",
            image=found.reference,
            image_digest=found.digest,
            network=options[SANDBOX_NETWORK],
            warnings=tuple(filter(None, [found.advice, _SLOW_STORAGE * (found.driver == "vfs")])),
        )

    def _start(self, engine: Engine, info: SandboxInfo, plan: _Plan) -> str:
        name = _container_name(plan.link)
        while True:
            if name in self._unremoved:
                engine.remove(name)
            self._unremoved.add(name)
            asked = limits.for_engine(plan.options)
            wanted = {setting: asked[setting] for setting in self._limits}
            try:
                with engine.doing(f"start a container of {info.image}"):
                    container = self._create(engine, info, plan, wanted)
                    engine.api.start(container)
            except SandboxError as error:
                if (fewer := limits.without_refused(wanted, str(error))) is None:
                    error.permanent = "/bin/sh" in str(error)
                    raise
                self._limits = fewer
            else:
                return container

    def _create(
        self, engine: Engine, info: SandboxInfo, plan: _Plan, wanted: dict[str, int]
    ) -> str:
        mounts = {plan.link.mounted_at: plan.link.folder, **plan.mounts}
        settings: dict[str, Any] = {
            "binds": [f"{folder}:{path}:ro" for path, folder in mounts.items()],
            "network_mode": "bridge" if info.network else "none",
            "cap_drop": ["ALL"],
            "cap_add": _CAPABILITIES + _TASK_CAPABILITIES * info.for_task,
            # SELinux would keep a container from the pipes and the socket that it was given.
            # A task's user may need sudo, which gives no more than the container's root has.
            "security_opt": ["no-new-privileges"] * (not info.for_task) + ["label=disable"],
            "ulimits": limits.ulimits(),
            **wanted,
        }
        created = engine.api.create_container(
            info.image_digest,
            name=_container_name(plan.link),
            entrypoint=plan.command[:1],
            command=plan.command[1:],
            user="0:0",
            working_dir="/",
            environment=[*plan.variables, *_PROXIES],
            labels={owner.LABEL: owner.this_process()},
            healthcheck={"test": ["NONE"]},
            stop_signal="SIGKILL",
            detach=True,
            use_config_proxy=False,
            host_config=engine.api.create_host_config(**settings),
        )
        return str(created["Id"])

    async def _discard(self, link: Link, starting: Future[str]) -> None:
        if not starting.cancel():
            # A thread cannot be cancelled, and its container must not appear after the removal.
            with suppress(SandboxError):
                await asyncio.wrap_future(starting)
            link.close()
            await asyncio.wrap_future(self._threads.submit(self._remove, _container_name(link)))

    def _remove(self, name: str) -> None:
        """A failure costs no attempt: the container has stopped, and is removed later."""
        for _ in range(2):
            with suppress(SandboxError):
                if self._engine is not None:
                    self._socket()
                    self._engine.remove(name)
                    self._unremoved.discard(name)
                return


def socket_path(address: str, source: str) -> str:
    scheme, separator, path = address.rpartition("://")
    if separator and scheme != "unix":
        raise SandboxError(
            f"{source} names {address}, but the engine has to be on this machine, behind a unix "
            "socket. For other machines, use pytest-xdist's --tx or --runtime rock.",
            reason="engine_missing",
            permanent=True,
        )
    return str(Path(path).expanduser().absolute())


def _container_name(link: Link) -> str:
    return f"proctor-{link.token}"
