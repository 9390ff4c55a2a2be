"""How often `--baseline` fails an unchanged model, and one that got worse.

    python bench/baseline_simulation.py [--trials 4000] [--rows 400] [--drop 0.12] [--cells 1]

Both runs are drawn afresh in every trial and judged by the gate's own code.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable, Sequence
from pathlib import Path

from proctor.core.record import Manifest, Record
from proctor.results.baseline import judge_drops
from proctor.results.compare import Results
from proctor.store import Cell

MODELS: dict[str, Callable[[random.Random], float]] = {
    # The hardest case for a paired test: rows tell nothing about each other, and variance peaks.
    "every row a 56% coin": lambda chance: 0.56,
    "every row an 85% coin": lambda chance: 0.85,
    "rows of mixed difficulty, 60%": lambda chance: chance.betavariate(1.2, 0.8),
    "mostly sure rows, 60%": lambda chance: chance.betavariate(0.18, 0.12),
}


def drawn(odds: Sequence[float], chance: random.Random) -> Results:
    manifest = Manifest(cell="cell", benchmark_name="simulated", agent_name="direct_llm")
    manifest.plan([str(row) for row in range(len(odds))], 1)
    results = Results(Cell(Path("run/cell"), manifest))
    for name, odd in zip(manifest.expected_task_ids, odds, strict=True):
        results.add(
            Record(task_id=name, score_status="valid_scored", correct=chance.random() < odd)
        )
    return results


def failure_rate(model: str, drop: float, trials: int, rows: int = 400, cells: int = 1) -> float:
    """The share of runs that fail, when the first cell's true accuracy fell by `drop`."""
    chance, failed = random.Random(f"{model} {drop}"), 0
    for _ in range(trials):
        odds = [MODELS[model](chance) for _ in range(rows)]
        kept = 1 - drop * rows / sum(odds)
        later = [[odd * kept for odd in odds], *[odds] * (cells - 1)]
        gates = judge_drops([(drawn(odds, chance), drawn(now, chance)) for now in later])
        failed += not all(gate.passed for gate in gates)
    return failed / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--drop", type=float, default=0.12)
    parser.add_argument("--cells", type=int, default=1)
    given = parser.parse_args()
    print(f"{'model':32} unchanged  dropped")
    for model in MODELS:
        same, worse = (
            failure_rate(model, drop, given.trials, given.rows, given.cells)
            for drop in (0, given.drop)
        )
        print(f"{model:32} {same:9.1%} {worse:8.1%}", flush=True)


if __name__ == "__main__":
    main()
