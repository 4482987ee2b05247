"""The backups of a host without systemd's timer."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping

from harnessd.config import Config
from harnessd.service import log
from harnessd.store.last_backup import DATED

_FIRST_AFTER_SECONDS = 600  # so that a short trial leaves none
_RETRY_SECONDS = 3600
_DAY_SECONDS = 86_400


class DailyBackup:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._look_at = time.time() + _FIRST_AFTER_SECONDS

    def start_if_due(self, config: Config, environment: Mapping[str, str], now: float) -> None:
        """A backup records its own failure, for the conductor to tell."""
        if (self.process and self.process.poll() is None) or now < self._look_at or not config.backup.keep:
            return
        self._look_at = now + _RETRY_SECONDS
        try:
            if all(os.path.getmtime(path) < now - _DAY_SECONDS for path in config.backups_dir.glob(DATED)):
                command = [sys.executable, "-P", "-m", "harnessd", "backup"]
                self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
        except OSError as error:
            log.error(f"cannot start a backup: {error}")

    def finish(self) -> None:
        if self.process:
            self.process.wait()
