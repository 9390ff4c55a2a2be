"""The process that `warm.py` forks runs from. It imports other people's libraries, never Proctor.

Usage: python -P warm_server.py FD, where FD is a connection that brings the arguments of `run`.
The answers are the run's process id, and later its exit code.
"""

import atexit
import gc
import importlib
import os
import re
import runpy
import signal
import sys
import tempfile
import threading
from multiprocessing.connection import Connection, Pipe

import execnet.gateway_io

# A library that reads the environment as it loads, like huggingface_hub, cannot be listed here.
PLUGINS = ("pytest_asyncio.plugin", "pytest_timeout", "xdist.plugin", "xdist.looponfail")
AT_ONCE = ("pytest", *PLUGINS, "aiohttp.web", "filelock", "msgspec", "pdb", "xdist.dsession")
# These wait until a run has used them, so that a single test does not pay for them all.
ONCE_USED = (
    *("jinja2", "mpmath", "numpy", "openai", "openai.resources", "PIL.Image"),
    *("pyarrow", "pyarrow.parquet", "yaml"),
)
LIBRARY_PATH = list(sys.path)


def preload(names):
    for name in names:
        importlib.import_module(name)
    # pytest warns of a plugin's package that was imported too early to have its asserts rewritten.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("anyio", "pytest_asyncio", "pytest_timeout", "xdist"):
            module.__doc__ = "PYTEST_DONT_REWRITE"
    # Otherwise each run's garbage collector would walk, and so copy, all of this memory.
    gc.freeze()


def take_on(folder, environment):
    """Set up what a new interpreter takes from the process that starts it."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    extra = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:] = [*map(os.path.abspath, extra), *LIBRARY_PATH]
    importlib.invalidate_caches()
    tempfile.tempdir = None


def run_to_exit(program, last=lambda: None):
    """Run `program` and end this process as Python would, but without freeing every module."""
    code = 0
    try:
        program()
    except SystemExit as stop:
        code = stop.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException:  # noqa: BLE001
        sys.excepthook(*sys.exc_info())
        code = 1
    try:
        threading._shutdown()
        atexit._run_exitfuncs()
        last()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


class SpareWorker:
    """A child that is forked before the run imports anything, and waits to be an xdist worker."""

    def __init__(self, others):
        (reads, self.stdin), (self.stdout, writes) = os.pipe(), os.pipe()
        orders, self.orders = Pipe(duplex=False)
        self.returncode = None
        self.pid = os.fork()
        if not self.pid:
            for spare in (*others, self):
                os.close(spare.stdin)
                os.close(spare.stdout)
                spare.orders.close()
            redirect({0: reads, 1: writes})
            run_to_exit(lambda: self._work(orders))
        os.close(reads)
        os.close(writes)
        orders.close()

    def _work(self, orders):
        try:
            take_on(*orders.recv())
        except EOFError:
            return
        sys.argv = ["-c"]
        sys.path.insert(0, "")
        sys.stdout.reconfigure(write_through=True)
        exec(execnet.gateway_io.popen_bootstrapline, {"__name__": "__main__"})

    def start(self):
        self.orders.send((os.getcwd(), dict(os.environ)))  # noqa: PTH109
        return os.fdopen(self.stdin, "wb"), os.fdopen(self.stdout, "rb")

    def wait(self):
        if self.returncode is None:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode

    def kill(self):
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)


def keep_spare_workers(arguments):
    """Fork as many as `-n` asks for. Any further worker starts in the ordinary way."""
    counts = re.findall(r"(?:^| )-n ?(\d+)\b", " ".join(arguments))
    spares = []
    for _ in range(int(counts[-1]) if counts else 0):
        spares.append(SpareWorker(spares))
    master = execnet.gateway_io.Popen2IOMaster
    ordinary = master.__init__

    def connect(self, args, execmodel):
        if not spares or args != [sys.executable, "-u", "-c", args[-1]]:
            return ordinary(self, args, execmodel)
        self.popen = spares.pop()
        return super(master, self).__init__(*self.popen.start(), execmodel=execmodel)

    master.__init__ = connect


def redirect(streams):
    for number, opened in streams.items():
        os.dup2(opened, number)
        os.close(opened)


def run(command, folder, environment, stdout, stderr):
    take_on(folder, environment)
    redirect({1: os.open(stdout, os.O_WRONLY), 2: os.open(stderr, os.O_WRONLY)})
    keep_spare_workers(command)
    if command[0] == sys.executable:
        sys.orig_argv, sys.argv = command, command[1:]
        sys.path.insert(0, folder)
        runpy.run_module("pytest", run_name="__main__", alter_sys=True)
    else:
        sys.orig_argv, sys.argv = [sys.executable, *command], command
        runpy.run_path(command[0], run_name="__main__")


def serve(tests):
    preload(AT_ONCE)
    used, tell = Pipe(duplex=False)
    while True:
        try:
            request = tests.recv()
        except EOFError:
            return
        while used.poll():
            if new := set(used.recv()) - sys.modules.keys():
                preload(new)
        if not (pid := os.fork()):
            tests.close()
            run_to_exit(
                lambda: run(*request),  # noqa: B023
                lambda: tell.send([name for name in ONCE_USED if name in sys.modules]),
            )
        tests.send(pid)
        tests.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
