"""Agentic-MME as one plug-in: a benchmark, two harnesses, a scorer, options and an export.

It uses only Proctor's public interface, and Proctor finds it only through entry points.
"""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample")
