"""Waitress on one thread, with group commit.

Each pass of the loop reads what has arrived, runs the application on every complete request while holding
its answer back, commits once, and then sends the answers. Request threads would add nothing but hand-overs
of the interpreter lock: waitress has read the whole request before the application sees it.

Each override of waitress's internals is here because of a test in tests/events, or of `make bench K=events`:
- `add_task` makes the group commit: the bench's ratio, and the tests of a locked database.
- `handle_accept` lets senders that connect for each delivery share a commit. Without it they cost a
  quarter more CPU, or worse.
- `pull_trigger`: the test of a request in flight at a stop.
"""

import socket
import sys
import time
from collections import deque
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.server import TcpWSGIServer

from harnessd.events.channel import Channel
from harnessd.events.environ import PlainReader
from harnessd.events.inbox import Inbox
from harnessd.events.request import MOST_HEAD_BYTES
from harnessd.events.task import Task
from harnessd.service.lifecycle import STOP_SECONDS, Service

MOST_CONNECTIONS = 400
_ACCEPTS_PER_PASS = 64
# The time allowed for a whole request, so that a trickle of bytes holds no connection open.
_REQUEST_SECONDS = 60.0
# While stopping: how long a silent connection may be about to send its request.
_QUIET_SECONDS = 0.5
_DISCARDED_BYTES = 64 * 1024 * 1024


class _Listener(TcpWSGIServer):  # type: ignore[misc]
    channel_class = Channel

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.plain_reader = PlainReader(self)

    def handle_accept(self) -> None:
        for _ in range(_ACCEPTS_PER_PASS):
            before = len(self.active_channels)
            super().handle_accept()
            if len(self.active_channels) == before:
                break

    def pull_trigger(self) -> None:
        """There is no other thread to wake, and while stopping its pipe is closed."""


class _Signals(wasyncore.file_dispatcher):  # type: ignore[misc]
    """Ends the wait when a signal has come. The service reads the pipe."""

    def writable(self) -> bool:
        return False

    def handle_read(self) -> None:
        pass


class Server:
    def __init__(
        self, app: WSGIApplication, inbox: Inbox, sockets: list[socket.socket], max_body_bytes: int
    ) -> None:
        self._app = app
        self._inbox = inbox
        self._map: dict[int, Any] = {}
        self._ready: deque[Channel] = deque()
        self._served: dict[Channel, None] = {}
        self._running: list[Task] = []
        self._is_stopping = False
        adjustments = Adjustments(
            ident="harnessd",
            connection_limit=sys.maxsize,  # at its limit waitress stops accepting; `_drop_stalled` makes room
            channel_timeout=sys.maxsize,  # waitress sees only some requests; `_drop_stalled` ends idle connections
            backlog=socket.SOMAXCONN,
            recv_bytes=64 * 1024,
            max_request_header_size=MOST_HEAD_BYTES,
            inbuf_overflow=max_body_bytes,
            max_request_body_size=max_body_bytes + _DISCARDED_BYTES,
            clear_untrusted_proxy_headers=False,
            log_socket_errors=False,
        )
        self._listeners = [
            _Listener(
                app,
                self._map,
                _sock=listener,
                dispatcher=self,
                adj=adjustments,
                bind_socket=False,
                sockinfo=(listener.family, listener.type, listener.proto, listener.getsockname()),
            )
            for listener in sockets
        ]

    def add_task(self, channel: Channel) -> None:
        """Waitress calls this, as it would a thread pool, when a request is complete."""
        self._ready.append(channel)

    def begin(self, environ: WSGIEnvironment) -> Task:
        self._running.append(task := Task(self._app, environ, self._is_stopping))
        return task

    def run_tasks(self) -> None:
        """All tasks take a step before any takes its next, and they end in the order in which they came.

        The code of one step fits the processor's caches, while that of a whole delivery does not. This saves a fifth.
        """
        while self._ready:
            channel = self._ready.popleft()
            channel.service()
            self._served[channel] = None
        while self._running:
            self._running = [task for task in self._running if task.step()]

    def serve(self, service: Service) -> None:
        _Signals(service.wake_fd, self._map)
        next_sweep = 0.0
        while not service.stopping:
            served = self._pass(min(service.tick_seconds, self._inbox.refusals_due_in()))
            if (now := time.monotonic()) >= next_sweep or len(self._map) > MOST_CONNECTIONS:
                next_sweep = now + 1
                self._drop_stalled(now)
            service.tick(served or not all(channel.is_kept_alive() for channel in self._channels()))
        self._finish(service)

    def _pass(self, timeout: float) -> bool:
        wasyncore.poll2(timeout, self._map)
        self.run_tasks()
        if self._served:  # what has arrived meanwhile shares the commit
            wasyncore.poll2(0, {fd: each for fd, each in self._map.items() if each not in self._served})
            self.run_tasks()
        served, self._served = self._served, {}
        self._inbox.count_refusals()
        committed = self._inbox.commit()
        for channel in served:
            channel.release(committed)
        self._inbox.announce()
        return bool(served)

    def _channels(self) -> list[Channel]:
        return [channel for listener in self._listeners for channel in listener.active_channels.values()]

    def _drop_stalled(self, now: float) -> None:
        """A real delivery is over in a moment, so those that have waited longest make room."""
        channels = sorted(self._channels(), key=lambda channel: channel.waiting_since)
        excess = len(self._map) - MOST_CONNECTIONS
        for rank, channel in enumerate(channels):
            if rank >= excess and now - channel.waiting_since < _REQUEST_SECONDS:
                break
            channel.handle_close()

    def _finish(self, service: Service) -> None:
        """Accept no more, and answer what is in flight. Under systemd, the rest waits for the next start."""
        self._is_stopping = True
        self._pass(0)  # without systemd, nobody else would take up the connections that are already queued
        for listener in self._listeners:
            listener.close()
        deadline = time.monotonic() + STOP_SECONDS / 2
        while self._channels() and time.monotonic() < deadline:
            self._pass(_QUIET_SECONDS / 10)
            service.tick(True)
            for channel in self._channels():
                if not channel.in_flight() and time.monotonic() - channel.waiting_since > _QUIET_SECONDS:
                    channel.handle_close()
        wasyncore.close_all(self._map)
        self._inbox.count_refusals(at_once=True)
        self._inbox.commit()
