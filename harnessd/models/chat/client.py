"""The client of an OpenAI-compatible model server."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
import msgspec

from harnessd.agent.messages import Completion, Message, estimate_text_tokens, estimate_tokens
from harnessd.agent.model import Meter, OnText, Request
from harnessd.config.model import Llm
from harnessd.errors import HarnessError, ModelError
from harnessd.models.chat.errors import error_from_response, error_in_reply
from harnessd.models.chat.reply import MAX_REPLY_CHARACTERS, ReplyBuilder
from harnessd.models.chat.request import api_root, request_body, without_refused_option
from harnessd.service import http, log
from harnessd.text import one_line
from harnessd.waiting import retry

_MAX_ATTEMPTS = 10
_MAX_ERROR_BYTES = 64 * 1024
_MAX_BODY_BYTES = 4 * MAX_REPLY_CHARACTERS
_DRAIN_SECONDS = 0.2


class _Unreachable(ModelError):
    """The request was never sent."""


class _EmptyReply(ModelError):
    """The model ended its reply in good order, but with nothing in it."""


class ChatModel:
    def __init__(self, settings: Llm) -> None:
        self._settings = settings
        self._root = api_root(settings.base_url)
        headers = {"Accept-Encoding": "identity", "Content-Type": "application/json"}
        if settings.key:
            headers["Authorization"] = f"Bearer {http.header_safe(settings.key)}"
        self._http = http.Client(
            self._root,
            _Unreachable,
            ModelError,
            connect_seconds=settings.connect_timeout_seconds,
            silence_seconds=settings.timeout_seconds,
            headers=headers,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(
        self, request: Request, on_text: OnText | None = None, meter: Meter | None = None
    ) -> Completion:
        messages, body = request.messages, request_body(request)

        def estimate_input() -> int:
            return estimate_tokens(messages) + estimate_text_tokens(str(body.get("tools", "")))

        async def attempt() -> Completion:
            reply = ReplyBuilder(on_text)
            try:
                with self._transport_errors():
                    await self._request(body, reply)
                completion = reply.finish(estimate_input)
                _check_not_empty(completion, reply, messages)
            except (ModelError, asyncio.CancelledError) as error:
                # A server that we stop waiting for may well be at work.
                if meter and (
                    reply.begun or getattr(error, "in_doubt", http.SLOW_SECONDS) == http.SLOW_SECONDS
                ):
                    await meter.spend(*reply.cost(estimate_input))
                raise
            return completion

        def on_wait(error: HarnessError) -> None:
            log.warning(f"trying again: {error}")
            if meter:
                meter.start_over()

        try:
            seconds = self._settings.retry_seconds
            return await retry(attempt, tries=_MAX_ATTEMPTS, seconds=seconds, longest=4, on_wait=on_wait)
        except _EmptyReply as error:
            # Asking on for ever would hold up the rest of the conversation.
            error.permanent = True
            raise

    async def list_models(self) -> list[str]:
        """The names that the server offers. One attempt."""
        with self._transport_errors():
            async with self._http.stream("GET", f"{self._root}/models") as response:
                text = await _read(response, _MAX_BODY_BYTES)
        if response.status_code != 200:
            raise error_from_response(response.status_code, response.headers, text[:_MAX_ERROR_BYTES])
        try:
            return [str(model["id"]) for model in msgspec.json.decode(text)["data"]]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self._not_a_model_server(response) from None

    async def _request(self, body: Mapping[str, Any], reply: ReplyBuilder) -> None:
        url = f"{self._root}/chat/completions"
        async with self._http.stream("POST", url, content=msgspec.json.encode(body)) as response:
            if response.status_code == 200:
                return await self._read_reply(response, reply)
            complaint = await _read(response, _MAX_ERROR_BYTES)
        if response.status_code in (400, 422) and (plainer := without_refused_option(body, complaint)):
            return await self._request(plainer, reply)
        raise error_from_response(response.status_code, response.headers, complaint)

    async def _read_reply(self, response: httpx2.Response, reply: ReplyBuilder) -> None:
        if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            return await _read_stream(aiter(httpx2.EventSource(response, _MAX_BODY_BYTES)), reply)
        text = (await _read(response, _MAX_BODY_BYTES)).strip()
        if text and not text.startswith("{"):
            raise self._not_a_model_server(response)
        return reply.add(text or "{}")

    def _not_a_model_server(self, response: httpx2.Response) -> ModelError:
        kind = one_line(response.headers.get("content-type", "no content type"), 60)
        message = f"{self._root} does not answer like an OpenAI-compatible server ({kind})"
        return ModelError(message, "Check [llm] base_url", permanent=True)

    @contextmanager
    def _transport_errors(self) -> Iterator[None]:
        try:
            yield
        except _Unreachable as error:
            # An error that comes with a mend is in the certificates or the proxy, which waiting does not cure.
            mend = error.mend or "Check that it is running, and [llm] base_url"
            message = error.message.replace("cannot reach", "Cannot reach the model server at")
            raise ModelError(message, mend, permanent=bool(error.mend)) from None
        except ModelError as error:
            if error.in_doubt != http.SLOW_SECONDS:
                raise
            message = f"The model server was silent for {self._settings.timeout_seconds:g} s"
            mend = "If it is only slow, raise [llm] timeout_seconds"
            raise ModelError(message, mend, in_doubt=error.in_doubt) from None


async def _read_stream(events: AsyncIterator[httpx2.ServerSentEvent], reply: ReplyBuilder) -> None:
    try:
        async for event in events:
            data = event.data.strip()
            if data == "[DONE]":
                # Read to the end, so that the connection can be used again.
                with suppress(TimeoutError, httpx2.RequestError):
                    await asyncio.wait_for(anext(events, None), _DRAIN_SECONDS)
                return
            if event.event == "error":
                raise error_in_reply(data)
            if data and event.event != "ping":
                reply.add(data)
    except httpx2.RequestError:
        if not reply.finish_reason:  # after it, only the usage is lost
            raise
    if not reply.finish_reason:
        raise ModelError("The model's reply broke off before its end")


async def _read(response: httpx2.Response, limit: int) -> str:
    return (await http.read_at_most(response, limit)).decode("utf-8-sig", "replace")


def _check_not_empty(completion: Completion, reply: ReplyBuilder, messages: Sequence[Message]) -> None:
    """Proxies turn errors into empty replies. A model may truly have nothing to add to a tool's result."""
    if completion.text.strip() or completion.tool_calls or completion.truncated:
        return
    if not (reply.finish_reason and reply.reported_output_tokens and messages[-1].role == "tool"):
        raise (_EmptyReply if reply.finish_reason else ModelError)("The model server sent an empty reply")
