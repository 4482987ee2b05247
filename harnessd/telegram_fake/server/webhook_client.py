"""Posts one update to a webhook, and words the outcome as getWebhookInfo does."""

import ssl
from contextlib import suppress
from typing import NamedTuple

import httpx2

from harnessd.errors import RemoteError
from harnessd.service import http
from harnessd.telegram_fake.markup import HttpUrl, leading_integer, parse_http_url
from harnessd.telegram_fake.state.records import Webhook
from harnessd.telegram_fake.wire.request import MAX_BODY_BYTES

TIMEOUT_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600


class Response(NamedTuple):
    error: str = ""
    retry_after: int = 0
    content_type: bytes = b""
    body: bytes = b""


class WebhookClient:
    def __init__(self, webhook: Webhook, url: HttpUrl) -> None:
        """`url` is the webhook's own, or the local one that its domain is mapped to."""
        # Rebuilt from its parts, so that the client cannot read another host in it than the one checked.
        self._url = str(url)
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if (public := parse_http_url(webhook.url, "https")) != url:
            headers["Host"] = httpx2.URL(str(public)).netloc.decode()
        if webhook.secret_token:
            headers["X-Telegram-Bot-Api-Secret-Token"] = webhook.secret_token
        self._client = http.Client(
            self._url,
            connect_seconds=TIMEOUT_SECONDS,
            headers=headers,
            verify=_trust(webhook.certificate) if url.scheme == "https" else None,
            trust_env=False,
            limits=httpx2.Limits(max_connections=webhook.max_connections),
        )

    async def post(self, update: bytes) -> Response:
        try:
            async with self._client.stream("POST", self._url, TIMEOUT_SECONDS, content=update) as response:
                return await _read(response)
        except RemoteError as error:
            if error.in_doubt:
                slow = error.in_doubt == http.SLOW_SECONDS
                return Response("Read timeout expired" if slow else "Webhook connection closed")
            cause = error.message.partition(f"{self._url}: ")[2]
            return Response(f"SSL error {cause}" if "SSL" in cause else "Connection refused")

    async def close(self) -> None:
        await self._client.aclose()


async def _read(response: httpx2.Response) -> Response:
    if not response.is_success:
        wait = max(0, min(MAX_RETRY_AFTER_SECONDS, leading_integer(response.headers.get("retry-after", ""))))
        reason = response.reason_phrase[:100]
        return Response(f"Wrong response from the webhook: {response.status_code} {reason}", wait)
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return Response()
    return Response(content_type=response.headers.get("content-type", "").encode(), body=bytes(body))


def _trust(certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if certificate:
        with suppress(ssl.SSLError, TypeError, ValueError):  # deliveries then fail, and say why
            context.load_verify_locations(cadata=certificate)
    return context
