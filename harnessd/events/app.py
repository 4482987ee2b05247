"""The receiver's HTTP interface: size cap, verify, normalise, store, answer."""

from collections.abc import Mapping
from typing import Any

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


def create_app(settings: Events, secrets: Mapping[str, str], inbox: Inbox) -> falcon.App[Any, Any]:
    app: falcon.App[Any, Any] = falcon.App()
    app.req_options.strip_url_path_trailing_slash = True
    for name in KINDS:
        app.add_route(f"/hooks/{name}", _Hook(name, settings, secrets.get(name), inbox))
    app.add_route("/healthz", _Health(inbox))
    app.add_error_handler(Exception, _on_error)
    return app


class _Hook:
    def __init__(self, name: str, settings: Events, secret: str | None, inbox: Inbox) -> None:
        self._name = name
        self._kind = KINDS[name]
        self._settings = settings.sources().get(name, Source())
        self._max_bytes = settings.max_body_bytes
        self._secret = Secret(secret) if secret else None
        self._inbox = inbox

    def on_post(self, request: falcon.Request, response: falcon.Response) -> None:
        length = request.content_length or 0
        if length > self._max_bytes:
            return self._refuse(response, 413, f"the body is over {self._max_bytes} bytes")
        delivery = Delivery(request.env, request.stream.read(length))
        if len(delivery.body) < length:
            return self._refuse(response, 503, UNAVAILABLE, "no room for the body in the temporary directory")
        if not self._secret:
            return self._refuse(response, 401, "unauthorized", "this source has no secret")
        if not self._kind.verify(delivery, self._secret, self._settings):
            return self._refuse(response, 401, "unauthorized", "the credential is missing or wrong")
        try:
            event = self._kind.normalise(delivery)
        except Unreadable as error:
            return self._refuse(response, 400, f"cannot read the payload: {error}")
        response.data = msgspec.json.encode(self._inbox.accept(event))
        return None

    def _refuse(self, response: falcon.Response, status: int, message: str, cause: str = "") -> None:
        self._inbox.note_refusal(self._name, status, cause or message)
        _fail(response, status, message)


class _Health:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def on_get(self, request: falcon.Request, response: falcon.Response) -> None:
        self._inbox.probe()
        response.data = b'{"status":"ok"}'

    def on_head(self, request: falcon.Request, response: falcon.Response) -> None:
        self._inbox.probe()


def _on_error(
    request: falcon.Request, response: falcon.Response, error: Exception, _: dict[str, Any]
) -> None:
    """Falcon's own handler would log the URL, which may hold Redmine's token."""
    if isinstance(error, StoreUnavailable):
        _fail(response, 503, UNAVAILABLE)
    else:
        log.exception("a request failed")
        _fail(response, 500, "internal error")


def _fail(response: falcon.Response, status: int, message: str) -> None:
    response.status = status
    response.data = msgspec.json.encode({"error": message})
