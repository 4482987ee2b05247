"""Loads the conductor once, and forks one for each request on standard input.

A request comes with a descriptor, the fork's lifeline. The fork writes its pid there once it is ready, says so
if it stops cleanly, and dies when the other side closes.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from harnessd.conductor import daemon
from harnessd.config import Config, load_config
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.service.lifecycle import Service

# What a conductor loads only once it needs it.
_LATE = ("harnessd.runtimes.builtin", "harnessd.telegram.connector", "httpcore2")
_LONGEST_REQUEST = 65536


class _Announced(Service):
    def __init__(self, config: Config, lifeline: socket.socket) -> None:
        super().__init__(config, daemon.prepare)
        self._lifeline = lifeline

    def ready(self, status: str) -> None:
        super().ready(status)
        self._lifeline.send(str(os.getpid()).encode())


def main() -> None:
    for name in _LATE:
        importlib.import_module(name)
    gc.freeze()
    # The kernel reaps the forks.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=sys.stdin.fileno())
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST, 1)
        if not request:
            return
        with socket.socket(fileno=descriptors[0]) as lifeline:
            if os.fork() == 0:
                try:
                    _set_apart(**json.loads(request))
                    _serve(lifeline)
                except HarnessError as error:
                    log.error(str(error))
                except Exception:
                    log.exception("the conductor failed")
                finally:
                    os._exit(0)


def _set_apart(environment: dict[str, str], log_path: str) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(environment)
    with open(os.devnull) as nothing, open(log_path, "a") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    log.configure("harnessd-conductor")


def _serve(lifeline: socket.socket) -> None:
    lifeline.set_inheritable(False)
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    config = load_config(None)
    daemon.prepare(config)
    service = _Announced(config, lifeline)
    daemon.run(service)
    service.finish()
    lifeline.send(b"stopped")


def _end_with(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    os._exit(1)


if __name__ == "__main__":
    main()
