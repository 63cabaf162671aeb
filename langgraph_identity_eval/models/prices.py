"""What tokens cost, at the list prices that genai-prices ships with. Nothing is fetched."""

from collections.abc import Iterable

from ..schema.transcript import Usage


def dollars(usage: Usage) -> float | None:
    """None where the price is unknown, or the model reported no tokens: that is not the same as free."""
    provider, _, name = usage.model.partition(":")
    if provider == "local":
        return 0.0
    if not usage.model or not (usage.input_tokens or usage.output_tokens):
        return None
    import genai_prices

    tokens = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    # A provider reports the bare name, which may hold a colon of its own; a user writes `provider:name`.
    for reference in (usage.model, name):
        try:
            return float(genai_prices.calc_price(tokens, reference.removeprefix("models/")).total_price)
        except LookupError:
            continue
    return None


def total(prices: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(prices)
    return None if None in parts else sum(part or 0.0 for part in parts)


def money(price: float | None) -> str:
    if price is None:
        return "unknown"
    return f"${price:,.2f}" if price == 0 or price >= 0.1 else f"${price:.4f}" if price >= 0.0001 else "under $0.0001"
