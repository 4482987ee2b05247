"""Conductors forked from a process that has loaded their code, which is most of the cost of starting one."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harnessd.errors import HarnessError
from harnessd.service.process import Child, DaemonProcess


class ForkServer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "harnessd.testing.scenario.fork_server"],
                env={name: value for name, value in os.environ.items() if name == "PYTHONPATH"},
                stdin=theirs.fileno(),
                start_new_session=True,
            )

    def close(self) -> None:
        self._requests.shutdown(socket.SHUT_RDWR)
        self._requests.close()
        self._process.wait()

    def ask(self, request: Mapping[str, object], descriptors: Sequence[int] = ()) -> Any:
        try:
            with self._lock:
                socket.send_fds(self._requests, [json.dumps(request).encode()], descriptors)
                return json.loads(self._requests.recv(64))
        except (OSError, ValueError):
            raise HarnessError("the process that forks conductors has ended") from None


class ForkedConductor(DaemonProcess):
    def __init__(self, server: ForkServer, environment: Mapping[str, str], log_path: Path) -> None:
        self._server = server
        # A folder of certificates is read as they are needed, and a file of them at every start.
        certificates = {"SSL_CERT_DIR": ssl.get_default_verify_paths().openssl_capath}
        super().__init__("conductor", {**certificates, **environment}, log_path)

    def _spawn(self, environment: Mapping[str, str], output: int | None) -> Child:
        assert output is not None
        return _Fork(self._server, self._server.ask({"fork": environment}, [output]))


class _Fork:
    def __init__(self, server: ForkServer, pid: int) -> None:
        self._server = server
        self.pid = pid
        self._exit_code: int | None = None

    def send_signal(self, sig: int) -> None:
        # Until it is reaped, its pid cannot be another's.
        if self._exit_code is None:
            os.kill(self.pid, sig)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int:
        return self._reap(0) or 0

    def _reap(self, options: int) -> int | None:
        if self._exit_code is None:
            self._exit_code = self._server.ask({"reap": self.pid, "options": options})
        return self._exit_code
