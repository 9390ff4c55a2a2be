"""A sandbox on this machine, whose commands and witness go through one shared folder."""

from __future__ import annotations

import asyncio
import copy
import posixpath
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from proctor.api.sandbox import Completed, TaskSandbox
from proctor.core.check import ARTIFACTS, REPLY, REWARDS, Files
from proctor.core.errors import SandboxError
from proctor.options import Options
from proctor.options.sandbox import ALLOW_HOST, MIB, SANDBOX_MEMORY
from proctor.sandboxes import owner
from proctor.sandboxes.shell import HOME, KILLED, WORKSPACE, ShellSandbox, pack, shielded
from proctor.sandboxes.supervisor.link import Link, cannot_prepare

if TYPE_CHECKING:
    from proctor.witness.calls import ModelCalls
    from proctor.witness.proxy import Proxy

MOUNT = "/run/proctor"
START_SECONDS = 120.0

# Not 8080 or the like, which an agent may want for a server of its own.
_PORT = 18417
_PROXY_PORTS = {"agent": 18418, "check": 18419}
_SOCKET = "witness.sock"
# It prints the process group of the relay, and then a word if there is none.
_BRIDGE = """echo $$
if command -v socat >/dev/null; then
    socat -b 262144 TCP4-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr,backlog=128,nodelay \\
        UNIX-CONNECT:$link/$socket &
    exec socat -u /dev/null TCP4:127.0.0.1:$port,retry=6000,interval=0.005
elif command -v python3 >/dev/null; then
    exec python3 -I -S $link/bridge.py $port $link/$socket
fi
echo neither"""

_MEMORY_EVENTS = "cd /sys/fs/cgroup; cat memory.events memory/memory.oom_control"

# Both lie at the top: root could move a mount aside by renaming a folder above it.
TOOLS = "/.proctor-tools"
LINK = "/.proctor-link"

_LOGS = f"{posixpath.dirname(REPLY)} {ARTIFACTS} {REWARDS}"
_ENTRYPOINT_SECONDS = 10
# The entry point's command is to sleep. One that never gets to it is not waited for long.
_ENTRYPOINT = """mark=/logs/agent/.started
({run}; : >$mark) </dev/null >/logs/agent/entrypoint.log 2>&1 &
tries={tries}
until [ -e $mark ] || [ $((tries -= 1)) = 0 ]; do sleep 0.05; done
rm -f $mark"""


class SupervisedSandbox(ShellSandbox):
    shares_loopback = False
    """Whether 127.0.0.1 in the sandbox is this machine's own."""
    _relay_group = 0

    def __init__(
        self, options: Options, link: Link, workspace: str = WORKSPACE, home: str = HOME
    ) -> None:
        super().__init__(options, workspace, home)
        self._link = link
        self._allowed, self._memory = options[ALLOW_HOST], options[SANDBOX_MEMORY]
        self._proxy: dict[str, str] = {}
        """Its variables, shared with the copies of this sandbox for other users."""
        self.was_out_of_memory: Callable[[], Awaitable[bool]] | None = None
        """Asks the engine about a container that has stopped."""

    async def _execute(
        self, script: str, stdin: bytes, timeout: float | None, limit: int
    ) -> Completed:
        try:
            done = await self._link.execute(script, stdin, timeout, limit)
        except SandboxError as error:
            asked = self.was_out_of_memory if error.reason == "sandbox_stopped" else None
            if asked and await asked():
                raise SandboxError(self._no_memory("The sandbox"), reason="out_of_memory") from None
            raise
        if done.exit_code == KILLED and not done.timed_out and self.was_out_of_memory:
            with suppress(SandboxError):
                counts = await self._link.execute(_MEMORY_EVENTS, b"", 10, MIB)
                if re.search(rb"(?m)^oom_kill [1-9]", counts.stdout):
                    said = f"\n{self._no_memory('A process')}\n".encode()
                    return replace(done, stderr=done.stderr + said)
        return done

    def _no_memory(self, what: str) -> str:
        limit = f"{self._memory // MIB:,} MiB"
        return f"{what} was killed for lack of memory, at {limit}. Raise --sandbox-memory."

    @asynccontextmanager
    async def witness(self, calls: ModelCalls | None) -> AsyncIterator[None]:
        """While this lasts, commands can reach that witness, if there is one, at `base_url`."""
        if calls is None:
            yield
            return
        from proctor.witness.server import serve_tcp, serve_unix

        if self.shares_loopback:
            # Other programs can reach this port too, so a token keeps them out.
            async with serve_tcp(calls, "127.0.0.1") as (port, self.api_key):
                self.base_url = f"http://127.0.0.1:{port}/v1"
                yield
        else:
            async with serve_unix(calls, self._link.folder / _SOCKET):
                self._relay_group = await self._start_relay(_PORT, _SOCKET)
                # The name stays out of any proxy, even if --allow-host names 127.0.0.1.
                host = "localhost" if self._proxies_loopback else "127.0.0.1"
                self.base_url = f"http://{host}:{_PORT}/v1"
                yield

    @property
    def _proxies_loopback(self) -> bool:
        return any("127.0.0.1" in pattern for pattern in self._allowed)

    @asynccontextmanager
    async def through(self, proxy: Proxy) -> AsyncIterator[None]:
        if self.shares_loopback:
            super().through(proxy)
        port, name = _PROXY_PORTS[proxy.phase], f"{proxy.phase}.sock"
        variables = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{port}")
        variables["no_proxy"] = "localhost,0.0.0.0" + ",127.0.0.1" * (not self._proxies_loopback)
        async with proxy.serve(self._link.folder / name):
            group = await self._start_relay(port, name)
            self._proxy |= {
                case(n): url for n, url in variables.items() for case in (str, str.upper)
            }
            try:
                yield
            finally:
                self._proxy.clear()
                await self._stop_relay(group)

    def _script(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        return super()._script(argv, {**env, **self._proxy})

    async def _start_relay(self, port: int, socket: str) -> int:
        """Join a port of the sandbox's own loopback to a socket. Returns the process group."""
        script = f"link={self._link.mounted_at} port={port} socket={socket}\n{_BRIDGE}"
        group, *lacking = (await self.run_internal("reach the witness", script)).split()
        if lacking:
            raise SandboxError(
                f"The image {self.info.image} has neither socat nor python3, and one of them "
                "has to carry the agent's model calls. Add either to the image.",
                permanent=True,
            )
        return int(group)

    async def _stop_relay(self, group: int) -> None:
        with suppress(SandboxError):  # The next command reports a lost sandbox.
            if group > 1:
                await self.run_internal("stop the relay", f"kill -s KILL -- -{group}; true")


@dataclass(frozen=True)
class User:
    name: str = "root"
    uid: int = 0
    gid: int = 0
    groups: tuple[int, ...] = ()
    home: str = "/root"


class SupervisedTaskSandbox(SupervisedSandbox, TaskSandbox):
    """A task's own environment, in which Proctor's commands use tools mounted from outside.

    `variables` are the task's, over the supervisor's, whose PATH holds nothing writable.
    A `user` without a name is the only one that the sandbox has.
    """

    def __init__(
        self,
        options: Options,
        link: Link,
        workspace: str,
        variables: Mapping[str, str],
        *,
        tools: str = f"{TOOLS}/bin",
        user: User | None = None,
        image_user: str = "",
    ) -> None:
        self._user = user or User()
        super().__init__(options, link, posixpath.normpath(workspace), self._user.home)
        self.tools = tools
        self._variables, self._image_user = dict(variables), image_user

    async def acting_as(self, user: str) -> SupervisedTaskSandbox:
        other = copy.copy(self)
        if user := user or self._image_user:
            listed = "cat /etc/passwd; echo; echo --; cat /etc/group; true"
            found = await self.run_internal("read its users", listed)
            other._user = find_user(user, found.decode(errors="replace"), self.info.image)
        elif self._user.name:
            other._user = User()
        other.home = self._variables.get("HOME") or other._user.home
        return other

    async def make_folders(self) -> None:
        """Make the folders that a task counts on, where the image lacks them."""
        owner = f"{self._user.uid}:{self._user.gid}" if self._user.uid else ""
        script = f"""mkdir -p {_LOGS} && chmod 777 {_LOGS} || exit
for folder in {shlex.join([self.workspace, self.home])}; do
    [ -d "$folder" ] || {{ mkdir -p "$folder" && chown {owner or "''"} "$folder"; }} || exit
done"""
        await self.run_internal("make its folders", script)

    async def run_entrypoint(self, entrypoint: Sequence[str]) -> None:
        """Run an image's ENTRYPOINT, which may start services."""
        idle = f": >/logs/agent/.started; exec {self.tools}/sleep infinity"
        run = self._script([*entrypoint, f"{self.tools}/sh", "-c", idle], {})
        script = _ENTRYPOINT.format(run=f"({run})", tries=_ENTRYPOINT_SECONDS * 20)
        await self.run_internal("start its entry point", f"unset LC_ALL TAR_OPTIONS\n{script}")

    async def run_internal(
        self, goal: str, script: str, *, stdin: bytes = b"", limit: int = MIB
    ) -> bytes:
        # Looking up owners' names would load the image's libraries.
        prelude = "export LC_ALL=C TAR_OPTIONS=--numeric-owner"
        return await super().run_internal(goal, f"{prelude}\n{script}", stdin=stdin, limit=limit)

    async def put(self, files: Mapping[str, bytes]) -> None:
        await self.put_files(files)

    async def put_files(self, files: Files) -> None:
        if not files:
            return
        placed = {self._absolute(path): content for path, content in files.items()}
        archive = await asyncio.to_thread(pack, placed, self._user.uid, self._user.gid)
        script = "exec tar -xpof - -C /"
        if self._user.uid:
            # Folders that root made on the way would be closed to the user.
            folders = shlex.join({posixpath.dirname(path) for path in placed})
            script = f"{self._become()}mkdir -p {folders} 2>/dev/null\nexec tar -xpf - -C /"
        await self.run_internal("write files", script, stdin=archive)

    @asynccontextmanager
    async def witness(self, calls: ModelCalls | None) -> AsyncIterator[None]:
        async with super().witness(calls):
            try:
                yield
            finally:
                await self._stop_relay(self._relay_group)

    def _script(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        named = {"USER": self._user.name} if self._user.uid else {}
        become = shlex.split(self._become())
        return super()._script([*become, *argv], {**named, **self._variables, **env})

    def _become(self) -> str:
        """The words before a command that make it the user's."""
        user = self._user
        if not user.uid:
            return ""
        groups = ",".join(map(str, dict.fromkeys((user.gid, *user.groups))))
        return f"{self.tools}/setpriv --reuid={user.uid} --regid={user.gid} --groups={groups} -- "


def find_user(wanted: str, listed: str, image: str) -> User:
    """`wanted` is USER or USER:GROUP. `listed` is /etc/passwd, a line `--`, and /etc/group."""
    accounts, groups = (
        [row for line in text.splitlines() if len(row := line.split(":")) > 3 and row[2].isdigit()]
        for text in listed.partition("\n--\n")[::2]
    )
    name, _, group = wanted.partition(":")
    account = next((row for row in accounts if name in (row[0], row[2]) and len(row) > 5), None)
    if account is None and name in ("root", "0"):
        account = ["root", "", "0", "0", "", "/root"]
    if account is None and name.isdigit():
        account = [name, "", name, "0", "", HOME]
    gid = next((row[2] for row in groups if row[0] == group), group or (account and account[3]))
    if account is None or not (gid and gid.isdigit()):
        raise SandboxError(
            f"The image {image} has no user {wanted}. Add it, or name another in the task.",
            reason="bad_task",
        )
    others = tuple(int(row[2]) for row in groups if account[0] in row[3].split(","))
    home = HOME if account[5] in ("", "/", "/nonexistent") else account[5]
    return User(account[0], int(account[2]), int(gid), others, home)


@asynccontextmanager
async def open_link(mount: str | None = MOUNT) -> AsyncIterator[Link]:
    """A link in a private folder of its own, which is removed with all that it then holds."""
    folder = link = None
    try:
        try:
            folder = owner.make_folder()
            link = Link(folder / "link", mount or str(folder / "link"))
        except OSError as error:
            raise cannot_prepare(error) from error
        yield link
    finally:
        if link:
            link.close()
        if folder:
            await shielded(asyncio.to_thread(owner.remove_folder, folder))
