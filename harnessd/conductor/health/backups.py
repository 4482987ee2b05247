"""Whether the dated backups are made, and are whole."""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from harnessd import places
from harnessd.config import Config
from harnessd.store import last_backup
from harnessd.text import counted

_HOUR_SECONDS = 3600
# A nightly timer has had its night by then, even that of a new install.
_OVERDUE_SECONDS = 36 * _HOUR_SECONDS
# A timer makes up for a missed night within half an hour, and `up` within one. The rest is for the backup itself.
_CHANCE_SECONDS = 2 * _HOUR_SECONDS
# An idle conductor is started every hour. After a longer gap the harness was off, and so was its timer.
_LONGEST_GAP_SECONDS = 1.25 * _HOUR_SECONDS
_SAVE_SECONDS = 60


class _Watch(msgspec.Struct):
    """Kept in a file, since a conductor may live for only minutes."""

    wanted_since: float
    looked_at: float = 0
    overdue_seconds: float = 0  # for which the harness has run since a backup became overdue


class Backups:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._path = config.state_dir / "backup.watch"
        self._watch: _Watch | None = None
        with suppress(OSError, ValueError):
            if config.backup.keep:
                self._watch = msgspec.json.decode(self._path.read_bytes(), type=_Watch)
            else:
                self._path.unlink()

    def problems(self, now: float) -> Iterator[tuple[str, str]]:
        """Each with its cause."""
        if not self._config.backup.keep:
            return
        state_dir, newest = self._config.state_dir, self._newest(now)
        is_missed = self._overdue_seconds(newest, now) >= _CHANCE_SECONDS
        if cause := last_backup.failure(state_dir):
            yield "backup", f"the last backup failed: {cause}"
        elif is_missed:
            yield "backup", f"{_age(newest, now)}. {_mend()}"
        if (made := last_backup.last_made(state_dir)).left_out:
            mend = "Remove or mend what cannot be saved, and run: harnessd backup"
            left_out = f"{counted(made.left_out, 'path')}, such as {made.example}"
            yield "incomplete backup", f"the last backup left out {left_out}. {mend}"

    def remarks(self, now: float) -> list[str]:
        """An old backup is shown while the timer still has its chance."""
        newest = self._newest(now) if self._config.backup.keep else 0
        if not newest or now - newest < _OVERDUE_SECONDS or "backup" in dict(self.problems(now)):
            return []
        return [f"{_age(newest, now)}, so one is due. {_mend()}"]

    def _newest(self, now: float) -> float:
        """Another folder than the default may be hidden from this unit, or on a mount that hangs."""
        recorded, times = last_backup.last_made(self._config.state_dir).time, []
        if not (recorded and self._config.backup.dir):
            with suppress(OSError):
                times = [path.stat().st_mtime for path in self._config.backups_dir.glob(last_backup.DATED)]
        # One that was made while the clock was far ahead must not count as new for years.
        return max((each for each in times or [recorded] if each < now + _OVERDUE_SECONDS), default=0)

    def _overdue_seconds(self, newest: float, now: float) -> float:
        watch = self._watch or _Watch(now)
        gap, since = now - watch.looked_at, min(watch.wanted_since, now)
        if now - max(newest, since) < _OVERDUE_SECONDS:
            watch = _Watch(since)
        elif not 0 <= gap < _SAVE_SECONDS:
            watch = _Watch(since, now, watch.overdue_seconds + (gap if 0 < gap < _LONGEST_GAP_SECONDS else 0))
        if watch != self._watch:
            self._watch = watch
            with suppress(OSError):  # a full disk is told as such
                self._path.touch(0o600)
                self._path.write_bytes(msgspec.json.encode(watch))
        return watch.overdue_seconds


def _age(newest: float, now: float) -> str:
    if not newest:
        return "no backup has been made"
    hours = int((now - newest) // _HOUR_SECONDS)
    return f"the newest backup is {counted(hours, 'hour') if hours < 48 else counted(hours // 24, 'day')} old"


def _mend() -> str:
    if manager := os.environ.get(places.MANAGER_VARIABLE):
        user = "" if manager == "system" else " --user"
        return f"See: systemctl{user} status harnessd-backup.timer harnessd-backup.service"
    return (
        "Without systemd, only harnessd up makes them. Use that, run harnessd backup daily from cron, "
        "or set [backup] keep = 0 to do without"
    )
