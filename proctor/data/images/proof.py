"""Matching a task's images with those in the requests that the provider accepted."""

import io
from collections.abc import Sequence

from proctor.core.record import Exchange, Json
from proctor.data.images.prepare import Picture
from proctor.store.artifacts import AttemptFiles


def image_proof(
    pictures: Sequence[Picture], exchanges: Sequence[Exchange], files: AttemptFiles
) -> list[Json]:
    """One entry per attachment. Its `status` is about the last request that was accepted."""
    accepted = [e.images for e in exchanges if e.accepted and not e.helper]
    last = accepted[-1] if accepted else []
    ever = list(dict.fromkeys(sha256 for images in accepted for sha256 in images))
    in_last = _match(pictures, last, files)
    reached = in_last if len(in_last) == len(pictures) else _match(pictures, ever, files) | in_last
    proof = []
    for index, picture in enumerate(pictures):
        sent = in_last.get(index)
        entry: Json = {
            "name": picture.name,
            "sha256": picture.source_sha256,
            "status": "exact" if sent == picture.source_sha256 else "missing",
            "reached_provider": index in reached,
            "path": files.store_image(picture.source_data, picture.source_sha256),
            "size": list(picture.source_size),
        }
        if sent and sent != picture.source_sha256:
            ours = sent == picture.sha256
            entry |= {
                "status": "transformed",
                "change": picture.conversion if ours else "re-encoded or resized by the harness",
                "sent_sha256": sent,
                "sent_path": files.images[sent],
                "sent_size": list(picture.size if ours else _size(_read(files, sent))),
            }
        proof.append(entry)
    return proof


def _match(pictures: Sequence[Picture], sent: Sequence[str], files: AttemptFiles) -> dict[int, str]:
    """The hash under which each picture was sent, by its position in the task."""
    found = {}
    for index, picture in enumerate(pictures):
        if same := next((h for h in (picture.source_sha256, picture.sha256) if h in sent), None):
            found[index] = same
    if len(found) == len(pictures):
        return found
    from proctor.data.images.compare import same_picture

    # One sent image stands for one attachment, unless the task holds the same image twice.
    owners = {sha256: pictures[index].sha256 for index, sha256 in found.items()}
    for index, picture in enumerate(pictures):
        for sha256 in () if index in found else dict.fromkeys(sent):
            free = owners.get(sha256, picture.sha256) == picture.sha256
            if free and same_picture(picture.data, _read(files, sha256)):
                found[index], owners[sha256] = sha256, picture.sha256
                break
    return found


def _read(files: AttemptFiles, sha256: str) -> bytes:
    return (files.run_dir / files.images[sha256]).read_bytes()


def _size(data: bytes) -> tuple[int, int]:
    from PIL import Image

    with Image.open(io.BytesIO(data)) as image:
        return image.size
