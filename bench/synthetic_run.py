"""A made-up run of any size, with images, reasoning, tool calls and errors, for timing reports."""

from __future__ import annotations

import hashlib
import io
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

from proctor.core.files import write_atomically
from proctor.core.record import (
    EntropyStats,
    Error,
    Exchange,
    GateResult,
    Manifest,
    Prices,
    Record,
    Step,
    Usage,
)
from proctor.store import Cell

SKILL = {"direct_llm": 0.0, "agent_a": 0.5, "agent_b": 0.1, "agent_c": -0.45, "agent_d": 0.8}
SETTINGS = ("pictured", "described")
SUBJECTS = ("Algebra", "Calculus", "Geometry", "Mechanics", "Optics", "Probability", "Signals")
_WORDS = ("so the curve area under peak axis value gives then we read from plot and check each "  # noqa: SIM905
    "interval slope is about twice as large hence term sum bound by symmetry").split()  # fmt: skip


def make(run_dir: Path, tasks: int, harnesses: int = len(SKILL), words: int = 900) -> None:
    """Write `tasks` rows for each setting and harness. Every task has an image of its own."""
    images = [_picture(run_dir, row) for row in range(tasks)]
    for setting in SETTINGS:
        for harness in list(SKILL)[:harnesses]:
            name = f"curves-{setting}-{harness}"
            manifest = Manifest(
                run_id=run_dir.name,
                cell=name,
                benchmark_name="curves",
                setting=setting,
                agent_name=harness,
                model="made-up-model",
                settings={"temperature": 0.6},
                prices={"made-up-model": Prices(input=0.5, output=2)},
            )
            manifest.plan([f"curves_{row}" for row in range(tasks)], 1)
            cell = Cell(run_dir / name, manifest)
            cell.save_manifest()
            for row, image in enumerate(images):
                cell.save(_record(row, setting, harness, image, words))


def _picture(run_dir: Path, row: int) -> str:
    chance = random.Random(row)
    image = Image.new("RGB", (1200, 700), "white")
    pen = ImageDraw.Draw(image)
    # A patch of noise makes the file as large, and as hard to compress, as a scanned figure.
    noise = Image.frombytes("RGB", (110, 70), chance.randbytes(110 * 70 * 3))
    image.paste(noise.resize((330, 210), Image.Resampling.BICUBIC), (840, 30))
    pen.line([(60, 30), (60, 640), (1170, 640)], "black", 3)
    period = chance.uniform(40, 120)
    curve = [(x, 420 - 190 * math.sin(x / period) * math.exp(-x / 900)) for x in range(60, 1170)]
    pen.line(curve, "navy", 4)
    pen.text((90, 30), f"Figure {row}: a damped wave", "black", font_size=34)
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    path = f"images/{hashlib.sha256(buffer.getvalue()).hexdigest()}.png"
    write_atomically(run_dir / path, buffer.getvalue())
    return path


def _record(row: int, setting: str, harness: str, image: str, words: int) -> Record:
    chance = random.Random(f"{row} {setting} {harness}")
    ease = random.Random(row).gauss(0, 1.8) + 0.3 * (row % len(SUBJECTS) - 3)
    ease += SKILL[harness] + 0.6 * SETTINGS.index(setting)
    odds = 1 / (1 + math.exp(-ease))
    correct, n = chance.random() < odds, row % 9 + 2
    expected = rf"\frac{{{n}}}{{{n * n + 1}}}"
    given = expected if correct else rf"\frac{{1}}{{{n * n + 1}}}"
    tokens = int(math.exp(chance.gauss(6.9 - ease / 6 + 0.7 * (harness != "direct_llm"), 0.5)))
    usage = Usage(prompt_tokens=1400, completion_tokens=tokens, total_tokens=1400 + tokens)
    thought = " ".join(chance.choices(_WORDS, k=words))
    steps = [Step(role="assistant", type="reasoning", content=thought)]
    if harness != "direct_llm":
        arguments = {"image_index": 0, "box": [60, 200, 700, 640]}
        steps += [
            Step(role="assistant", type="tool_call", tool="crop", arguments=arguments),
            Step(role="tool", type="tool_result", tool="crop", content="Cropped.", images=[image]),
        ]
    lost = harness == "agent_c" and chance.random() < 0.01
    proof = {"name": "image_1", "sha256": Path(image).stem, "path": image}
    record = Record(
        lacks=["wire_log"],
        task_id=f"curves_{row}",
        score_status="valid_scored",
        score=float(correct),
        correct=correct,
        predicted=given,
        ground_truth=expected,
        scorer_name="imo_verify",
        rationale="the values are equal" if correct else "the values differ",
        score_metadata={"confidence": round(100 * min(1, chance.uniform(0.1, 0.4) + 0.7 * odds))},
        gates={
            "image_proof": GateResult("failed" if lost else "passed"),
            "engine": GateResult("not_applicable" if harness == "direct_llm" else "passed"),
        },
        problem=rf"The figure shows $f(x) = e^{{-x}}\sin {n}x$. Find $\int_0^\infty f(x)\,dx$.",
        task_metadata={"subject": SUBJECTS[row % len(SUBJECTS)]},
        raw_output=rf"Integrate by parts twice: \[ I = \Big[-e^{{-x}}\sin {n}x\Big]_0^\infty + {n}"
        rf"\int_0^\infty e^{{-x}}\cos {n}x\,dx \] so the **answer** is $\boxed{{{given}}}$.",
        finish_reason="stop",
        trajectory=steps,
        exchanges=[Exchange(call_index=0, http_status=200, finish_reason="stop", usage=usage)],
        token_usage=usage,
        token_entropy_stats=EntropyStats(mean=abs(chance.gauss(0.7 - odds / 2, 0.1)), n_tokens=9),
        wall_time_sec=tokens / 60,
        metadata={"image_proof": [proof | {"status": "missing" if lost else "exact"}]},
    )
    if lost:
        record.score_status = "audit_failed"
        record.score = record.correct = record.predicted = None
        record.error = Error(error="image_1 never reached the provider.", error_type="GateFailed")
    return record


if __name__ == "__main__":
    make(Path(sys.argv[1]), int(sys.argv[2]))
