"""The built-in benchmarks. The core finds them through entry points."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
