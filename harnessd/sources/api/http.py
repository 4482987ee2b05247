"""JSON over HTTP, with errors that say whether trying again may help."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar, cast

import httpx2
import msgspec

from harnessd.config import redact
from harnessd.errors import RemoteError
from harnessd.service import http
from harnessd.text import one_line

T = TypeVar("T")
_READ_SECONDS = 20.0
_WRITE_SECONDS = 60.0
_LONGEST_WAIT_SECONDS = 3600
_RESERVED_SHARE = 0.2


class ServiceError(RemoteError):
    """A request to a tracker or forge failed."""

    @property
    def is_local(self) -> bool:
        """Whether it is about the one thing asked for, so that others are still worth asking for."""
        return not self.retry_after and (self.status == 500 or (self.permanent and self.status != 401))


class Http:
    """Follows no redirect, so the credential goes to the configured site and nowhere else."""

    def __init__(self, url: str, headers: Mapping[str, str], credential_key: str) -> None:
        self.url = url
        self.clock_offset = 0.0  # the service's clock minus ours
        self.headers = httpx2.Headers({"Accept": "application/json", **headers}, encoding="utf-8")
        self._client = http.Client(url, ServiceError)
        self._credential_key = credential_key
        self._limit = ""  # the refusal that asked us to wait
        self._limited_until = 0.0
        self._scarce_until = 0.0

    @property
    def scarce_seconds(self) -> float:
        """For how long what is left of the quota should be kept for answers."""
        return max(0.0, self._scarce_until - time.monotonic())

    async def aclose(self) -> None:
        await self._client.aclose()

    async def get(self, path: str, kind: type[T], query: Any = None, *, under: str = "") -> T:
        """`under` is the key of the answer that holds the value, if the service wraps it."""
        found: Any = self.decode(
            await self.send("GET", path, query), _wrapper(under, cast(Any, kind)) if under else kind
        )
        return cast(T, getattr(found, under) if under else found)

    async def send(self, method: str, path: str, query: Any = None, body: object = None) -> httpx2.Response:
        # GitHub bans a client that goes on asking.
        if (wait := self._limited_until - time.monotonic()) > 0:
            raise ServiceError(self._limit, retry_after=wait)
        seconds = _READ_SECONDS if method == "GET" else _WRITE_SECONDS
        response = await self._client.request(
            method, self.url + path, seconds, params=query, json=body, headers=self.headers
        )
        self._read_clock(response)
        self._read_quota(response)
        if not response.is_success:
            refusal = self._refusal(f"{method} {self.url}{path}", response)
            if refusal.retry_after:
                self._limit, self._limited_until = refusal.message, time.monotonic() + refusal.retry_after
            raise refusal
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

    def _read_quota(self, response: httpx2.Response) -> None:
        with suppress(KeyError, ValueError):
            left, limit = (int(response.headers[f"X-RateLimit-{name}"]) for name in ("Remaining", "Limit"))
            scarce = left < limit * _RESERVED_SHARE
            self._scarce_until = time.monotonic() + self._until_renewed(response) if scarce else 0.0

    def _until_renewed(self, response: httpx2.Response) -> float:
        return _bounded(int(response.headers["X-RateLimit-Reset"]) - time.time() - self.clock_offset)

    def _asked_wait(self, response: httpx2.Response) -> float:
        """GitHub reports a limit as 403 too, and a secondary one perhaps in words alone."""
        if response.status_code not in (403, 429, 503):
            return 0
        if "Retry-After" in response.headers:
            return max(1, http.retry_after(response.headers, _LONGEST_WAIT_SECONDS))
        with suppress(KeyError, ValueError):
            if response.headers["X-RateLimit-Remaining"] == "0":
                return self._until_renewed(response)
        return 60 if "rate limit" in response.text.lower() else 0

    def _refusal(self, request: str, response: httpx2.Response) -> ServiceError:
        status, wait = response.status_code, self._asked_wait(response)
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
        doubt = http.SLOW_SECONDS if status in (504, 524) else 0  # a proxy gave up waiting
        return ServiceError(
            message, mend, status=status, permanent=permanent, retry_after=wait, in_doubt=doubt
        )


@contextmanager
def unless_refused(*statuses: int) -> Iterator[None]:
    """Leave the block if the service refuses for good: with one of these statuses, or else with any."""
    try:
        yield
    except ServiceError as error:
        if not error.permanent or (statuses and error.status not in statuses):
            raise


@cache
def _wrapper(key: str, kind: type) -> type[Any]:
    return msgspec.defstruct("Answer", [(key, kind)])


def _bounded(wait: float) -> float:
    return min(_LONGEST_WAIT_SECONDS, max(1, wait))
