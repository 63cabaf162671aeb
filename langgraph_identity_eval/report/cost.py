"""What a run's model calls used, and their price."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from .._util.text import plural
from ..judge.budget import dollars, money
from ..schema.results import Results
from ..schema.section import Cell, Section
from ..schema.transcript import Usage

_FIRST_ROLES = ("agent", "adversary", "judge")
_COLUMNS = ("Role", "Model", "Calls", "Tokens in", "Tokens out", "Cost")
_NOTE = "From the tokens that each model reported for the saved trials. Discounts for cached input are left out."

_Calls = Counter[tuple[int, int, str]]
"""The number of calls, by their tokens in, tokens out and provider."""


def cost_sections(results: Results) -> list[Section]:
    """Build the table of calls, tokens and price for each role and model."""
    by_row: dict[tuple[str, str], _Calls] = defaultdict(Counter)
    for trial in results.trials:
        for role, usage in trial.usage():
            by_row[role, usage.model][usage.input_tokens, usage.output_tokens, usage.provider] += usage.calls
    if not any(model for _, model in by_row):
        return []

    rows: list[list[Cell | str]] = []
    prices = []
    for role, model in sorted(by_row, key=_row_order):
        calls = by_row[role, model]
        price = _price_of(model, calls)
        prices.append(price)
        tokens_in = sum(tokens * count for (tokens, _, _), count in calls.items())
        tokens_out = sum(tokens * count for (_, tokens, _), count in calls.items())
        figures = [f"{calls.total():,}", f"{tokens_in:,}", f"{tokens_out:,}", money(price)]
        rows.append([role, model or "(not reported)", *figures])
    return [Section("cost", "Cost", _price_in_words(prices), list(_COLUMNS), rows, [_NOTE])]


def cost_in_words(used: Sequence[Usage]) -> str:
    """Say what some model calls used and cost, for work that has no trials."""
    if not used:
        return "No model call was seen, so the cost is unknown."
    calls = plural(sum(usage.calls for usage in used), "model call")
    tokens_in = sum(usage.input_tokens for usage in used)
    tokens_out = sum(usage.output_tokens for usage in used)
    price = _price_in_words([dollars(usage) for usage in used])
    return f"It took {calls}, with {tokens_in:,} tokens in and {tokens_out:,} out. {price}"


def _row_order(row: tuple[str, str]) -> tuple[int, str]:
    role, model = row
    rank = _FIRST_ROLES.index(role) if role in _FIRST_ROLES else len(_FIRST_ROLES)
    return rank, model


def _price_of(model: str, calls: _Calls) -> float | None:
    """Add up the price of one model's calls, or return None if any is unknown.

    Equal calls are priced once. Sums of tokens are not priced, since a long prompt can cost more for each token.
    """
    total = 0.0
    for (tokens_in, tokens_out, provider), count in calls.items():
        price = dollars(Usage(model=model, provider=provider, input_tokens=tokens_in, output_tokens=tokens_out))
        if price is None:
            return None
        total += price * count
    return total


def _price_in_words(prices: Sequence[float | None]) -> str:
    known = sum(price or 0 for price in prices)
    if None not in prices:
        return f"{money(known)} at list prices."
    if known:
        return f"At least {money(known)}: some prices are unknown."
    return "The prices are unknown."
