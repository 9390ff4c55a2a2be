"""Runs one block of the model's code, and gathers what it left within fixed limits.

The job comes as JSON on standard input. The code runs in a child process, so the report is written
whether it ends, crashes or hangs. The report and the new images go to the job's `outbox`.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff")
MAX_IMAGES = 12
MAX_BYTES = 64_000_000
KEPT_OUTPUT = 32_000


def images_in(folder: Path) -> dict[Path, tuple[int, int]]:
    """Each image's time and size. A file that was overwritten is thus new again."""
    files = [file for file in folder.glob("*") if file.suffix.lower() in SUFFIXES]
    stats = {file: file.stat() for file in files if file.is_file() and not file.is_symlink()}
    return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}


class Output(threading.Thread):
    """Drains a pipe, keeping its start and its end."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        super().__init__(daemon=True)
        assert pipe
        self.pipe, self.head, self.tail = pipe, b"", b""
        self.start()

    def run(self) -> None:
        while piece := os.read(self.pipe.fileno(), 2**16):
            room = KEPT_OUTPUT - len(self.head)
            self.head += piece[:room]
            self.tail = (self.tail + piece[room:])[-KEPT_OUTPUT:]

    def text(self) -> str:
        self.join(2)
        gap = b"\n[...]\n" if len(self.tail) == KEPT_OUTPUT else b""
        return (self.head + gap + self.tail).decode(errors="replace")


def execute(job: dict[str, Any]) -> dict[str, Any]:
    tracer = Path(__file__).with_name("tracer.py")
    # Its own group, so that what it starts ends with it; the same session, so that the runtime
    # still finds it when the attempt is cancelled.
    child = subprocess.Popen(
        [sys.executable, "-u", str(tracer)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
    )
    stdout, stderr = Output(child.stdout), Output(child.stderr)
    assert child.stdin
    with child.stdin:
        child.stdin.write(json.dumps(job).encode())
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(job["timeout"])
    exit_code = child.returncode
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    return {"exit_code": exit_code, "stdout": stdout.text(), "stderr": stderr.text()}


def json_lines(file: Path) -> list[Any]:
    found = []
    with contextlib.suppress(OSError, ValueError), file.open() as lines:
        for line in lines.read(1_000_000).splitlines():
            found.append(json.loads(line))
    return found


def metrics_keys(file: Path) -> list[str] | None:
    with contextlib.suppress(OSError, ValueError, AttributeError, RecursionError):
        if file.is_file() and file.stat().st_size < 1_000_000:
            return [printable(key) for key in json.loads(file.read_bytes()).keys()]  # noqa: SIM118
    return None


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def main() -> None:
    job = json.load(sys.stdin)
    folder, outbox = Path(os.environ["PROCESSED_IMAGE_SAVE_PATH"]), Path(job["outbox"])
    folder.mkdir(exist_ok=True)
    Path(job["trace"]).unlink(missing_ok=True)
    before = images_in(folder)
    report: dict[str, Any] = execute(job) | {"images": [], "left_out": []}
    report["trace"] = json_lines(Path(job["trace"]))
    report["metrics_keys"] = metrics_keys(folder / "metrics.json")
    shutil.rmtree(outbox, ignore_errors=True)
    outbox.mkdir()
    if report["metrics_keys"] is not None:
        shutil.copyfile(folder / "metrics.json", outbox / "metrics")
    after, room = images_in(folder), MAX_BYTES
    changed = [file for file in after if after[file] != before.get(file)]
    # Files saved within one tick of the clock have equal times.
    for file in sorted(changed, key=lambda f: (after[f][0], len(f.name), f.name)):
        if len(report["images"]) < MAX_IMAGES and after[file][1] <= room:
            shutil.copyfile(file, outbox / str(len(report["images"])))
            report["images"].append(printable(file.name))
            room -= after[file][1]
        else:
            report["left_out"].append(printable(file.name))
    (outbox / "report").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
