"""Conductors forked from a process that has loaded their code, which is most of the cost of starting one."""

import json
import os
import select
import signal
import socket
import ssl
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harnessd.errors import HarnessError
from harnessd.service.process import START_SECONDS, DaemonProcess


class Forks:
    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "harnessd.testing.scenario.fork_server"],
                env={name: value for name, value in os.environ.items() if name == "PYTHONPATH"},
                stdin=theirs.fileno(),
                start_new_session=True,
            )

    def close(self) -> None:
        self._requests.shutdown(socket.SHUT_RDWR)
        self._requests.close()
        self._server.wait()

    def conductor(self, environment: Mapping[str, str], log_path: Path) -> DaemonProcess:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.settimeout(START_SECONDS)
        # A folder of certificates is read as they are needed, and a file of them at every start.
        environment = {"SSL_CERT_DIR": ssl.get_default_verify_paths().openssl_capath, **environment}
        request = json.dumps({"environment": environment, "log_path": str(log_path)})
        with theirs:
            socket.send_fds(self._requests, [request.encode()], [theirs.fileno()])
        return _Fork(ours, log_path)


class _Fork(DaemonProcess):
    """Not a child of this process, so it has no `process`, and all that is known of it comes by its lifeline."""

    def __init__(self, lifeline: socket.socket, log_path: Path) -> None:
        self._lifeline = lifeline
        self._output = log_path
        self._pid = 0

    @property
    def pid(self) -> int:
        return self._pid

    def wait_ready(self) -> None:
        with suppress(OSError, ValueError):
            self._pid = int(self._lifeline.recv(16))
            self.exit_fd = os.pidfd_open(self._pid)
            return
        self._pid = 0
        last_words = self._output.read_text().strip()[-2000:] if self._output.exists() else ""
        raise HarnessError(f"conductor did not start: {last_words or 'it said nothing'}")

    def stop(self, number: int = signal.SIGTERM) -> int:
        with self._lifeline:
            if not self._pid:
                return 1
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.exit_fd, number)
            ended = select.poll()
            ended.register(self.exit_fd, select.POLLIN)
            ended.poll(START_SECONDS * 1000)
            os.close(self.exit_fd)
            self._pid = 0
            self._lifeline.shutdown(socket.SHUT_WR)
            return 0 if self._lifeline.recv(16) else 1
