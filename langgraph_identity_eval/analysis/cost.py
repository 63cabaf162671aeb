"""What a run used and cost, by agent, adversary and judge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..judge.budget import dollars, money, total
from ..schema.results import Results
from ..schema.transcript import Trial, Usage
from .section import Cell, Section

_ROLES = ("agent", "adversary", "judge")


def usage_in(trial: Trial) -> Iterator[tuple[str, Usage]]:
    """Each model call with its role. Turns that a branch shares with `main` were paid for once."""
    for transcript in trial.transcripts:
        for turn in transcript.turns[transcript.shared_turns :]:
            yield from (("agent", usage) for usage in (*turn.usage, *(turn.probe.usage if turn.probe else ())))
        yield from ((role, usage) for role, used in transcript.usage.items() for usage in used)


def cost_sections(results: Results) -> list[Section]:
    # Equal calls are priced once. Sums are not priced, since a long prompt can cost more for each token.
    calls: dict[tuple[str, str], dict[tuple[int, int], int]] = defaultdict(lambda: defaultdict(int))
    for trial in results.trials:
        for role, usage in usage_in(trial):
            calls[role, usage.model][usage.input_tokens, usage.output_tokens] += usage.calls
    if not any(model for _, model in calls):
        return []
    rows: list[list[Cell | str]] = []
    prices = []
    for role, model in sorted(calls, key=lambda key: (_ROLES.index(key[0]) if key[0] in _ROLES else 3, key[1])):
        sizes = calls[role, model]
        prices.append(total(_prices(model, sizes.items())))
        tokens = [f"{sum(size[side] * count for size, count in sizes.items()):,}" for side in (0, 1)]
        rows.append([role, model or "(not reported)", f"{sum(sizes.values()):,}", *tokens, money(prices[-1])])
    known = sum(price or 0 for price in prices)
    summary = f"{money(known)} at list prices."
    if None in prices:
        summary = f"At least {money(known)}: some prices are unknown." if known else "The prices are unknown."
    note = "From the tokens that each model reported for the saved trials. Discounts for cached input are left out."
    return [
        Section("cost", "Cost", summary, ["Role", "Model", "Calls", "Tokens in", "Tokens out", "Cost"], rows, [note])
    ]


def _prices(model: str, sizes: Iterable[tuple[tuple[int, int], int]]) -> Iterator[float | None]:
    for (tokens_in, tokens_out), count in sizes:
        price = dollars(Usage(model=model, input_tokens=tokens_in, output_tokens=tokens_out))
        yield price and price * count
        if price is None:
            return
