"""A run's folder: its manifests, records and artifacts."""

from proctor.store.cells import MANIFEST, SUMMARY, Cell, locked
from proctor.store.opening import open_cells

__all__ = ["MANIFEST", "SUMMARY", "Cell", "locked", "open_cells"]
