"""Runs a daemon as a child process, and hears of its readiness as systemd would."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from harnessd.errors import HarnessError

START_SECONDS = 60.0
_STOP_SECONDS = 30.0
_CREDENTIALS = struct.Struct("3i")
Spawned = tuple[int, Callable[[], int]]  # a pid, and what reaps that process and gives its exit code


def receive_from(receiver: socket.socket, pid: int) -> bytes:
    """The next datagram, or nothing if another process sent it: anyone may write to an abstract socket."""
    data, ancillary, _, _ = receiver.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
    return data if _CREDENTIALS.unpack(ancillary[0][2])[0] == pid else b""


def readable(descriptors: Iterable[int], seconds: float | None = None) -> list[int]:
    """Those that can be read, waiting at most so long for the first. Unlike select, it takes any descriptor."""
    watched = select.poll()
    for descriptor in descriptors:
        watched.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in watched.poll(None if seconds is None else max(0, seconds) * 1000)]


def _execute(name: str, environment: Mapping[str, str], output: int | None) -> Spawned:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "harnessd", name],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    return process.pid, process.wait


class DaemonProcess:
    """Started on construction. `name` is the `harnessd` command, such as `telegram-fake`."""

    def __init__(
        self,
        name: str,
        environment: Mapping[str, str],
        log_path: Path | None = None,
        *,
        tied: bool = True,
        spawn: Callable[[str, Mapping[str, str], int | None], Spawned] = _execute,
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
        self._exit_code: int | None = None
        self.pid, self._reap = spawn(name, environment, output)
        if output is not None:
            os.close(output)
        # Readable once the process has ended.
        self.exit_fd = os.pidfd_open(self.pid)

    def wait_ready(self) -> None:
        """Raises, with the daemon's last words and exit code, if it ends first. Call it once."""
        deadline = time.monotonic() + START_SECONDS
        while events := readable((self._notices.fileno(), self.exit_fd), deadline - time.monotonic()):
            if self._notices.fileno() not in events:
                error = HarnessError(f"{self.name} did not start: {self.status or self._last_words()}")
                error.exit_code = max(1, self.wait() or 0)
                raise error
            if self._read_notice():
                # Unread notices would fill the socket and block the daemon.
                self._notices.close()
                return
        raise HarnessError(f"{self.name} was not ready after {START_SECONDS:.0f} s: {self._last_words()}")

    def send_signal(self, number: int) -> None:
        if self._exit_code is None:  # until it is reaped, its pid cannot be another's
            os.kill(self.pid, number)

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit code, or None if it is still running after so long."""
        if self._exit_code is None and readable([self.exit_fd], seconds):
            self._exit_code = self._reap()
        return self._exit_code

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Signal it, wait for it, and give its exit code. Safe to repeat."""
        self.send_signal(number)
        while (code := self.wait(_STOP_SECONDS)) is None:
            self.send_signal(signal.SIGKILL)
        if self.exit_fd >= 0:
            os.close(self.exit_fd)
            self.exit_fd = -1
        self._notices.close()
        return code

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
