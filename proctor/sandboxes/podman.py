"""Podman, through a service on a private socket unless one is given."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from proctor.core.errors import SandboxError
from proctor.sandboxes import owner
from proctor.sandboxes.build import podman_command
from proctor.sandboxes.containers import ContainerRuntime, socket_path

_START_SECONDS = 120.0
_STOP_SECONDS = 30.0
# Standard input closes when Proctor ends, even by `kill -9`, and the service ends with it.
_WHILE_OWNED = """exec 3<&0
(read -r _ <&3; rm -rf "$0"; kill -s TERM -- -$$) &
exec "$@" 3<&- </dev/null"""


class Podman(ContainerRuntime):
    name = "podman"
    advice = "Start Podman's service there, or give no socket, and Proctor starts its own."
    _process: subprocess.Popen[bytes] | None = None
    _folder: Path | None = None
    _lifeline = (-1, -1)

    def _default_socket(self) -> str:
        """That of `podman system service`, which is started again at its path if it has died."""
        if given := os.environ.get("CONTAINER_HOST"):
            return socket_path(given, "$CONTAINER_HOST")
        with self._lock:
            if self._folder is None:
                self._folder, self._lifeline = owner.make_folder(), os.pipe()
            path = self._folder / "podman.sock"
            if self._process is None or self._process.poll() is not None:
                self._start_service(path)
            return str(path)

    def _noted_no_memory(self) -> bool:
        # On cgroup v1, Podman's monitor only leaves this file in the service's working folder.
        return self._folder is not None and (self._folder / "oom").exists()

    def _stop_engine(self) -> None:
        with self._lock:
            if self._folder is None:
                return
            for descriptor in self._lifeline:
                os.close(descriptor)
            if self._process is not None:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_STOP_SECONDS)
                self._process.kill()
                self._process.wait()
            owner.remove_folder(self._folder)
            self._process = self._folder = None

    def _start_service(self, path: Path) -> None:
        command = [*podman_command(), "system", "service", "--time", "0", f"unix://{path}"]
        log = path.with_suffix(".log")
        path.unlink(missing_ok=True)
        with log.open("wb") as output:
            # In a session of its own, it is still there after Ctrl-C to remove the sandboxes.
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WHILE_OWNED, str(path.parent), *command],
                stdin=self._lifeline[0],
                stdout=output,
                stderr=output,
                cwd=path.parent,
                env={k: v for k, v in os.environ.items() if not k.endswith("_API_KEY")},
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(path)) == 0:
                    return
            time.sleep(0.01)
        self._process.kill()
        said = log.read_text(errors="replace").strip()[-500:] or "no message"
        raise SandboxError(
            f"Podman's service did not start: {said}. Check that `podman info` works.",
            reason="engine_missing",
            permanent=True,
        )
