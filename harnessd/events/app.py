"""The receiver's HTTP interface: size cap, verify, normalise, store, answer."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import falcon
import msgspec

from harnessd.config.sources import Events, Source
from harnessd.errors import StoreUnavailable
from harnessd.events.inbox import Inbox
from harnessd.service import log
from harnessd.sources.delivery import Delivery, Unreadable
from harnessd.sources.kinds import KINDS
from harnessd.sources.secret import Secret

UNAVAILABLE = "cannot store this now; send it again later"


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


def create_app(settings: Events, secrets: Mapping[str, str], inbox: Inbox) -> WSGIApplication:
    app: falcon.App[Any, Any] = falcon.App()
    app.req_options.strip_url_path_trailing_slash = True
    for name in KINDS:
        app.add_route(f"/hooks/{name}", _Hook(name, settings, secrets.get(name), inbox))
    app.add_route("/healthz", _Health(inbox))
    app.add_error_handler(Exception, _pass_on)
    return partial(_answer, app)


class _Hook:
    def __init__(self, name: str, settings: Events, secret: str | None, inbox: Inbox) -> None:
        self._name = name
        self._kind = KINDS[name]
        self._settings = settings.sources().get(name, Source())
        self._max_bytes = settings.max_body_bytes
        self._secret = Secret(secret) if secret else None
        self._inbox = inbox

    def on_post(self, request: falcon.Request, response: falcon.Response) -> None:
        response.stream = self._receive(request, request.content_length or 0)

    def _receive(self, request: falcon.Request, length: int) -> Iterator[bytes]:
        """At each empty piece the server turns to the other deliveries, so that all take a step together."""
        if length > self._max_bytes:
            raise self._refusal(413, f"the body is over {self._max_bytes} bytes")
        delivery = Delivery(request.env, request.stream.read(length))
        if len(delivery.body) < length:
            raise self._refusal(503, UNAVAILABLE, "no room for the body in the temporary directory")
        yield b""
        if not self._secret:
            raise self._refusal(401, "unauthorized", "this source has no secret")
        if not self._kind.verify(delivery, self._secret, self._settings):
            raise self._refusal(401, "unauthorized", "the credential is missing or wrong")
        yield b""
        try:
            event = self._kind.normalise(delivery)
        except Unreadable as error:
            raise self._refusal(400, f"cannot read the payload: {error}") from None
        yield b""
        yield msgspec.json.encode(self._inbox.accept(event))

    def _refusal(self, status: int, message: str, cause: str = "") -> _Refused:
        self._inbox.note_refusal(self._name, status, cause or message)
        return _Refused(status, message)


class _Health:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def on_get(self, request: falcon.Request, response: falcon.Response) -> None:
        self._inbox.probe()
        response.data = b'{"status":"ok"}'

    def on_head(self, request: falcon.Request, response: falcon.Response) -> None:
        self._inbox.probe()


def _pass_on(request: falcon.Request, response: falcon.Response, error: Exception, _: dict[str, Any]) -> None:
    """Leaves the error to `_answer`. Falcon's own handler would log the URL, which may hold Redmine's token."""
    raise error


def _answer(app: WSGIApplication, environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
    """Falcon has returned by the time of a delivery's later steps, so every failure is answered here."""
    try:
        yield from app(environ, start_response)
    except Exception as error:
        status, message = _explain(error)
        # No variable may keep the traceback: it would make a cycle that holds the body until the next collection.
        start_response(
            falcon.code_to_http_status(status), [("content-type", falcon.MEDIA_JSON)], sys.exc_info()
        )
        yield msgspec.json.encode({"error": message})


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, _Refused):
        return error.status, error.message
    if isinstance(error, StoreUnavailable):
        return 503, UNAVAILABLE
    log.exception("a request failed")
    return 500, "internal error"
