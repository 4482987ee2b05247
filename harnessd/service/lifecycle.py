"""A daemon's life: ready, watched, and ended by a signal, a reload or having nothing to do."""

import asyncio
import functools
import gc
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sdnotify import SystemdNotifier

from harnessd.config import Config, load_config, redact
from harnessd.config.values import Address
from harnessd.errors import ConfigError, HarnessError
from harnessd.service import log, reload
from harnessd.service.sockets import Listeners
from harnessd.text import one_line

# How long requests in flight get to finish.
STOP_SECONDS = 20.0
_LONGEST_TICK_SECONDS = 30.0
_MOST_OPEN_FILES = 65536
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
notifier = functools.cache(SystemdNotifier)


def state_lock(config: Config, daemon: str) -> Path:
    return config.state_dir / f"only-{daemon}.lock"


class Service:
    """What a daemon's `run` is handed. Its main loop calls `tick`, or awaits `serve`, until `stopping`.

    A reload checks the new config, stops gracefully, and executes the daemon again in the same process
    with the same inherited sockets. So every key takes effect, and no daemon has reload code of its own.
    """

    def __init__(self, config: Config, prepare: Callable[[Config], object], remark: str = "") -> None:
        """`remark` follows every status line."""
        self.config = config
        self.stopping = False
        self.reloading = False
        self.idled = False
        self._prepare = prepare
        self._listeners = Listeners()
        self._remark = remark
        self._status = ""
        self._last_work = time.monotonic()
        self._next_watchdog = 0.0
        self._signals: list[int] = []
        self._watchdog_seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._idle_seconds = config.idle_exit_seconds if self._listeners.activated else 0
        self.tick_seconds = min(
            seconds
            for seconds in (self._watchdog_seconds / 4, self._idle_seconds / 2, _LONGEST_TICK_SECONDS)
            if seconds
        )
        # Readable when a signal has come, so that a loop need not wait for its next tick.
        self.wake_fd, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        _raise_file_limit()

    def listen(self, name: str, address: Address | Path) -> list[socket.socket]:
        """Names are `http` and `control`, as the units' FileDescriptorName= gives them."""
        listeners = self._listeners.get(name, address)
        if isinstance(address, Path):
            self._lock_state_dir(address.stem)
        return listeners

    def ready(self, status: str) -> None:
        log.info(f"ready: {status}")
        gc.freeze()
        gc.enable()
        self.touch()  # the time spent starting does not count towards the idle exit
        self._status = status
        notify(f"READY=1\n{self._status_line()}")

    def status(self, status: str) -> None:
        """Set the line that `systemctl status` shows."""
        if status != self._status:
            self._status = status
            notify(self._status_line())

    def touch(self) -> None:
        """Note work that may be over by the next tick, so that it still postpones the idle exit."""
        self._last_work = time.monotonic()

    def tick(self, busy: bool) -> None:
        """Call from the working loop, at least every `tick_seconds` and when `wake_fd` is readable."""
        now = time.monotonic()
        if self._watchdog_seconds and now >= self._next_watchdog:
            self._next_watchdog = now + self._watchdog_seconds / 8
            notify("WATCHDOG=1")
        while self._signals:
            with suppress(BlockingIOError):
                os.read(self.wake_fd, 64)
            self._act_on(self._signals.pop(0))
        if busy:
            self._last_work = now
        elif self._idle_seconds and now - self._last_work >= self._idle_seconds and not self.stopping:
            self.idled = True
            self._stop("nothing to do; the next connection starts it again")

    async def serve(self, busy: Callable[[], bool]) -> None:
        """Tick until it is time to stop, and go on ticking through the stop."""
        loop = asyncio.get_running_loop()
        stopped = asyncio.Event()

        def tick() -> None:
            self.tick(self.stopping or busy())
            if self.stopping:
                stopped.set()

        def tick_regularly() -> None:
            loop.call_later(self.tick_seconds, tick_regularly)
            tick()

        loop.add_reader(self.wake_fd, tick)
        tick_regularly()
        await stopped.wait()

    def finish(self) -> None:
        """After `run` has returned. Does not itself return if this is a reload."""
        self._listeners.close()
        if self.reloading and all(number == signal.SIGHUP for number in self._signals):
            # Signals stay blocked across the exec, until the new program has installed its handlers.
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
            self._listeners.set_inheritable(True)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def _lock_state_dir(self, daemon: str) -> None:
        """Keep out a second copy of the daemon that has another runtime directory, as under cron."""
        state_dir = self.config.state_dir
        try:
            alone = self._listeners.lock(state_lock(self.config, daemon))
        except OSError as error:
            mend = "Check the state directory's owner and free space"
            raise HarnessError(f"cannot write to {state_dir}: {error.strerror}", mend) from None
        if not alone:
            raise HarnessError(f"another {daemon} is using {state_dir}", "Stop it, or set another state_dir")

    def _on_signal(self, number: int, _frame: object) -> None:
        self._signals.append(number)
        with suppress(BlockingIOError):
            os.write(self._wake_writer, b"!")

    def _act_on(self, number: int) -> None:
        if number != signal.SIGHUP:
            self.reloading = False
            self._stop(signal.Signals(number).name)
        elif not self.stopping:
            self._reload()

    def _reload(self) -> None:
        try:
            self._prepare(config := load_config(self.config.path))
            if config.state_dir != self.config.state_dir:
                raise ConfigError(
                    "state_dir changes only with a restart", "Under systemd, run: harnessd install"
                )
        except HarnessError as error:
            log.error(f"not reloaded; the old config stays in force: {error}")
            reload.answer(taken=False)
            return
        log.info("reloading")
        self.stopping = self.reloading = True
        notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        reload.answer(taken=True)

    def _stop(self, reason: str) -> None:
        log.info(f"stopping: {reason}")
        self.stopping = True
        notify("STOPPING=1")

    def _status_line(self) -> str:
        return "STATUS=" + one_line(redact("; ".join(filter(None, (self._status, self._remark)))))


def notify(state: str) -> None:
    """Tell systemd, if it is listening."""
    # sdnotify encodes as Latin-1, and silently drops a message that has anything else.
    notifier().notify(state.encode().decode("latin-1"))


def _raise_file_limit() -> None:
    """The usual 1,024 descriptors are too few for a server that holds long polls open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_OPEN_FILES)), hard))
