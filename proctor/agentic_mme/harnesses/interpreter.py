"""Running the model's Python in the attempt's sandbox."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from proctor import Attachment, AttemptError, Sandbox, SandboxError
from proctor.agentic_mme.frames import Frame
from proctor.agentic_mme.toollog import Operation
from proctor.toolkit import prepare

from .protocols import ToolProtocol
from .scripts.supervisor import MAX_BYTES, MAX_IMAGES
from .scripts.tracer import MAX_REPEATS
from .tool import Gallery

SHOWN_CHARS = 2000
# Time for the supervisor to start and to report, on a busy machine.
_GRACE = 60

_PRIVATE = ".proctor"
_SCRIPTS = Path(__file__).with_name("scripts")
_LIBRARIES = ("PIL", "numpy", "cv2", "scipy", "matplotlib")
_PROBE = (
    f"from importlib.util import find_spec; print(*(m for m in {_LIBRARIES} if not find_spec(m)))"
)
_INVENTED_FOLDERS = re.compile(r"""(?<=["'])(?:sandbox:)?/?mnt/data/(?:temp_processed_images/)?""")


class _BlockReport(msgspec.Struct):
    exit_code: int | None
    """None after a timeout."""
    stdout: str = ""
    stderr: str = ""
    images: list[str] = []
    left_out: list[str] = []
    trace: list[Operation] = []
    metrics_keys: list[str] | None = None


@dataclass
class Execution:
    ok: bool
    said: str
    """What the model is told about it."""
    stdout: str = ""
    stderr: str = ""
    frames: list[Frame] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    metrics_keys: list[str] | None = None
    metrics: bytes = b""
    """The `metrics.json` that has those keys."""


@dataclass(frozen=True)
class Interpreter:
    sandbox: Sandbox
    gallery: Gallery
    protocol: ToolProtocol
    timeout: float

    async def start(self) -> None:
        """Give the sandbox the task's images and nothing else of it."""
        inputs = self.gallery.inputs
        await self.sandbox.put(await asyncio.to_thread(lambda: {f.name: f.png() for f in inputs}))
        await self._install()

    async def _install(self) -> None:
        private, scripts = f"{self.sandbox.home}/{_PRIVATE}", ("supervisor.py", "tracer.py")
        await self.sandbox.put({f"{private}/{n}": (_SCRIPTS / n).read_bytes() for n in scripts})
        probe = await self.sandbox.run(["python3", "-I", "-c", _PROBE], timeout=_GRACE)
        if probe.exit_code:
            problem = probe.stderr.decode(errors="replace").strip()[-300:]
            raise SandboxError(f"python3 does not run in the sandbox: {problem}")
        if missing := probe.stdout.decode(errors="replace").split():
            raise SandboxError(
                f"The sandbox's Python lacks {', '.join(missing)}. Run `proctor images build "
                "agentic`; or, for bwrap and host, install pytest-proctor[agentic].",
                reason="missing_libraries",
                permanent=True,
            )

    async def run(self, code: str) -> Execution:
        """The code's own failure is in the result. The sandbox's raises SandboxError."""
        private = f"{self.sandbox.home}/{_PRIVATE}"
        outbox = f"{private}/outbox"
        job = {
            "code": _INVENTED_FOLDERS.sub("", code) if self.protocol.tagged else code,
            "timeout": self.timeout,
            "outbox": outbox,
            "trace": f"{private}/trace",
            "redirected": self.protocol.redirected,
            "next_index": len(self.gallery.frames),
        }
        ended = await self.sandbox.run(
            ["python3", f"{private}/supervisor.py"],
            stdin=msgspec.json.encode(job),
            env=self._environment(),
            timeout=self.timeout + _GRACE,
        )
        files = {} if ended.exit_code or ended.timed_out else await self.sandbox.get(outbox)
        try:
            report = msgspec.json.decode(files.get("report", b""), type=_BlockReport)
        except msgspec.DecodeError:
            # Code can take its supervisor down, as by using all the memory. That is the model's
            # failure if the sandbox still works.
            await self._install()
            stderr = ended.stderr.decode(errors="replace")
            return Execution(False, "The code was killed before it ended.", stderr=stderr)
        return await asyncio.to_thread(self._read, report, files)

    def _environment(self) -> dict[str, str]:
        workspace, gallery = self.sandbox.workspace, self.gallery
        originals = [f"{workspace}/{frame.name}" for frame in gallery.inputs]
        current = [f"{workspace}/tool_images/{f.name}" for f in gallery.frames[len(originals) :]]
        return {
            "ORIGINAL_IMAGE_PATH": "".join(originals[:1]),
            "ORIGINAL_IMAGE_PATHS": ":".join(originals),
            "LOCAL_INPUT_IMAGE_PATH": "".join(current[-1:] or originals[:1]),
            "PROCESSED_IMAGE_SAVE_PATH": f"{workspace}/tool_images",
            "MPLBACKEND": "Agg",
            "PYTHONUTF8": "1",
            # One thread for each core would soon use up a container's allowance of processes.
            "OPENBLAS_NUM_THREADS": "1",
            "OPENCV_FOR_THREADS_NUM": "2",
        }

    def _read(self, report: _BlockReport, files: dict[str, bytes]) -> Execution:
        ok = report.exit_code == 0
        if ok:
            said = ["The code ran."]
        elif report.exit_code is None:
            said = [f"The code timed out after {self.timeout:g} s."]
        else:
            said = [f"The code failed with exit code {report.exit_code}."]
        if printed := report.stdout.strip()[:SHOWN_CHARS]:
            said.append(f"Output:\n{printed}")
        # A traceback ends with what went wrong.
        if not ok and (errors := report.stderr.strip()[-SHOWN_CHARS:]):
            said.append(f"Errors:\n{errors}")
        frames = []
        for number, name in enumerate(report.images):
            try:
                frames.append(_frame(name, files.get(str(number), b"")))
            except AttemptError as error:
                said.append(str(error).removesuffix(" Replace it, or leave this row out."))
        if report.left_out:
            said.append(
                f"{len(report.left_out)} images are not shown: a block returns up to {MAX_IMAGES}, "
                f"of {MAX_BYTES // 10**6} MB in all."
            )
        elif ok and not report.images:
            said.append("It saved no new image in PROCESSED_IMAGE_SAVE_PATH.")
        operations = _operations(report.trace, ok=ok, left_images=bool(frames))
        text, metrics = "\n".join(said), files.get("metrics", b"")
        return Execution(
            ok, text, report.stdout, report.stderr, frames, operations, report.metrics_keys, metrics
        )


def _frame(name: str, data: bytes) -> Frame:
    picture = prepare(Attachment(name, lambda: data))
    frame = Frame(name, picture.data, picture.size)
    try:
        frame.open()
    except (OSError, ValueError, SyntaxError) as error:
        raise AttemptError(f"{name} cannot be read: {error}.") from error
    return frame


def _operations(trace: list[Operation], *, ok: bool, left_images: bool) -> list[Operation]:
    """What counts of a trace. A block that failed keeps only what came before its last image."""
    if not ok:
        saves = [at for at, event in enumerate(trace) if event.name == "save"]
        trace = trace[: saves[-1]] if saves and left_images else []
    totals = Counter((event.name, event.line) for event in trace)
    kept: list[Operation] = []
    for event in trace:
        # Drawing takes many strokes, and a long loop is a scan rather than many looks.
        once = event.name == "draw" or totals[event.name, event.line] > MAX_REPEATS
        seen = event in kept or (event.name == "draw" and any(o.name == "draw" for o in kept))
        if event.name != "save" and not (once and seen):
            kept.append(event)
    return kept
