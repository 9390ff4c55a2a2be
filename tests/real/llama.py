"""conda-forge's llama.cpp with SmolLM2, as .ci/setup-llama.sh installs them."""

import contextlib
import json
import os
import time
import urllib.request
from pathlib import Path
from subprocess import DEVNULL, Popen

import psutil

CACHE = Path(os.environ.get("PROCTOR_CI_CACHE", Path.home() / ".cache" / "proctor-ci"))
LLAMA = CACHE / "llama"


@contextlib.contextmanager
def serving(*flags, weights="f16"):
    """Gives the flags that point a run at the server."""
    command = [LLAMA / "bin" / "llama-server", "-m", LLAMA / f"{weights}.gguf", "--alias", "smol"]
    command += ["--host", "127.0.0.1", "--port", "0", "--threads", "1", "-c", "2048", *flags]
    with Popen(command, stdout=DEVNULL, stderr=DEVNULL) as server:
        try:
            yield ["--model=smol", f"--base-url={_address(server)}/v1", "--temperature=0"]
        finally:
            server.kill()


def _address(server):
    while server.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            port = psutil.Process(server.pid).net_connections()[0].laddr.port
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/health") as reply:
                if json.load(reply)["status"] == "ok":
                    return f"http://127.0.0.1:{port}"
        time.sleep(0.1)
    raise AssertionError("llama-server did not start. Run .ci/setup-llama.sh.")
