"""What replies cost: the provider's own figure or their tokens at the given prices, if more."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from proctor.core.errors import ProctorError
from proctor.core.record import Manifest, Prices, Record, Spent, Usage
from proctor.options import Option, Options
from proctor.options.model import JUDGE_MODEL, MODEL
from proctor.options.models import helper_names, options_of
from proctor.options.prices import OF_JUDGE, OF_MODEL
from proctor.store import old_runs

PriceList = Mapping[str, Prices]
"""By the model's name in the run. A judge is `judge:NAME`, since it may be priced apart."""


def prices_of(options: Options, model_name: str = "") -> dict[str, Prices]:
    """The prices that were given for one evaluated model, the helper models and the judge."""
    own = options_of(options, model_name)
    found = {
        **{name: given(options_of(options, name), OF_MODEL) for name in helper_names(options)},
        f"judge:{own[JUDGE_MODEL]}": given(own, OF_JUDGE),
        model_name or own[MODEL]: given(own, OF_MODEL),
    }
    return {name: prices for name, prices in found.items() if prices != Prices()}


def given(options: Options, fields: Mapping[str, Option[float | None]]) -> Prices:
    """The prices that these options give. `fields` is `OF_MODEL` or `OF_JUDGE`."""
    return Prices(**{field: options[option] for field, option in fields.items()})


def reprice(manifest: Manifest, options: Options) -> None:
    """Put the prices of a command line in place of those that the run was given."""
    judge = f"judge:{manifest.settings.get(JUDGE_MODEL.key)}"
    for name, fields in ((name_of(manifest), OF_MODEL), (judge, OF_JUDGE)):
        if changes := {field: options[o] for field, o in fields.items() if o in options}:
            prices = replace(manifest.prices.get(name, Prices()), **changes)
            if None in (prices.input, prices.output):
                raise ProctorError(
                    f"A cost needs both --{fields['input'].name} and --{fields['output'].name}."
                )
            manifest.prices[name] = prices


def name_of(manifest: Manifest) -> str:
    """What the run calls the cell's model."""
    return manifest.model_name or manifest.model


def priced(usage: Usage, prices: Prices | None) -> float | None:
    """What the tokens cost, or None if the provider did not say and a price or count is unknown."""
    if prices is None or prices.input is None or prices.output is None:
        return usage.cost
    if usage.prompt_tokens is None or usage.output_tokens is None:
        return usage.cost
    cached = min(usage.cached_tokens or 0, usage.prompt_tokens)
    written = min(usage.cache_write_tokens or 0, usage.prompt_tokens - cached)
    at_prices = (
        (usage.prompt_tokens - cached - written) * prices.input
        + cached * (prices.input if prices.cached_input is None else prices.cached_input)
        + written * (prices.input if prices.cache_write is None else prices.cache_write)
        + usage.output_tokens * prices.output
    ) / 1e6
    return max(at_prices, usage.cost or 0.0)


def cost_of(spent: Spent, prices: PriceList) -> float | None:
    """What one model's new replies to a row cost. Reused ones are free."""
    own = prices.get(f"{spent.role}:{spent.model}") or prices.get(spent.model)
    if spent.reused and spent.usage == Usage():
        # A run that knows no cost must not seem to have one of 0.
        return None if priced(spent.reused_usage, own) is None else 0.0
    return priced(spent.usage, own)


def answer_cost(record: Record, manifest: Manifest) -> float | None:
    """What the attempt that counts cost, whether its replies were paid for now or reused."""
    prices = manifest.prices
    if not any(exchange.helper or exchange.app_model for exchange in record.exchanges):
        return priced(record.token_usage, prices.get(name_of(manifest)))
    return known_sum(
        priced(
            exchange.usage, prices.get(exchange.helper or exchange.app_model or name_of(manifest))
        )
        for exchange in record.exchanges
    )


def spending_of(record: Record, manifest: Manifest) -> list[Spent]:
    """The row's spending, with each model under the name by which the cell prices it."""
    return [
        # A row has one evaluated model, whatever name its endpoint knows it by.
        replace(spent, model=name_of(manifest)) if spent.role == "model" else spent
        for spent in old_runs.spending(record)
    ]


def record_cost(record: Record, manifest: Manifest) -> float | None:
    """All that was paid for a row: replaced attempts, helper models and judges included."""
    return known_sum(cost_of(spent, manifest.prices) for spent in spending_of(record, manifest))


def tokens_spent(record: Record) -> int:
    """All the tokens that were paid for on a row. Reused replies are free."""
    spending = old_runs.spending(record)
    counted = sum(spent.usage.total_tokens or 0 for spent in spending)
    if counted or not any(spent.requests for spent in spending):
        return counted
    # Where a provider reports no usage, four characters stand for a token.
    texts = (record.problem, record.raw_output, record.facts.get("raw_reasoning", ""))
    return sum(map(len, texts)) // 4


def added_up(spending: Iterable[Spent]) -> list[Spent]:
    """The paid requests, with one entry for each role and model."""
    totals: dict[tuple[str, str], Spent] = {}
    for spent in spending:
        total = totals.setdefault(
            (spent.role, spent.model), Spent(role=spent.role, model=spent.model)
        )
        total.requests, total.usage = total.requests + spent.requests, total.usage + spent.usage
    return list(totals.values())


def known_sum(costs: Iterable[float | None]) -> float | None:
    """The sum of those that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    return math.fsum(known) if known else None
