"""Keeps the configured daemons running on a host without systemd."""

import os
import shutil
import signal
import time
from pathlib import Path

from harnessd.admin import daemons
from harnessd.admin.daily_backup import DailyBackup
from harnessd.config import Config, load_config
from harnessd.errors import ConfigError, HarnessError
from harnessd.service import log
from harnessd.service.process import DaemonProcess, readable

_FIRST_PAUSE_SECONDS = 0.25
# After a daemon has run this long, its next crash counts as its first.
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_LOG_BYTES = 16 * 1024 * 1024


class Supervisor:
    def __init__(self, config: Config, logs: Path | None) -> None:
        """Each daemon writes a file in `logs`, or without it to our own output."""
        self.running: dict[str, DaemonProcess] = {}
        self._config = config
        self._logs = logs
        self._started_at: dict[str, float] = {}
        self._pauses: dict[str, float] = {}
        self._due: dict[str, float] = {}
        self._backup = DailyBackup()
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def start(self) -> None:
        """Returns when all are ready, and raises what kept one from it."""
        for daemon in [self._launch(name) for name in daemons.configured(self._config)]:
            daemon.wait_ready()

    def watch(self) -> None:
        """Until a signal says to stop."""
        while True:
            now = time.monotonic()
            seconds = min(self._due.values(), default=now + _LONGEST_PAUSE_SECONDS) - now
            exits = [daemon.exit_fd for daemon in self.running.values()]
            if self._signals in readable([self._signals, *exits], seconds):
                if set(os.read(self._signals, 64)) != {signal.SIGHUP}:
                    return
                self._reload()
            self._notice_exits()
            self._start_due()
            self._rotate_logs()
            self._backup.start_if_due(self._config, self._environment(), time.time())

    def stop(self) -> None:
        # The conductor first, so that it does not outlive the servers that it talks to.
        for name in sorted(self.running, key=lambda name: name != "conductor"):
            self.running.pop(name).stop()
        self._backup.finish()

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        if self._config.path:
            environment["HARNESSD_CONFIG"] = str(self._config.path)
        return environment

    def _launch(self, name: str) -> DaemonProcess:
        self._started_at[name] = time.monotonic()
        self.running[name] = DaemonProcess(
            name, self._environment(), self._logs and self._logs / f"{name}.log"
        )
        return self.running[name]

    def _notice_exits(self) -> None:
        for name in [name for name, daemon in self.running.items() if daemon.wait(0) is not None]:
            if (code := self.running.pop(name).stop()) == ConfigError.exit_code:
                log.error(f"{name} refuses the config, and stays down until the next reload")
            else:
                self._try_later(
                    name, f"{name} ended with " + (f"signal {-code}" if code < 0 else f"code {code}")
                )

    def _try_later(self, name: str, cause: str) -> None:
        in_a_row = time.monotonic() - self._started_at[name] < _LONGEST_PAUSE_SECONDS
        pause = max(_FIRST_PAUSE_SECONDS, in_a_row * self._pauses.get(name, 0) * 2)
        self._pauses[name] = min(pause, _LONGEST_PAUSE_SECONDS)
        self._due[name] = time.monotonic() + self._pauses[name]
        log.warning(f"{cause}; it starts again in {self._pauses[name]:g} s")

    def _start_due(self) -> None:
        for name in [name for name, due in self._due.items() if due <= time.monotonic()]:
            del self._due[name]
            try:
                self._launch(name).wait_ready()
            except HarnessError as error:
                log.error(str(error))
                self.running[name].send_signal(signal.SIGKILL)  # in case it hangs
            except OSError as error:
                self._try_later(name, f"cannot start {name}: {error}")

    def _reload(self) -> None:
        try:
            self._config = load_config(self._config.path)
        except HarnessError as error:
            log.error(f"not reloaded; the old config stays in force: {error}")
            return
        wanted = daemons.configured(self._config)
        for name in list(self.running):
            if name in wanted:
                self.running[name].send_signal(signal.SIGHUP)
            else:
                self.running.pop(name).stop()
        self._due = {name: 0.0 for name in wanted if name not in self.running}

    def _rotate_logs(self) -> None:
        """By copying, as the daemons keep their files open."""
        for path in self._logs.glob("*.log") if self._logs else ():
            try:
                if path.stat().st_size > _LONGEST_LOG_BYTES:
                    shutil.copy(path, f"{path}.1")
                    os.truncate(path, 0)
            except OSError as error:
                log.warning(f"cannot rotate {path}: {error.strerror}")
