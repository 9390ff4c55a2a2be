"""How often the leaderboard ranks equal models apart, and how often it finds a better one.

    python bench/rank_simulation.py [--trials 2000] [--models 5] [--lead 0.15]

Every model's results are drawn afresh in every trial and ranked by the leaderboard's own code.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

from proctor.core.record import DatasetInfo, Manifest, Record
from proctor.results.compare import Results
from proctor.results.leaderboard import ranks
from proctor.store import Cell

CASES = {
    # Each benchmark's rows and samples, and whether it gives partial credit.
    "100 rows": [(100, 1, False)],
    "30 rows of 4 samples": [(30, 4, False)],
    "40 rows with partial credit": [(40, 1, True)],
    "three benchmarks of 15, 30 and 200 rows": [(15, 1, False), (30, 1, False), (200, 1, False)],
}


def drawn(
    name: str, odds: Sequence[float], samples: int, partial: bool, chance: random.Random
) -> Results:
    dataset = DatasetInfo(fingerprint=name)
    manifest = Manifest(cell=name, benchmark_name=name, agent_name="direct_llm", dataset=dataset)
    manifest.plan([str(row) for row in range(len(odds))], samples)
    results = Results(Cell(Path("run", name), manifest))
    for row, odd in enumerate(odds):
        for _ in range(samples):
            parts = 5 if partial else 1
            score = sum(chance.random() < odd for _ in range(parts)) / parts
            results.add(Record(task_id=str(row), score_status="valid_scored", score=score))
    return results


def trial_ranks(case: str, trials: int, models: int = 5, lead: float = 0) -> list[list[int]]:
    """The ranks in each trial. The first model's true accuracy is `lead` above the others'."""
    chance, found = random.Random(f"{case} {lead}"), []
    for _ in range(trials):
        entrants: list[list[Results]] = [[] for _ in range(models)]
        for number, (rows, samples, partial) in enumerate(CASES[case]):
            odds = [chance.uniform(0.1, 0.7) for _ in range(rows)]
            for model, entrant in enumerate(entrants):
                own = [odd + lead * (model == 0) for odd in odds]
                entrant.append(drawn(str(number), own, samples, partial, chance))
        found.append([worst for _, worst in ranks(entrants)])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--models", type=int, default=5)
    parser.add_argument("--lead", type=float, default=0.15)
    given = parser.parse_args()
    print(f"{'case':42} equal, but parted  parted if one leads")
    for case in CASES:
        same, led = (
            sum(max(each) > 1 for each in trial_ranks(case, given.trials, given.models, lead))
            / given.trials
            for lead in (0, given.lead)
        )
        print(f"{case:42} {same:17.1%} {led:20.1%}", flush=True)


if __name__ == "__main__":
    main()
