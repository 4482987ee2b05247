"""Asks a daemon to reload, and hears whether it has taken the config.

Only the daemon can tell: a unit's ExecReload= is not given the credentials that the config refers to.
"""

import os
import signal
import socket
import time
from contextlib import suppress

from harnessd.errors import ConfigError, HarnessError
from harnessd.service.process import readable, receive_from

_TIMEOUT_SECONDS = 150
_TAKEN, _REFUSED = b"taken", b"refused"


def ask(pid: int) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as answers:
        answers.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        try:
            answers.bind(_address(pid))
            ended = os.pidfd_open(pid)
            signal.pidfd_send_signal(ended, signal.SIGHUP)
        except (OSError, OverflowError) as error:
            raise HarnessError(f"cannot ask process {pid} to reload: {error}") from None
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while ready := readable([answers.fileno(), ended], deadline - time.monotonic()):
            # A daemon that exits instead of answering was going idle, and reads the config at its next start.
            reply = receive_from(answers, pid) if answers.fileno() in ready else _TAKEN
            if reply == _TAKEN:
                return
            if reply == _REFUSED:
                raise ConfigError(
                    "the daemon keeps its old config, as the new one is bad", "Its log has the cause"
                )
    raise HarnessError(f"process {pid} has not answered in {_TIMEOUT_SECONDS} s")


def answer(*, taken: bool) -> None:
    """Tell `ask` the outcome. Failure is ignored, since nobody listens after a plain SIGHUP."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(_TAKEN if taken else _REFUSED, socket.MSG_DONTWAIT, _address(os.getpid()))


def _address(pid: int) -> str:
    return f"\0harnessd-reload-{pid}"
