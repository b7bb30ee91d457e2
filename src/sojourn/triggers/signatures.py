"""Each webhook scheme: how its signature is checked over the raw body, and where its event is."""

import asyncio
import hmac
import logging
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qs

import standardwebhooks
import starlette.datastructures
from standardwebhooks.webhooks import EmptyWebhookSecretError

from sojourn.agent.calling import call
from sojourn.agent.triggers import SchemeFunction, TriggerEvent, Webhook
from sojourn.core.errors import AppError, Refused, SojournError, Unavailable
from sojourn.core.text import clean, digest, json_or_text, line
from sojourn.core.wire import Json
from sojourn.triggers import slack

logger = logging.getLogger("sojourn.triggers")

REPLAY_SECONDS = 300
FUNCTION_SECONDS = 20

Headers = Mapping[str, str]
Verifier = Callable[[bytes, Headers], Awaitable[TriggerEvent | Json | None]]
"""Gives the event in a request. If the sender was only checking the hook, it gives the answer that it wants, if any."""


class BadSignature(SojournError):
    """The request cannot be shown to come from the holder of the secret."""


def verifier_for(hook: Webhook) -> Verifier:
    secrets = {name: os.environ.get(name, "").strip() for name in hook.variables}
    if not (verifiers := [_verifier(hook, name, secret) for name, secret in secrets.items() if secret]):
        raise AppError(
            f"Webhook {hook.name!r} has no secret; set {' or '.join(secrets)} to the one that its sender signs with."
        )

    async def by_any(body: bytes, headers: Headers) -> TriggerEvent | Json | None:
        for verifier in verifiers[:-1]:
            with suppress(BadSignature):
                return await verifier(body, headers)
        return await verifiers[-1](body, headers)

    return by_any


def _verifier(hook: Webhook, variable: str, secret: str) -> Verifier:
    if callable(hook.scheme):
        return partial(_by_function, hook.scheme, secret)
    if verify := {"github": _github, "stripe": _stripe, "slack": _slack}.get(hook.scheme):
        return _in_thread(partial(verify, os.fsencode(secret)))
    try:
        return _in_thread(partial(_standard, standardwebhooks.Webhook(secret)))
    except (ValueError, EmptyWebhookSecretError):
        raise AppError(
            f"{variable} is not a Standard Webhooks secret; set it to whsec_ and then the key in base64."
        ) from None


def _in_thread(verify: Callable[[bytes, Headers], TriggerEvent | Json | None]) -> Verifier:
    return lambda body, headers: asyncio.to_thread(verify, body, headers)


def _standard(library: standardwebhooks.Webhook, body: bytes, headers: Headers) -> TriggerEvent:
    # Svix sends the same three under its own name. They are taken as a set, so the id is the one that was signed.
    prefix = "webhook" if "webhook-signature" in headers else "svix"
    signed = {f"webhook-{part}": headers.get(f"{prefix}-{part}", "") for part in ("id", "timestamp", "signature")}
    try:
        library.verify(body, signed, json_parse=False)
    except standardwebhooks.WebhookVerificationError as error:
        raise BadSignature(f"{error}; check the sender's secret, headers and clock.") from None
    return TriggerEvent(signed["webhook-id"], _text(body), headers)


def _github(key: bytes, body: bytes, headers: Headers) -> TriggerEvent | None:
    _require_signed("X-Hub-Signature-256", "sha256=", key, body, [headers.get("x-hub-signature-256", "")])
    if headers.get("x-github-event") == "ping":
        return None
    text = _text(body)
    if text.startswith("payload="):  # The form-encoded kind. The signature covers this, but not Content-Type.
        text = parse_qs(text, keep_blank_values=True)["payload"][0]
    return TriggerEvent(headers.get("x-github-delivery") or digest(body), text, headers)


def _stripe(key: bytes, body: bytes, headers: Headers) -> TriggerEvent:
    """While a secret is being rolled, Stripe signs with each."""
    parts = [part.strip() for part in headers.get("stripe-signature", "").split(",")]
    sent_at = next((part.removeprefix("t=") for part in parts if part.startswith("t=")), "")
    _require_signed("Stripe-Signature", "v1=", key, f"{sent_at}.".encode() + body, parts)
    _require_recent(sent_at)
    event = json_or_text(text := _text(body))
    return TriggerEvent(str((isinstance(event, dict) and event.get("id")) or digest(body)), text, headers)


def _slack(key: bytes, body: bytes, headers: Headers) -> TriggerEvent | Json | None:
    if slack.is_certificate_check(body):  # It is not signed.
        return None
    sent_at, signature = headers.get("x-slack-request-timestamp", ""), headers.get("x-slack-signature", "")
    _require_signed("X-Slack-Signature", "v0=", key, f"v0:{sent_at}:".encode() + body, [signature])
    _require_recent(sent_at)
    return slack.event_in(_text(body), headers)


async def _by_function(scheme: SchemeFunction, secret: str, body: bytes, headers: Headers) -> TriggerEvent:
    try:
        async with asyncio.timeout(FUNCTION_SECONDS) as limit:
            event_id = await call(scheme, starlette.datastructures.Headers(headers), body, secret)
    except Exception as error:
        if limit.expired():
            raise Unavailable(f"The webhook's scheme took over {FUNCTION_SECONDS}s; send the event again.") from None
        # Only to the log, since it may quote the signature that was expected.
        logger.warning("A webhook's scheme raised %s: %s", type(error).__name__, line(clean(str(error), [secret]), 600))
        raise BadSignature("The signature was refused; the log of `sojourn serve` has the cause.") from None
    # A function that answers True or False would otherwise let every request in, or make all events one.
    if isinstance(event_id, bool) or not isinstance(event_id, str | int) or not str(event_id).strip():
        found = "no id" if isinstance(event_id, str | None) else f"a {type(event_id).__name__}"
        raise BadSignature(f"The webhook's scheme returned {found}; have it return the event's id, or raise.")
    return TriggerEvent(str(event_id), _text(body), headers)


def _require_signed(header: str, prefix: str, key: bytes, signed: bytes, signatures: Iterable[str]) -> None:
    expected = (prefix + hmac.digest(key, signed, "sha256").hex()).encode()
    if not any(hmac.compare_digest(expected, signature.encode()) for signature in signatures):
        raise BadSignature(f"{header} is missing or does not match; check the sender's secret.")


def _require_recent(sent_at: str) -> None:
    if not re.fullmatch(r"[0-9]{1,12}", sent_at) or abs(time.time() - int(sent_at)) > REPLAY_SECONDS:
        raise BadSignature("The request was not signed within 5 minutes of now; check this server's clock.")


def _text(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused("the body is not UTF-8; send it as UTF-8 text") from None
