"""JSON over HTTP, with errors that say whether trying again may help."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar

import httpx2
import msgspec

from harnessd import __version__
from harnessd.config import SecretRef, redact
from harnessd.errors import ConfigError, HarnessError
from harnessd.text import one_line

T = TypeVar("T")
_REQUEST_SECONDS = 20.0
_CONNECT_SECONDS = 8.0


class ServiceError(HarnessError):
    """Unless `permanent`, the same request may work later without anybody's help."""

    def __init__(
        self,
        message: str,
        mend: str = "",
        *,
        status: int = 0,
        permanent: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message, mend)
        self.status = status
        self.permanent = permanent
        self.retry_after = retry_after


def header_safe(secret: SecretRef) -> str:
    value = secret.resolve()
    if not value.isascii():
        raise ConfigError(f"{secret.where}: the token is not ASCII", "Copy it again")
    return value


class Http:
    """Follows no redirect, so the credential goes to the configured site and nowhere else."""

    def __init__(self, url: str, headers: Mapping[str, str], credential_key: str) -> None:
        self.url = url
        self.clock_offset = 0.0  # the service's clock minus ours
        usual = {"Accept": "application/json", "User-Agent": f"harnessd/{__version__}"}
        self.headers = httpx2.Headers({**usual, **headers}, encoding="utf-8")
        self._credential_key = credential_key

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))

    async def aclose(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    async def get(self, path: str, kind: type[T], query: Any = None) -> T:
        return self.decode(await self.send("GET", path, query), kind)

    async def send(self, method: str, path: str, query: Any = None, body: object = None) -> httpx2.Response:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                response = await self._client.request(
                    method, self.url + path, params=query, json=body, headers=self.headers
                )
        except (httpx2.HTTPError, TimeoutError) as error:
            cause = one_line(redact(str(error) or "no answer in time"), 200)
            raise ServiceError(f"cannot reach {self.url}: {cause}") from None
        self._read_clock(response)
        if not response.is_success:
            raise self._refusal(f"{method} {self.url}{path}", response)
        return response

    def decode(self, response: httpx2.Response, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (ValueError, RecursionError):
            message = f"{response.url.copy_with(query=None)} did not answer as that service's API does"
            raise ServiceError(message, "Check the url", permanent=True) from None

    def _read_clock(self, response: httpx2.Response) -> None:
        with suppress(KeyError, ValueError):
            offset = parsedate_to_datetime(response.headers["Date"]).timestamp() - time.time()
            # The header has whole seconds, and took a moment to come.
            self.clock_offset = offset if abs(offset) > 3 else 0.0

    def _refusal(self, request: str, response: httpx2.Response) -> ServiceError:
        status, wait = response.status_code, _asked_wait(response)
        said = (
            one_line(redact(response.text), 200) if "json" in response.headers.get("Content-Type", "") else ""
        )
        mend = ""
        if response.is_redirect:
            mend = "It has moved: correct the url"
        elif status in (401, 403) and not wait:
            mend = f"Check {self._credential_key}, and what its account may do"
        permanent = status < 500 and status not in (408, 429) and not wait
        message = f"{request} was answered {status} {said}".strip()
        return ServiceError(message, mend, status=status, permanent=permanent, retry_after=wait)


def _asked_wait(response: httpx2.Response) -> float:
    """GitHub also reports a spent quota as 403, with the time when it is renewed."""
    headers = response.headers
    with suppress(KeyError, ValueError):
        if "Retry-After" not in headers and headers["X-RateLimit-Remaining"] == "0":
            return min(3600, max(1, int(headers["X-RateLimit-Reset"]) - time.time()))
        return min(3600, max(1, int(headers["Retry-After"])))
    return 0
