"""The files that one attempt leaves in its run's folder."""

import hashlib
import os
import shutil
from functools import cached_property
from pathlib import Path

from proctor.core.files import safe_name, write_atomically
from proctor.core.image_formats import extension
from proctor.core.record import Artifacts
from proctor.core.redaction import redact
from proctor.store import wire_log


class AttemptFiles:
    """Paths go in and out as text relative to `run_dir`."""

    def __init__(self, run_dir: Path, cell: str, task_id: str, sample_index: int) -> None:
        self.run_dir = run_dir
        self._cell = cell
        self._stem = safe_name(task_id)
        self._sample_index = sample_index
        self.root = f"{cell}/artifacts/{self._stem}"
        if sample_index:
            self.root += f"/sample_{sample_index}"
        self.digests: dict[str, str] = {}
        self.images: dict[str, str] = {}
        """The path of each stored image, by its sha256."""

    def sidecar(self, folder: str, suffix: str = ".jsonl") -> str:
        sample = f"/sample_{self._sample_index}" if self._sample_index else ""
        return f"{self._cell}/{folder}/{self._stem}{sample}{suffix}"

    @property
    def logprobs(self) -> str:
        return self.sidecar("logprobs", ".bin")

    @cached_property
    def log_path(self) -> Path:
        return self.run_dir / self.sidecar(wire_log.FOLDER)

    def clear(self) -> None:
        """Remove what an earlier, failed try at this sample left, so that it is not evidence."""
        root = self.run_dir / self.root
        for entry in root.iterdir() if root.is_dir() else ():
            if not entry.is_dir():
                entry.unlink()
            elif not entry.name.startswith("sample_"):
                shutil.rmtree(entry)
        if not (self.run_dir / self._cell / "logprobs").is_dir():
            return
        (self.run_dir / self.sidecar("logprobs_int16")).unlink(missing_ok=True)
        for path in (self.sidecar("logprobs"), self.logprobs):
            if (self.run_dir / path).exists():
                self.keep_spare_logprobs(path=path)
                (self.run_dir / path).unlink()

    def spare_logprobs(self, attempt_id: str = "unnamed") -> str:
        """Where an attempt's logprobs wait for as long as its replies may be used again."""
        folder, _, name = self.sidecar("logprobs").rpartition("/")
        return f"{folder}/.{name}.earlier/{safe_name(attempt_id)}"

    def keep_spare_logprobs(self, attempt_id: str = "unnamed", path: str = "") -> None:
        source = self.run_dir / (path or self.logprobs)
        spare = self.run_dir / self.spare_logprobs(attempt_id)
        spare.parent.mkdir(exist_ok=True)
        try:
            os.link(source, spare)  # What is appended from now on is in both.
        except OSError:  # It is linked already, or the file system has no hard links.
            if not (spare.exists() and spare.samefile(source)):
                write_atomically(spare, source.read_bytes())

    def drop_spare_logprobs(self) -> None:
        shutil.rmtree((self.run_dir / self.spare_logprobs()).parent, ignore_errors=True)

    def save(self, name: str, data: bytes | str) -> str:
        content = redact(data.encode(errors="replace") if isinstance(data, str) else data)
        path = self._path(name)
        write_atomically(self.run_dir / path, content)
        self.digests[path] = hashlib.sha256(content).hexdigest()
        return path

    def store_image(self, data: bytes, sha256: str = "") -> str:
        """Keep an image once per run, under its hash."""
        sha256 = sha256 or hashlib.sha256(data).hexdigest()
        if sha256 not in self.images:
            path = f"images/{sha256}{extension(data)}"
            if not (self.run_dir / path).exists():
                write_atomically(self.run_dir / path, data)
            self.images[sha256] = path
            self.digests[path] = sha256
        return self.images[sha256]

    def save_image(self, name: str, data: bytes) -> str:
        stored = self.store_image(data)
        path = self._path(name)
        link = self.run_dir / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        try:
            os.link(self.run_dir / stored, link)
        except OSError:  # Some file systems have no hard links.
            write_atomically(link, data)
        self.digests[path] = self.digests[stored]
        return path

    def manifest(self) -> Artifacts:
        return Artifacts(local_artifact_root=self.root, files=dict(self.digests))

    def _path(self, name: str) -> str:
        # A name may come from a model, so no part of it may lead out of the folder.
        return "/".join([self.root, *(safe_name(part) for part in name.split("/") if part)])
