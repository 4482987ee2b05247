"""Runs the application on one request, in the place of waitress's task.

That one is made for any application, and its care for streams, files and prefixes costs more than verifying a
delivery does. Ours always gives a short answer, with its length.
"""

import time
from functools import lru_cache
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from waitress.utilities import build_http_date

Headers = tuple[tuple[str, str], ...]


class Task:
    __slots__ = ("_body", "_headers", "_is_head", "_pieces", "_version", "closes", "status")

    def __init__(self, app: WSGIApplication, environ: WSGIEnvironment, is_stopping: bool) -> None:
        """A receiver that is stopping closes the connection, so that the next request goes to its successor."""
        self._version = environ["SERVER_PROTOCOL"]
        self._is_head = environ["REQUEST_METHOD"] == "HEAD"
        self.closes = is_stopping or not _is_kept_alive(self._version, environ.get("HTTP_CONNECTION", ""))
        self.status = ""
        self._body = b""
        self._pieces = iter(app(environ, self._start_response))

    def step(self) -> bool:
        """Runs the application up to its next piece. False once there is no more."""
        for piece in self._pieces:
            self._body += piece
            return True
        return False

    def answer(self) -> bytes:
        length, second = len(self._body), int(time.time())
        head = _head(self._version, self.status, self._headers, self.closes, length, second)
        return head if self._is_head else head + self._body

    def _start_response(self, status: str, headers: list[tuple[str, str]], _cause: object = None) -> Any:
        """Returns no `write`, which WSGI keeps for old applications alone."""
        self.status, self._headers = status, tuple(headers)


def _is_kept_alive(version: str, connection: str) -> bool:
    if version == "HTTP/1.1":
        return connection.lower() != "close"
    return version == "HTTP/1.0" and connection.lower() == "keep-alive"


@lru_cache(maxsize=8)
def _head(asked_in: str, status: str, headers: Headers, closes: bool, length: int, second: int) -> bytes:
    version = asked_in if asked_in == "HTTP/1.1" else "HTTP/1.0"
    fields = {"Date": build_http_date(second), "Server": "harnessd", "Content-Length": str(length)}
    if closes or version == "HTTP/1.0":
        fields["Connection"] = "close" if closes else "Keep-Alive"
    fields |= {name.title(): value for name, value in headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{version} {status}\r\n{lines}\r\n".encode("latin-1")
