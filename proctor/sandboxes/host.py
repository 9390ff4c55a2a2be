"""Commands on the host itself, in a fresh folder. For debugging: it isolates nothing."""

from collections.abc import Sequence
from pathlib import Path

from proctor.api.sandbox import SandboxInfo
from proctor.sandboxes.local import LocalRuntime
from proctor.sandboxes.supervisor.link import Link
from proctor.sandboxes.supervisor.sandbox import SupervisedSandbox

_WARNING = (
    "The host runtime isolates nothing: an agent can read your files, reference answers included, "
    "and use the network, with no limit on memory, CPU or processes. Use it only for debugging."
)


class Host(LocalRuntime):
    name = "host"
    mounts = False
    advice = "Check that /bin/sh works and that the temporary folder is writable."

    def _plan(self, link: Link, folder: Path) -> tuple[SupervisedSandbox, Sequence[str]]:
        sandbox = SupervisedSandbox(self.options, link, f"{folder}/workspace", f"{folder}/home")
        sandbox.info = SandboxInfo(
            self.name, link.token, isolated=False, network=True, warnings=(_WARNING,)
        )
        return sandbox, ()
