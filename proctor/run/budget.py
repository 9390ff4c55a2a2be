"""Holding a run to `--max-cost` and `--token-budget`, over all its sessions."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable

from proctor.core.record import Manifest, Record
from proctor.options import Option, Options
from proctor.options.model import REPLAY
from proctor.options.run import MAX_COST, TOKEN_BUDGET
from proctor.results import cost
from proctor.results.figures import number
from proctor.run.plan import SavedRow


class Meter:
    """What has been spent in one unit, and what an attempt of each cell takes."""

    def __init__(self, option: Option[float | None] | Option[int | None], options: Options) -> None:
        self._flag = f"--{option.name}"
        self.cap: float | None = None if options[REPLAY] else options[option.name]
        self.spent: float = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def learn(self, cell: str, amount: float) -> None:
        self._sums[cell] += amount
        self._counts[cell] += 1

    def knows(self, cell: str) -> bool:
        return self._counts[cell] > 0

    def mean(self, cell: str) -> float:
        return self._sums[cell] / (self._counts[cell] or 1)

    def fits(self, cell: str, in_flight: Counter[str]) -> bool:
        if self.cap is None:
            return True
        if in_flight[cell] and not self.knows(cell):
            return False
        coming = sum(count * self.mean(name) for name, count in in_flight.items())
        return self.spent + coming + self.mean(cell) <= self.cap * (1 + 1e-9)

    def reached(self, cell: str = "") -> str:
        more = f", and an attempt takes about {number(self.mean(cell))}" if cell else ""
        return (
            f"The {self._flag} of {number(self.cap)} is reached: {number(self.spent)} is "
            f"spent{more}. Raise it to go on."
        )


class Budget:
    """Lets an attempt start only if it and those in flight should fit, going by each cell's mean.

    Until a cell has shown what an attempt takes, it has one in flight at a time.
    """

    def __init__(self, options: Options) -> None:
        self.money, self.tokens = Meter(MAX_COST, options), Meter(TOKEN_BUDGET, options)
        self.capped = [meter for meter in (self.money, self.tokens) if meter.cap is not None]
        self.unpriced: dict[str, None] = {}
        """The judges and helper models whose replies have no cost to count."""
        self._in_flight: Counter[str] = Counter()
        self._unknown = ""
        self._changed = asyncio.Event()

    def add_earlier(self, manifest: Manifest, rows: Iterable[SavedRow]) -> None:
        for row in rows:
            for meter, amount in ((self.money, row.cost), (self.tokens, row.tokens)):
                if amount:
                    meter.spent += amount
                    meter.learn(manifest.cell, amount)
        for spent in manifest.overhead:
            self.add(cost.cost_of(spent, manifest.prices) or 0.0, spent.usage.total_tokens or 0)

    def add(self, paid: float, tokens: int) -> None:
        self.money.spent += paid
        self.tokens.spent += tokens

    async def admit(self, cell: str) -> str:
        """Wait for room, and give "". Or give the reason why there will be none."""
        while not (reason := self.used_up()):
            full = [meter for meter in self.capped if not meter.fits(cell, self._in_flight)]
            if not full:
                self._in_flight[cell] += 1
                return ""
            if not self._in_flight.total():
                return full[0].reached(cell)
            self._changed.clear()
            await self._changed.wait()
        return reason

    def used_up(self) -> str:
        spent = (meter.reached() for meter in self.capped if meter.spent >= (meter.cap or 0))
        return next(spent, self._unknown)

    def release(self, cell: str) -> None:
        self._in_flight[cell] -= 1
        self._changed.set()

    def learn(self, record: Record, manifest: Manifest, paid: float, tokens: int) -> None:
        """Note what a new attempt took. One that only reused replies shows nothing."""
        asked = any(e.completed and not e.reused_from for e in record.exchanges)
        if not (self.capped and (asked or record.facts.get("no_model"))):
            return
        self.tokens.learn(record.cell, tokens)
        if self.money.cap is None:
            return
        prices, spending = manifest.prices, cost.spending_of(record, manifest)
        unknown = [s for s in spending if s.requests and cost.cost_of(s, prices) is None]
        self.unpriced |= dict.fromkeys(spent.model for spent in unknown if spent.role != "model")
        if not asked or any(spent.role == "model" and spent not in unknown for spent in spending):
            self.money.learn(record.cell, paid)
        elif self.money.knows(record.cell):
            self.money.spent += self.money.mean(record.cell)
        else:
            self._unknown = (
                f"--max-cost cannot be kept, because the cost of {cost.name_of(manifest)}'s "
                "replies is unknown. Give --price-input and --price-output, and check that the "
                "provider reports tokens. Or use --token-budget."
            )
