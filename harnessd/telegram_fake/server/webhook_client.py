"""Posts one update to a webhook, and words the outcome as getWebhookInfo does."""

import asyncio
import ssl
from contextlib import suppress
from typing import NamedTuple

import httpx2

from harnessd.telegram_fake.markup import leading_integer, parse_http_url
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
    def __init__(self, webhook: Webhook) -> None:
        url = parse_http_url(webhook.url, "https")
        # Rebuilt from its parts, so that the client cannot read another host in it than the one checked.
        self._url = str(url)
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if webhook.secret_token:
            self._headers["X-Telegram-Bot-Api-Secret-Token"] = webhook.secret_token
        self._client = httpx2.AsyncClient(
            verify=_trust(webhook.certificate)
            if url.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
            timeout=None,
            limits=httpx2.Limits(max_connections=webhook.max_connections),
        )

    async def post(self, update: bytes) -> Response:
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._client.stream("POST", self._url, content=update, headers=self._headers) as response,
            ):
                return await _read(response)
        except TimeoutError:
            return Response("Read timeout expired")
        except httpx2.ConnectError as error:
            return Response(f"SSL error {error}" if "SSL" in str(error) else "Connection refused")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError):
            return Response("Webhook connection closed")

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
