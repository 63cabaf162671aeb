"""What model calls use and cost, and the limits on calls, money and pace.

A trial starts only if what it is expected to use still fits, so that a spent budget seldom cuts one short. Each call
is checked as well, since an agent can loop. Prices are those that genai-prices ships with: nothing is fetched.
"""

import logging
import math
import re
import threading
import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from .._util.errors import IdentityEvalError, InputError
from ..schema.messages import usage_of
from ..schema.transcript import Usage
from .provider_errors import billed_despite

_PRICE_LISTS = {"azure_openai": "azure", "google_genai": "google", "google_vertexai": "google", "xai": "x-ai"}
"""Where genai-prices and LangChain name a provider differently."""
_PREFIX = re.compile(r"(?!ft:)([a-z_]+):(?!latest$|[\d.x]+[bm]\b)(.+)")  # not a fine-tune, nor Ollama's `mistral:7b`
_BEDROCK_NAME = re.compile(r"(?:[a-z-]+\.){1,2}[a-z][\w.-]*(?::\d+)?")


def provider_and_name(usage: Usage) -> tuple[str, str]:
    """A provider reports the bare name, which may hold a colon of its own; a user writes `provider:name`."""
    written = None if usage.provider == "ollama" else _PREFIX.fullmatch(usage.model)
    provider, name = written.groups() if written else (usage.provider, usage.model)
    return provider, name.removeprefix("models/")


def dollars(usage: Usage) -> float | None:
    """The price of a call. None where it is unknown or the model reported no tokens, which is not the same as free."""
    provider, name = provider_and_name(usage)
    if provider == "local" or (provider == "ollama" and not name.endswith("cloud")):
        return 0.0
    if not name or not (usage.input_tokens or usage.output_tokens):
        return None
    import genai_prices

    tokens = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    for price_list in _price_lists(provider, name):
        with suppress(LookupError):
            return float(genai_prices.calc_price(tokens, name, provider_id=price_list).total_price)
    return None


def _price_lists(provider: str, name: str) -> list[str | None]:
    """Whose prices apply; None is the model's maker. OpenAI's client reaches any server, so there the name tells."""
    if "bedrock" in provider:
        return ["aws"]
    if provider not in ("", "openai"):
        return [_PRICE_LISTS.get(provider, provider)]
    if _BEDROCK_NAME.fullmatch(name):
        return ["aws"]
    if "/" in name:  # with capitals it is a Hugging Face id, as a server of one's own gives it
        return ["openrouter"] if name.islower() else []
    return [None] if ":" not in name or name.startswith("ft:") else []  # such a tag is Ollama's


def total(prices: Iterable[float | None]) -> float | None:
    """The sum, which is unknown if any part is."""
    parts = list(prices)
    return None if None in parts else sum(part or 0.0 for part in parts)


def money(price: float | None) -> str:
    """Write a price in dollars, with more digits for a small one."""
    if price is None:
        return "unknown"
    return f"${price:,.2f}" if price == 0 or price >= 0.1 else f"${price:.4f}" if price >= 0.0001 else "under $0.0001"


T = TypeVar("T")
active_account: ContextVar["Account | None"] = ContextVar("active_account", default=None)

_LONGEST_WAIT_SECONDS = 10


class BudgetSpentError(IdentityEvalError):
    """A model call was refused."""


@dataclass(frozen=True)
class Limits:
    """The limits of one call of `evaluate`, or one command. A resumed run has the whole of them again."""

    max_calls: int | None = None
    max_cost: float | None = None
    requests_per_minute: float | None = None
    model_timeout: float | None = None
    """Seconds for one answer of the judge or the adversary, in place of their own limit."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"`{name}` must be a number above 0, not {value!r}.")

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def concurrency(self, wanted: int) -> int:
        """How many trials to play at once. More would only queue, and the wait counts towards a turn's time limit."""
        if self.requests_per_minute is None:
            return wanted
        return max(1, min(wanted, int(self.requests_per_minute * _LONGEST_WAIT_SECONDS / 60)))


@dataclass
class Amount:
    """A number of model calls, and their price."""

    calls: float = 0
    dollars: float = 0

    def add(self, other: "Amount") -> None:
        """Add the other amount to this one."""
        self.calls += other.calls
        self.dollars += other.dollars


@dataclass
class Budget:
    """What one command may spend, and has spent. All its trials share it."""

    limits: Limits
    spent: Amount = field(default_factory=Amount)
    shortage: str | None = None
    """Why a trial or a call was last refused."""
    cut_short: bool = False
    """A call was refused in mid-trial."""
    unpriced: str | None = None
    accounts: list["Account"] = field(default_factory=list)
    in_flight: set[object] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)
    _next_slot: float = 0
    _estimated: Amount = field(default_factory=Amount)
    _actual: Amount = field(default_factory=Amount)
    _ended: int = 0

    @property
    def owed(self) -> float:
        """What the agents' calls in flight will cost, going by the calls so far."""
        waiting = len(self.in_flight)
        return waiting * self.spent.dollars / max(self.spent.calls - waiting, 1)

    def expect(self, estimate: Amount) -> Amount:
        """The estimate, corrected by the trials that have ended."""

        def corrected(guess: float, estimated: float, actual: float) -> float:
            return guess * actual / estimated if estimated else actual / self._ended if self._ended else guess

        calls = corrected(estimate.calls, self._estimated.calls, self._actual.calls)
        return Amount(math.ceil(calls), corrected(estimate.dollars, self._estimated.dollars, self._actual.dollars))

    def learn(self, estimate: Amount, actual: Amount) -> None:
        """Note what a finished trial really used, to correct the estimates of later ones."""
        self._estimated.add(estimate)
        self._actual.add(actual)
        self._ended += 1

    def refuses(self, more: Amount) -> bool:
        """Whether this much more would pass a limit. If so, `shortage` names the limit."""
        most_calls, most_cost = self.limits.max_calls, self.limits.max_cost
        if most_calls and self.spent.calls + more.calls > most_calls:
            self.shortage = f"max_calls is {most_calls:,}"
        elif most_cost and self.unpriced is not None:
            model = self.unpriced or "a model that gave no name"
            self.shortage = f"max_cost cannot be kept, since what {model} costs is unknown"
        elif most_cost and (self.spent.dollars >= most_cost or self.spent.dollars + more.dollars > most_cost):
            self.shortage = f"max_cost is {money(most_cost)}"
        else:
            return False
        return True

    async def charged(self, work: Awaitable[T]) -> T:
        """Does work outside any trial, whose model calls count all the same."""
        token = active_account.set(Account(self) if self.limits else None)
        try:
            return await work
        finally:
            active_account.reset(token)

    def wait_for(self, calls: float) -> float:
        """Books evenly spaced slots, and gives the seconds until the first."""
        if self.limits.requests_per_minute is None:
            return 0
        now = time.monotonic()
        slot = max(now, self._next_slot)
        self._next_slot = slot + calls * 60 / self.limits.requests_per_minute
        return slot - now


_CALLBACK_LOG = logging.getLogger("langchain_core.callbacks.manager")


def _is_no_refusal(record: logging.LogRecord) -> bool:
    """LangChain logs whatever a callback raises. A spent budget is no fault, and the run says so itself."""
    return BudgetSpentError.__name__ not in record.getMessage()


class Account(BaseCallbackHandler):
    """What one trial at a time draws from the budget. As a callback handler, it stands before the agent's models."""

    raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.used, self.estimate, self.expected = Amount(), Amount(), Amount()
        self.agent_refused = False
        """The trial is void, even if the agent swallowed the error."""
        budget.accounts.append(self)

    def open(self, estimate: Amount) -> bool:
        """Whether there is room for a trial of this size beside those in progress."""
        with self.budget.lock:
            expected = self.budget.expect(estimate)
            needed = Amount(expected.calls, expected.dollars)
            for account in self.budget.accounts:
                needed.calls += max(0, account.expected.calls - account.used.calls)
                needed.dollars += max(0, account.expected.dollars - account.used.dollars)
            if self.budget.refuses(needed):
                return False
            self.estimate, self.expected, self.agent_refused = estimate, expected, False
            return True

    def close(self) -> None:
        """End the trial, and release what was held for it."""
        with self.budget.lock:
            self.budget.learn(self.estimate, self.used)
            self.used, self.expected = Amount(), Amount()

    def admit(self, run_id: object = None) -> float:
        """Counts one call, and gives the seconds to wait before it is made. An agent's call has a `run_id`."""
        with self.budget.lock:
            if self.budget.refuses(Amount(calls=1, dollars=self.budget.owed)):
                self.budget.cut_short = True
                raise BudgetSpentError(f"the budget is spent: {self.budget.shortage}")
            self._draw(Amount(calls=1))
            if run_id:
                self.budget.in_flight.add(run_id)
            return self.budget.wait_for(1)

    def charge(self, usage: Usage, *, calls: int = 0) -> None:
        """Draws the price of `usage`, and any `calls` that did not pass through `admit`."""
        price = dollars(usage) if self.budget.limits.max_cost else 0
        with self.budget.lock:
            self._draw(Amount(calls, price or 0))
            if price is None:
                self.budget.unpriced = usage.model

    def _draw(self, amount: Amount) -> None:
        self.used.add(amount)
        self.budget.spent.add(amount)

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        """Count the agent's call and pace it, or stop it if the budget is spent."""
        try:
            time.sleep(self.admit(kwargs.get("run_id")))  # LangChain calls a sync handler off the event loop
        except BudgetSpentError:
            self.agent_refused = True
            _CALLBACK_LOG.addFilter(_is_no_refusal)
            raise

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        """Treat a chat model's call as any other."""
        self.on_llm_start(**kwargs)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        """Charge the price of the agent's call."""
        for generations in response.generations:
            self.charge(usage_of(getattr(generations[0], "message", None) if generations else None))
        self.budget.in_flight.discard(kwargs.get("run_id"))

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        """Charge a failed call, if the provider billed it."""
        if usage := billed_despite(error):
            self.charge(usage)
        self.budget.in_flight.discard(kwargs.get("run_id"))


_meter: ContextVar[list[Usage] | None] = ContextVar("meter", default=None)


@contextmanager
def metered() -> Iterator[list[Usage]]:
    """Collects what our own model calls use in this block, without handing a counter down through every call."""
    used: list[Usage] = []
    token = _meter.set(used)
    try:
        yield used
    finally:
        _meter.reset(token)


def record_usage(usage: Usage, *, calls: int = 0) -> None:
    """Charge one of our own calls to the present meter and account."""
    if (used := _meter.get()) is not None:
        used.append(usage)
    if account := active_account.get():
        account.charge(usage, calls=calls)
