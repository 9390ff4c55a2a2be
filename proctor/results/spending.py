"""A cell's tokens and costs, added up one record at a time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from proctor.core.record import Manifest, Record, Spent, Usage
from proctor.core.summary import Cost, Spending
from proctor.results import cost

_TOKENS = ("prompt_tokens", "completion_tokens", "reasoning_tokens", "total_tokens")


@dataclass
class _Account:
    counts: Counter[str] = field(default_factory=Counter)
    costs: list[float | None] = field(default_factory=list)


class CellSpending:
    """The order in which it is given records changes no figure."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._accounts: dict[tuple[str, str], _Account] = defaultdict(_Account)
        self._tokens: Counter[str] = Counter()
        self._judge_tokens: Counter[str] = Counter()
        self._sources: set[str] = set()
        self._answers: list[float | None] = []
        self._with_usage = self._with_cost = self._unmetered = 0
        self._unpriced: set[str] = set()
        self._overhead = cost.known_sum(map(self._enter, manifest.overhead))

    def add(self, record: Record) -> None:
        self._tokens.update(_known(record.token_usage))
        self._with_usage += record.token_usage.completion_tokens is not None
        for call in record.judge_calls:
            self._judge_tokens.update(_known(call.usage))
        self._answers.append(cost.answer_cost(record, self._manifest))
        paid = [
            (spent.role, self._enter(spent)) for spent in cost.spending_of(record, self._manifest)
        ]
        self._with_cost += any(role != "judge" and amount is not None for role, amount in paid)

    def _enter(self, spent: Spent) -> float | None:
        account = self._accounts[spent.role, spent.model]
        account.counts.update(_known(spent.usage), requests=spent.requests, reused=spent.reused)
        account.costs.append(paid := cost.cost_of(spent, self._manifest.prices))
        self._unmetered += spent.unmetered
        if paid is None and spent.requests:
            self._unpriced.add(spent.model)
        elif paid is not None and spent.role != "judge":
            by_provider = paid == spent.usage.cost or spent.reused_usage.cost is not None
            self._sources.add("provider" if by_provider else "prices")
        return paid

    def _unknown(self) -> list[str]:
        cut, kills = self._unmetered, self._manifest.kills
        found = [f"some requests to {model}" for model in sorted(self._unpriced) if self._sources]
        found += [f"{cut:,} request{'s' * (cut > 1)} cut off before a count of tokens"] * (cut > 0)
        return found + [f"requests in flight at {kills:,} kill{'s' * (kills > 1)}"] * (kills > 0)

    def tokens(self) -> dict[str, float | None]:
        counted = self._with_usage
        mean = self._tokens["completion_tokens"] / counted if counted else None
        sums = {name: self._tokens.get(name) for name in (*_TOKENS, "cached_tokens")}
        return {**sums, "attempts_counted": counted, "mean_completion_tokens": mean}

    def judge_tokens(self) -> dict[str, int | None]:
        return {name: self._judge_tokens.get(name) for name in _TOKENS}

    def cost(self) -> Cost:
        def paid(*roles: str) -> float | None:
            accounts = (account for (role, _), account in self._accounts.items() if role in roles)
            return cost.known_sum(each for account in accounts for each in account.costs)

        return {
            "total": paid("model", "app", "helper"),
            "source": " and ".join(sorted(self._sources, reverse=True)) or None,
            "attempts_counted": self._with_cost,
            "judge": paid("judge"),
            "with_judge": paid("model", "app", "helper", "judge"),
            "answers": cost.known_sum(self._answers),
            "overhead": self._overhead,
            "unknown": self._unknown(),
        }

    def by_model(self) -> list[Spending]:
        order = ("model", "app", "helper", "judge")
        return [
            {
                "role": role,
                "model": model,
                "requests": account.counts["requests"],
                "reused": account.counts["reused"],
                "prompt_tokens": account.counts.get("prompt_tokens"),
                "cached_tokens": account.counts.get("cached_tokens"),
                "completion_tokens": account.counts.get("completion_tokens"),
                "cost": cost.known_sum(account.costs),
            }
            for (role, model), account in sorted(
                self._accounts.items(), key=lambda entry: (order.index(entry[0][0]), entry[0][1])
            )
        ]


def _known(usage: Usage) -> dict[str, int]:
    counts = {name: getattr(usage, name) for name in (*_TOKENS, "cached_tokens")}
    counts["completion_tokens"] = usage.output_tokens
    return {name: count for name, count in counts.items() if count is not None}
