"""Runs a daemon as a child process, and hears of its readiness as systemd would."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from harnessd.errors import HarnessError

START_SECONDS = 60.0
_STOP_SECONDS = 30.0
_CREDENTIALS = struct.Struct("3i")


def receive_from(receiver: socket.socket, pid: int) -> bytes:
    """The next datagram, or nothing if another process sent it: anyone may write to an abstract socket."""
    data, ancillary, _, _ = receiver.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
    return data if _CREDENTIALS.unpack(ancillary[0][2])[0] == pid else b""


class Child(Protocol):
    """What is used of subprocess.Popen, so that `spawn` can start a daemon in another way."""

    pid: int

    def send_signal(self, sig: int) -> None: ...

    def kill(self) -> None: ...

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


def _execute(name: str, environment: Mapping[str, str], output: int | None) -> Child:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "harnessd", name],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )


class DaemonProcess:
    """Started on construction. `name` is the `harnessd` command, such as `telegram-fake`."""

    def __init__(
        self,
        name: str,
        environment: Mapping[str, str],
        log_path: Path | None = None,
        *,
        tied: bool = True,
        spawn: Callable[[str, Mapping[str, str], int | None], Child] = _execute,
    ) -> None:
        """Its output goes to `log_path`, else to ours. A `tied` daemon stops when this process ends."""
        self.name = name
        self.status = ""
        self._log_path = log_path
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notices.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        self._notices.bind("")
        environment = {**environment, "NOTIFY_SOCKET": "@" + self._notices.getsockname()[1:].decode()}
        if tied:
            environment = {**environment, "HARNESSD_PARENT_PID": str(os.getpid())}
        output = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if log_path else None
        self._log_start = log_path.stat().st_size if log_path else 0
        self.process = spawn(name, environment, output)
        if output is not None:
            os.close(output)
        # Readable once the process has ended.
        self.exit_fd = os.pidfd_open(self.process.pid)

    @property
    def pid(self) -> int:
        return self.process.pid

    def wait_ready(self) -> None:
        """Raises, with the daemon's last words and exit code, if it ends first. Call it once."""
        deadline = time.monotonic() + START_SECONDS
        watched = select.poll()
        for descriptor in (self._notices.fileno(), self.exit_fd):
            watched.register(descriptor, select.POLLIN)
        while events := dict(watched.poll(max(0, deadline - time.monotonic()) * 1000)):
            if self._notices.fileno() not in events:
                error = HarnessError(f"{self.name} did not start: {self.status or self._last_words()}")
                error.exit_code = max(1, self.process.wait())
                raise error
            if self._read_notice():
                # Unread notices would fill the socket and block the daemon.
                self._notices.close()
                return
        raise HarnessError(f"{self.name} was not ready after {START_SECONDS:.0f} s: {self._last_words()}")

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Signal it, wait for it, and give its exit code. Safe to repeat."""
        self.process.send_signal(number)
        if self.exit_fd >= 0:
            ended = select.poll()
            ended.register(self.exit_fd, select.POLLIN)
            if not ended.poll(_STOP_SECONDS * 1000):
                self.process.kill()
            os.close(self.exit_fd)
            self.exit_fd = -1
        self._notices.close()
        return self.process.wait()

    def _read_notice(self) -> bool:
        data = receive_from(self._notices, self.pid)
        fields = dict(line.partition("=")[::2] for line in data.decode().splitlines())
        self.status = fields.get("STATUS", self.status)
        return fields.get("READY") == "1"

    def _last_words(self) -> str:
        if not self._log_path:
            return "see its message above"
        with self._log_path.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace").strip()[-2000:] or "it said nothing"
