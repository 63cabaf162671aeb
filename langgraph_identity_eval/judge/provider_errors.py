"""What a provider's error says in its fields: whether to ask again, when, and what was billed all the same."""

import contextlib
import random
import time
from email.utils import parsedate_to_datetime
from typing import Any

from .._util.errors import is_transient
from .._util.releases import ModelError, ModelInvalidRequestError, ModelRefusalError
from ..schema.transcript import Usage

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


def body_of(error: BaseException | None) -> dict[str, Any]:
    """The JSON that the server sent. A client also raises on answers that came with the status 200."""
    while error is not None:
        with contextlib.suppress(Exception):  # no response, or one that is not JSON
            details = getattr(error, "details", None)  # Gemini's client keeps the body here
            return dict(details if isinstance(details, dict) else error.response.json())  # type: ignore[attr-defined]
        error = error.__cause__
    return {}


def reported_error(error: BaseException | None) -> dict[str, Any]:
    """The `error` object of that body."""
    reported = body_of(error).get("error")
    return reported if isinstance(reported, dict) else {}


def _status_of(error: BaseException) -> int | None:
    """OpenRouter answers 200, and gives the real status in the body."""
    given = getattr(error, "status_code", None), reported_error(error).get("code")
    return next((status for status in given if isinstance(status, int) and status >= 400), None)


def _google_details(error: BaseException | None, key: str) -> list[Any]:
    details = reported_error(error).get("details")
    return [one[key] for one in details if isinstance(one, dict) and key in one] if isinstance(details, list) else []


def _has_no_quota(error: BaseException) -> bool:
    """It comes as a 429, like a rate limit, and no wait of ours outlasts it."""
    reported = reported_error(error)
    quotas = [str(one.get("quotaId")) for violations in _google_details(error, "violations") for one in violations]
    return "insufficient_quota" in (reported.get("code"), reported.get("type")) or any("PerDay" in q for q in quotas)


def is_rejection(error: BaseException) -> bool:
    """Whether the provider turned the request down, and would do so again."""
    if _has_no_quota(error):
        return True
    if status := _status_of(error):
        return status < 500 and status not in (408, 409, 429)
    return isinstance(error, ModelError) and not error.is_retryable and not isinstance(error, ModelRefusalError)


def is_bad_request(error: BaseException) -> bool:
    """Whether the provider refused the request itself, so that asking again cannot help."""
    return isinstance(error, ModelInvalidRequestError) or _status_of(error) in (400, 422)


def is_outage(error: BaseException) -> bool:
    """Whether a wait may help."""
    return not is_rejection(error) and bool(isinstance(error, TimeoutError) or _status_of(error) or is_transient(error))


def is_unreachable(error: BaseException | None) -> bool:
    """Whether no connection could be made, as with a wrong address or a server that was not started."""
    while error is not None:
        if type(error).__name__ in ("ConnectError", "ClientConnectorError", "ConnectionRefusedError"):
            return True
        error = error.__cause__ or error.__context__
    return False


def pause_after(failures: int, error: Exception | None = None) -> float:
    """Seconds to back off: what the provider asked for, or twice as long after each failure in a row."""
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    asked = str(next(iter(_google_details(error, "retryDelay")), header))
    seconds = _FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 10) * random.uniform(0.5, 1.5)
    try:
        seconds = float(asked.removesuffix("s"))
    except ValueError:
        with contextlib.suppress(ValueError):
            seconds = parsedate_to_datetime(asked).timestamp() - time.time()
    return max(0, min(seconds, _LONGEST_PAUSE_SECONDS))


def billed_despite(error: BaseException) -> Usage | None:
    """What was used by an answer that the client raised on, such as one that was cut off."""
    completion = getattr(error, "completion", None)  # a streamed answer has no body to read again
    body = completion.model_dump() if completion else body_of(error)
    if not isinstance(used := body.get("usage"), dict):
        return None
    return Usage(
        model=str(body.get("model") or ""),
        input_tokens=used.get("prompt_tokens") or used.get("input_tokens") or 0,
        output_tokens=used.get("completion_tokens") or used.get("output_tokens") or 0,
    )
