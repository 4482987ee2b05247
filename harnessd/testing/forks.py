"""Starts daemons and commands by forking a process that has loaded their code, which is most of the cost of a start."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from harnessd.errors import HarnessError
from harnessd.service.process import DaemonProcess, Spawned, readable

# Meant for the service that the tests themselves may be running in, or for a real harness.
_NOT_OURS = ("HARNESSD_", "NOTIFY_SOCKET", "WATCHDOG_USEC", "JOURNAL_STREAM")
# Python reads these when it starts, so a fork cannot be given other values.
_START_VARIABLES = ("PYTHONPATH", "PYTHONUTF8", "PYTHONIOENCODING", "LANG", "LC_ALL", "TZ", "TMPDIR")
_CERTIFICATES = ssl.get_default_verify_paths().openssl_capath


class ForkServer:
    """Use as a context manager, and stop its daemons before it ends. Any thread may call it."""

    def __init__(self) -> None:
        # Removed by the server, so that it goes even if this process is killed.
        self.scratch = Path(tempfile.mkdtemp(prefix="harnessd-"))
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_NOT_OURS)
        }
        self._namespaces = _namespaces()
        self._log_path = self.scratch / "server.log"
        self.template = self.scratch / "template"  # folders put here are in every new state directory
        self._empty_path = self.scratch / "empty.db"
        self._heir: list[socket.socket] = []  # during a rehearsal, what its conductor is to serve afterwards
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._servers = [self._requests]
        with theirs, self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "harnessd.testing.fork_server", self.scratch, self._empty_path],
                env=self.environment,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for requests in self._servers:
            # A shutdown, not just a close: a test may have forked, and its child holds a copy.
            requests.shutdown(socket.SHUT_RDWR)
            requests.close()
        self._process.wait()

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Start and stop one conductor within. Later forks inherit the modules and statements that it used."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._servers.append(ours)
        self._heir = [theirs]
        with theirs:
            try:
                yield
            finally:
                self._heir = []
        self._requests = ours

    def create_database(self, path: Path) -> None:
        """Spare a daemon its migration, by copying an empty database to `path` unless there is one."""
        # If the copy fails, the daemon meets the same fault and reports it.
        with suppress(OSError):
            if not path.exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)
                shutil.copy(self._empty_database, path)
                for folder in self.template.glob("*"):
                    shutil.copytree(folder, path.parent / folder.name)

    @cached_property
    def _empty_database(self) -> Path:
        self._ask(self._requests, {"migrate": True})
        return self._empty_path

    def suits(self, environment: Mapping[str, str]) -> bool:
        """Whether a fork would be the same as an ordinary process with this environment."""
        same_start = all(environment.get(key) == self.environment.get(key) for key in _START_VARIABLES)
        return same_start and _namespaces() == self._namespaces

    def launch(self, name: str, environment: Mapping[str, str], log_path: Path) -> DaemonProcess:
        if not self.suits(environment):
            return DaemonProcess(name, environment, log_path)
        return DaemonProcess(name, environment, log_path, spawn=self._fork_daemon)

    def run(
        self, words: Sequence[str], environment: Mapping[str, str], directory: Path, seconds: float
    ) -> subprocess.CompletedProcess[str]:
        """As `subprocess.run` of `harnessd` with these words, with no input and its output captured."""
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8") as output,
            tempfile.TemporaryFile("w+", encoding="utf-8") as errors,
        ):
            request = {"words": words, "directory": str(directory), "is_daemon": False}
            pid, reap = self._fork(request, environment, output.fileno(), errors.fileno())
            ended = os.pidfd_open(pid)
            try:
                if not readable([ended], seconds):
                    raise subprocess.TimeoutExpired(["harnessd", *words], seconds)
            finally:
                os.close(ended)
                os.kill(pid, signal.SIGKILL)  # until it is reaped, its pid cannot be another's
                code = reap()
            output.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(["harnessd", *words], code, output.read(), errors.read())

    def _fork_daemon(self, name: str, environment: Mapping[str, str], output: int | None) -> Spawned:
        assert output is not None
        heir = [each.fileno() for each in self._heir if name == "conductor"]
        request = {"words": [name], "directory": os.getcwd(), "is_daemon": True, "is_rehearsal": bool(heir)}
        return self._fork(request, environment, output, output, *heir)

    def _fork(
        self, request: Mapping[str, object], environment: Mapping[str, str], *descriptors: int
    ) -> Spawned:
        # A folder of certificates is read as they are needed, and a file of them whole at every start.
        request = {**request, "environment": {"SSL_CERT_DIR": _CERTIFICATES, **environment}}
        parent = self._requests
        pid = self._ask(parent, request, *descriptors)
        return pid, lambda: self._ask(parent, {"reap": pid})

    def _ask(self, server: socket.socket, request: Mapping[str, object], *descriptors: int) -> int:
        ours, theirs = socket.socketpair()
        with ours, suppress(OSError, ValueError):
            with theirs:
                socket.send_fds(server, [json.dumps(request).encode()], [theirs.fileno(), *descriptors])
            return int(ours.recv(64))
        last_words = self._log_path.read_text(errors="replace").strip()[-2000:]
        raise HarnessError(f"the process that forks daemons has ended: {last_words or 'it said nothing'}")


def _namespaces() -> list[str]:
    return [os.readlink(f"/proc/thread-self/ns/{kind}") for kind in ("net", "mnt")]
