"""What each of the API's errors means for a session."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

import anthropic
import httpx2

from sojourn.core.setbacks import Cause, Setback

LONGEST_RETRY_AFTER = 86_400

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_REMEDIES = {
    401: "Check the API key on the workers",
    402: "Check the account's billing",
    403: "Check what the API key is allowed to use",
    404: "Check the model's name",
}
# These have no error code, so their wording is all that there is to go by.
_TOO_LONG = re.compile(r"(prompt|input) is too long(?:: \d+ tokens > (\d+))?|exceeds? (the )?context", re.I)
_OUT_OF_MONEY = re.compile(r"usage limit|spend limit|credit balance", re.I)
_BAD_THINKING = re.compile(r"`(redacted_)?thinking` block", re.I)
_BAD_FILE = re.compile(r"\b(images?|pdf|document)\b", re.I)


def classify(error: Exception) -> Setback:
    if isinstance(error, anthropic.APIStatusError):
        return _classify_status(error)
    if isinstance(error, anthropic.APIConnectionError | httpx2.TransportError):
        return Setback(cause="transient", detail=f"The connection to the API failed: {error.__cause__ or error!r}")
    if _lacks_credentials(error):
        detail = f"The worker has no usable API key or credentials; set ANTHROPIC_API_KEY and restart it. ({error})"
        return Setback(cause="fault", detail=detail)
    return Setback(cause="garbled", detail=f"The API's reply could not be read: {error!r}.")


def was_never_served(error: Exception) -> bool:
    """Whether an attempt that failed before any of a reply arrived is certain to have cost nothing."""
    unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)
    return unsent or isinstance(error, anthropic.APIStatusError) or _lacks_credentials(error)


def _lacks_credentials(error: Exception) -> bool:
    # The SDK raises TypeError for a missing key, and RuntimeError or botocore's errors for AWS credentials.
    return isinstance(error, anthropic.CredentialsError) or (
        not isinstance(error, ValueError | anthropic.APIError)
        and bool(re.search("credentials|authentication", f"{error!r}", re.I))
    )


def _classify_status(error: anthropic.APIStatusError) -> Setback:
    # An error inside a stream arrives with status 200.
    status = _STATUS_OF_TYPE.get(error.type or "", 500) if error.status_code == 200 else error.status_code
    said, headers = str(error.api_message or error.message).rstrip("."), error.response.headers

    def setback(cause: Cause, remedy: str = "") -> Setback:
        then = f" {remedy}, then resume the session." if remedy else ""
        return Setback(cause=cause, detail=f"The API answered {status}: {said}.{then}")

    if "spend_limit" in (error.error_code or "") or (status == 400 and _OUT_OF_MONEY.search(said)):
        return setback("fault", "Raise the account's spend limit")
    if status in _REMEDIES:
        return setback("fault", _REMEDIES[status])
    if status in (408, 409, 429) or status >= 500 or headers.get("x-should-retry") == "true":
        if headers.get("x-should-retry") == "false":
            return setback("fault", "It asked not to be retried. See to the cause")
        return setback("transient").model_copy(update={"retry_after": _retry_after(headers)})
    if status == 413:
        return setback("too_long")
    if too_long := _TOO_LONG.search(said):
        return setback("too_long").model_copy(update={"context_tokens": too_long[2] and int(too_long[2])})
    if _BAD_THINKING.search(said):
        return setback("thinking")
    return setback("files" if _BAD_FILE.search(said) else "rejected")


def _retry_after(headers: httpx2.Headers) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return min(float(value), LONGEST_RETRY_AFTER)
    date = parsedate_tz(value)
    return date and min(max(0, mktime_tz(date) - time.time()), LONGEST_RETRY_AFTER)
