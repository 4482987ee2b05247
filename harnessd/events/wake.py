"""Tells the conductor that there is work. A lost wake-up costs time, never work."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from harnessd.places import SocketAddress

_CALL = b'{"method":"io.harnessd.Conductor.Wake","oneway":true}\0'


class Waker:
    """Wakes the conductor, and never blocks or fails. If the connection's buffer is full, a wake-up is waiting."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._socket: socket.socket | None = None

    def wake(self) -> None:
        if not self._send() and os.access(self._path, os.F_OK):
            self.close()
            with suppress(OSError), SocketAddress(self._path) as address:
                self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
                self._socket.connect(address)
                self._send()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _send(self) -> bool:
        try:
            return self._socket is not None and self._socket.send(_CALL) == len(_CALL)
        except BlockingIOError:
            return True
        except OSError:
            return False
