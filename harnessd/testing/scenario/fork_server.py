"""Loads the conductor once, and then forks and reaps conductors as asked on standard input, a Unix socket."""

import gc
import importlib
import json
import os
import socket
import sys

from harnessd.cli.main import main as harnessd

_LOADED = (
    "harnessd.cli.daemon",
    "harnessd.conductor.daemon",
    "harnessd.runtimes.builtin.loop",
    "harnessd.conductor.telegram.connector",
    "httpcore2",
)
_LONGEST_REQUEST = 65536


def main() -> None:
    for name in _LOADED:
        importlib.import_module(name)
    gc.freeze()
    requests = socket.socket(fileno=sys.stdin.fileno())
    while True:
        data, descriptors, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST, 1)
        if not data:
            return
        request = json.loads(data)
        if "reap" in request:
            ended, status = os.waitpid(request["reap"], request["options"])
            answer = os.waitstatus_to_exitcode(status) if ended else None
        else:
            answer = _fork(request["fork"], descriptors[0])
        requests.send(json.dumps(answer).encode())


def _fork(environment: dict[str, str], output: int) -> int:
    if pid := os.fork():
        os.close(output)
        return pid
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with open(os.devnull) as nothing:
        for number, descriptor in enumerate((nothing.fileno(), output, output)):
            os.dup2(descriptor, number)
    os.close(output)
    # Tearing the interpreter down would copy every page that it shares.
    os._exit(harnessd(["conductor"]))


if __name__ == "__main__":
    main()
