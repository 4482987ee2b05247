"""Listening sockets: inherited from systemd by name, or bound here."""

import fcntl
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from harnessd.config.values import Address
from harnessd.errors import ConfigError, HarnessError
from harnessd.places import SocketAddress

_FIRST_INHERITED = 3


class Listeners:
    """One daemon's listening sockets."""

    def __init__(self) -> None:
        ours = os.environ.get("LISTEN_PID") == str(os.getpid())
        count = int(os.environ.get("LISTEN_FDS", 0)) if ours else 0
        names = os.environ.get("LISTEN_FDNAMES", "").split(":") + ["unknown"] * count
        self._inherited = dict(enumerate(names[:count], _FIRST_INHERITED))
        self._cleanup = ExitStack()
        self.set_inheritable(False)

    @property
    def activated(self) -> bool:
        return bool(self._inherited)

    def get(self, name: str, address: Address | Path) -> list[socket.socket]:
        """The inherited sockets called `name`; when none at all were inherited, one bound to `address`."""
        if not self.activated:
            return [self._bind_unix(address) if isinstance(address, Path) else bind_tcp(address)]
        found = [listener for _, listener in self.inherited(name)]
        if not found:
            raise ConfigError(
                f"no socket named {name} was passed, only: {', '.join(self._inherited.values())}",
                f"Set FileDescriptorName={name} in its socket unit, and start that unit",
            )
        return found

    def inherited(self, name: str | None = None) -> list[tuple[str, socket.socket]]:
        # Duplicates, so that a server may close its own and a reload still has the originals to pass on.
        named = ((label, fd) for fd, label in self._inherited.items() if name in (None, label))
        return [(label, socket.socket(fileno=os.dup(fd))) for label, fd in named]

    def set_inheritable(self, inheritable: bool) -> None:
        for descriptor in self._inherited:
            os.set_inheritable(descriptor, inheritable)

    def lock(self, path: Path) -> bool:
        """Lock a file until `close`. False if another process has it."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._cleanup.callback(os.close, descriptor)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def close(self) -> None:
        """Remove the socket files bound here. Inherited ones are systemd's."""
        self._cleanup.close()

    def _bind_unix(self, path: Path) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        try:
            self._remove_stale(path)
            with SocketAddress(path) as address:
                listener.bind(address)
            path.chmod(0o600)
        except OSError as error:
            raise HarnessError(
                f"cannot listen on {path}: {error.strerror}", "Set another runtime_dir"
            ) from None
        self._cleanup.callback(path.unlink, missing_ok=True)
        listener.listen(socket.SOMAXCONN)
        return listener

    def _remove_stale(self, path: Path) -> None:
        """Remove a dead daemon's socket. If two daemons start at once, only the one with the lock goes on."""
        if not self.lock(path.with_suffix(".lock")) or is_served(path):
            raise HarnessError(
                f"another process already serves {path}", "Stop it, or set another runtime_dir"
            )
        path.unlink(missing_ok=True)


def is_served(path: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe, SocketAddress(path) as address:
        return probe.connect_ex(address) == 0
    return False


def bind_tcp(address: Address) -> socket.socket:
    dual_stack = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack or ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(
            (address.host, address.port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=dual_stack
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        mend = "Stop what holds that port, or change listen in the config"
        raise HarnessError(f"cannot listen on {address}: {cause}", mend) from None
