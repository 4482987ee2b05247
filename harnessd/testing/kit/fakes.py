"""Fresh fakes, each a process with its own port and state, in milliseconds."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from harnessd import places
from harnessd.errors import HarnessError
from harnessd.service.process import START_SECONDS
from harnessd.testing.kit.telegram import FakeTelegram

# Meant for the service that the tests themselves may be running in.
_SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "JOURNAL_STREAM")


class _Forked(NamedTuple):
    directory: Path
    lifeline: socket.socket


class FakeFactory:
    """Use as a context manager, and call `fake` for each test. No config is read, and nothing is left."""

    def __init__(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="harnessd-"))
        self._log_path = self._root / "fakes.log"
        self._numbers = itertools.count()
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, self._log_path.open("ab") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "harnessd.testing.kit.fork_server", str(self._root)],
                env={name: value for name, value in os.environ.items() if name not in _SYSTEMD_VARIABLES},
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._spare = self._fork()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(self._spare)
        # A shutdown, not just a close: a test may have forked, and its child holds a copy.
        self._requests.shutdown(socket.SHUT_RDWR)
        self._requests.close()
        self._server.wait()
        shutil.rmtree(self._root, ignore_errors=True)

    @contextmanager
    def fake(self) -> Iterator[FakeTelegram]:
        # The next one starts while this one is in use.
        forked, self._spare = self._spare, self._fork()
        try:
            self._wait_ready(forked)
            with FakeTelegram(forked.directory / places.FAKE_SOCKET) as telegram:
                yield telegram
        finally:
            self._stop(forked)

    def _fork(self) -> _Forked:
        directory = self._root / str(next(self._numbers))
        directory.mkdir()
        ours, theirs = socket.socketpair()
        ours.settimeout(START_SECONDS)
        # If the server has died, `_wait_ready` says so.
        with theirs, suppress(ConnectionError):
            socket.send_fds(self._requests, [directory.name.encode()], [theirs.fileno()])
        return _Forked(directory, ours)

    def _wait_ready(self, forked: _Forked) -> None:
        with suppress(OSError):
            if forked.lifeline.recv(16):
                return
        last_words = self._log_path.read_text(errors="replace").strip()[-2000:]
        raise HarnessError(f"the fake Telegram did not start: {last_words or 'it said nothing'}")

    def _stop(self, forked: _Forked) -> None:
        with forked.lifeline, suppress(OSError):
            forked.lifeline.shutdown(socket.SHUT_WR)
            while forked.lifeline.recv(16):
                pass
        shutil.rmtree(forked.directory, ignore_errors=True)
