"""Turns away the callers of a socket-activated daemon that cannot start.

systemd starts a daemon again at once for as long as a connection is waiting, whatever Restart= says.
"""

import json
import select
import socket
import time
from contextlib import suppress

from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.service.sockets import Listeners

# Callers are answered for this long, so that a stream of them cannot reach the socket's limit on starts.
_LINGER_SECONDS = 1.0
_READ_SECONDS = 0.1
_BODY = b'{"error":"not running; the cause is in its log"}'
_HTTP_ANSWER = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
)


def turn_away(daemon: str, error: HarnessError) -> None:
    """Callers on a control socket are told the cause. HTTP callers only get a 503."""
    failed = {
        "error": "io.harnessd.Failed",
        "parameters": {"message": redact(f"{daemon} cannot start: {error}")},
    }
    varlink_answer = json.dumps(failed).encode() + b"\0"
    answers = {
        listener: varlink_answer if name == "control" else _HTTP_ANSWER
        for name, listener in Listeners().inherited()
    }
    deadline, timeout = time.monotonic() + _LINGER_SECONDS, 0.0
    while answers and (called := select.select(list(answers), [], [], timeout)[0]):
        for listener in called:
            _answer(listener, answers[listener], read_seconds=_READ_SECONDS * (time.monotonic() < deadline))
        timeout = max(0, deadline - time.monotonic())


def _answer(listener: socket.socket, answer: bytes, read_seconds: float) -> None:
    with suppress(OSError), listener.accept()[0] as caller:
        caller.settimeout(read_seconds)
        # Closing on an unread request would reset the connection, and lose the answer.
        with suppress(OSError):
            caller.recv(1 << 20)
        caller.send(answer)
        caller.shutdown(socket.SHUT_WR)
        caller.recv(1 << 20)
