"""The Bot API's client, with errors that say what may have happened and what to do next."""

import asyncio
from functools import cached_property
from typing import Generic, TypeVar

import httpx2
import msgspec

from harnessd import __version__
from harnessd.config import redact
from harnessd.config.chat import Telegram
from harnessd.config.secrets import hide
from harnessd.errors import HarnessError
from harnessd.text import one_line
from harnessd.waiting import backoff

T = TypeVar("T")
# Longer than Telegram's own gateway waits, as giving up on a message means sending it twice.
_CALL_SECONDS = 65.0
_CONNECT_SECONDS = 8.0
_LONGEST_FLOOD_SECONDS = 24 * 3600
_CLOSED_CHAT = (
    "chat not found",
    "not enough rights",
    "have no rights",
    "peer_id_invalid",
    "topic_closed",
    "was upgraded",
)


class TelegramError(HarnessError):
    """The call failed. Unless a subclass says more, it did nothing and may work later."""


class Unanswered(TelegramError):
    """The call may have taken effect, or may yet."""


class Flooded(TelegramError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Refused(TelegramError):
    """The same call would be refused again."""


class Closed(TelegramError):
    """No call for this chat can work now: the bot is blocked or removed, or its token is wrong."""


class _Parameters(msgspec.Struct):
    retry_after: float = 1


class _Failure(msgspec.Struct):
    description: str = ""
    parameters: _Parameters = msgspec.field(default_factory=_Parameters)


class _Success(msgspec.Struct, Generic[T]):
    result: T


class _File(msgspec.Struct):
    file_path: str


class BotApi:
    """Follows no redirect, and quotes no URL but the server's: the others hold the token."""

    def __init__(self, settings: Telegram) -> None:
        self._token = settings.resolve_token()
        number, _, secret = self._token.partition(":")
        hide(secret)
        self.bot_id = int(number)
        self._url = settings.api_url

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        """Made on first use, as loading the certificates would hold up the conductor's first answer."""
        return httpx2.AsyncClient(
            headers={"User-Agent": f"harnessd/{__version__}", "Content-Type": "application/json"},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call(
        self, method: str, result: type[T], seconds: float = _CALL_SECONDS, /, **parameters: object
    ) -> T:
        body = msgspec.json.encode({name: value for name, value in parameters.items() if value is not None})
        try:
            async with asyncio.timeout(seconds):
                response = await self._http.post(f"{self._url}/bot{self._token}/{method}", content=body)
        except (httpx2.HTTPError, TimeoutError) as error:
            raise self._broken(method, error) from None
        if response.status_code != 200:
            raise _failure(method, response)
        try:
            return msgspec.json.decode(response.content, type=_Success[result]).result  # type: ignore[valid-type]
        except (ValueError, RecursionError):
            raise Unanswered(
                f"{method}: {self._url} did not answer as Telegram does", "Check [telegram] api_url"
            ) from None

    async def download(self, file_id: str, most_bytes: int) -> bytes:
        path = (await self.call("getFile", _File, file_id=file_id)).file_path
        url, data = f"{self._url}/file/bot{self._token}/{path}", bytearray()
        try:
            async with asyncio.timeout(_CALL_SECONDS), self._http.stream("GET", url) as response:
                if response.status_code != 200:
                    await response.aread()
                    raise _failure("download", response)
                async for piece in response.aiter_bytes():
                    data += piece
                    if len(data) > most_bytes:
                        raise Refused(f"it is over {most_bytes >> 20} MiB")
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise self._broken("download", error) from None
        return bytes(data)

    def _broken(self, method: str, error: Exception) -> TelegramError:
        cause = one_line(redact(str(error) or type(error).__name__), 200)
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return TelegramError(f"cannot reach {self._url}: {cause}")
        return Unanswered(f"{method} got no answer from {self._url}: {cause}")


def _failure(method: str, response: httpx2.Response) -> TelegramError:
    try:
        failure = msgspec.json.decode(response.content, type=_Failure)
    except (ValueError, RecursionError):
        failure = _Failure()
    status = response.status_code
    message = f"{method} was answered {status} {one_line(redact(failure.description), 200)}".strip()
    if status == 429:
        return Flooded(message, min(max(failure.parameters.retry_after, 1), _LONGEST_FLOOD_SECONDS))
    if status >= 500 or status == 408:
        return Unanswered(message)
    if status in (401, 404) or status < 400:
        return Closed(message, "Check [telegram] token and api_url")
    if status == 403 or any(reason in message.lower() for reason in _CLOSED_CHAT):
        return Closed(message)
    return TelegramError(message) if status == 409 else Refused(message)


def pause(failures: int, error: Exception | None = None, longest: float = 8.0) -> float:
    """Seconds to wait after this many failures in a row, and no fewer than Telegram asked for."""
    return max(backoff(failures, 0.25, longest), error.seconds if isinstance(error, Flooded) else 0)
