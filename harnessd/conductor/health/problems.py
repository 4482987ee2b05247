"""Everything that needs attention, each with a name for its cause that stays while the details change."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harnessd.conductor.engine.budget import daily_limit
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.health.integrity import Integrity
from harnessd.conductor.part import Part
from harnessd.config import Config
from harnessd.errors import StoreUnavailable
from harnessd.store import Connection, Database, health, last_backup, refusals, spending
from harnessd.text import dollars, one_line

DATABASE = "database"
_DAY_SECONDS, _HOUR_SECONDS = 86_400, 3600
_NEAR_SHARE = 0.8
_MOST_KINDS_OF_FAILURE = 5
_UNAUTHORIZED = 401
_CHANGING = re.compile(r"\S*\d\S*")


class Problem(NamedTuple):
    cause: str
    text: str
    is_shown: bool = True  # by `status` and `health`
    rings: bool = True


class Health:
    def __init__(self, config: Config, db: Database, engine: Engine, parts: Sequence[Part]) -> None:
        self.integrity = Integrity(db.path)
        self._config = config
        self._db = db
        self._engine = engine
        self._parts = parts

    def shown(self) -> list[Problem]:
        return [problem for problem in self.problems() if problem.is_shown]

    def problems(self) -> list[Problem]:
        found: list[Problem] = []
        damage = self.integrity.problem or self._db.damage
        try:
            with self._db.read() as connection:
                found += self._of_queue(connection)
                found += self._of_budget(connection)
                found += self._of_turns(connection)
                found += self._of_signatures(connection)
                # A part's line begins with what it is about, such as a tracker's name.
                lines = (line for part in self._parts for line in part.status())
                found += (Problem(re.split("[:,]", line)[0], line) for line in lines)
        except StoreUnavailable as error:
            damage = damage or str(error)
        return [*([Problem(DATABASE, damage)] if damage else []), *found, *self._of_host()]

    def _of_queue(self, connection: Connection) -> Iterator[Problem]:
        if problem := self._engine.runtime.problem:
            yield Problem("runtime", str(problem))
        elif retried := health.retried_turn(connection):
            yield Problem("waiting turns", "turn {} will be tried again: {}".format(*retried))

    def _of_budget(self, connection: Connection) -> Iterator[Problem]:
        limits, today = self._config.turn, spending.today(connection)
        if spent := daily_limit(limits, today):
            yield Problem("budget spent", str(spent))
        if today.dollars >= limits.max_cost_per_day * _NEAR_SHARE:
            used = f"{dollars(today.dollars)} of {dollars(limits.max_cost_per_day)}"
        elif today.counted_tokens >= limits.max_tokens_per_day * _NEAR_SHARE:
            used = f"{today.counted_tokens:,} of {limits.max_tokens_per_day:,} tokens"
        else:
            return
        yield Problem("budget", f"today's budget is near its end: {used}", is_shown=not spent)

    def _of_turns(self, connection: Connection) -> Iterator[Problem]:
        now = time.time()
        # A failure is told even if the very next turn succeeds.
        fresh = now - 2 * self._config.alerts.after_seconds - 5
        kinds: dict[str, list[health.Failure]] = {}
        for failure in health.failures(connection, now - _DAY_SECONDS):
            if not failure.is_over or failure.time > fresh:
                kinds.setdefault(one_line(_CHANGING.sub("N", failure.detail), 60), []).append(failure)
        for kind, (latest, *earlier) in list(kinds.items())[:_MOST_KINDS_OF_FAILURE]:
            others = f", like {len(earlier)} before it" if earlier else ""
            text = f"turn {latest.turn} failed{others}: {latest.detail}"
            yield Problem(f"failed turns: {kind}", text, is_shown=not latest.is_over)

    def _of_signatures(self, connection: Connection) -> Iterator[Problem]:
        """Anybody can send a bad signature. It rings only once a poll has found work that no webhook brought."""
        sources = self._config.events.sources()
        for refusal in refusals.recent(connection):
            source = sources.get(refusal.source)
            if refusal.status != _UNAUTHORIZED or not (source and source.secret):
                continue
            signed_at, missed = 0.0, False
            for arrival in health.arrivals(connection, refusal.source):
                if not arrival.polled:
                    signed_at = arrival.time
                    break
                missed |= arrival.started_turn and arrival.time > refusal.time - _HOUR_SECONDS
            if signed_at < refusal.time and (missed or refusal.time > time.time() - _HOUR_SECONDS):
                text = (
                    f"{refusal.source}: deliveries are refused for their signature, and none has been accepted "
                    f"since. Compare the webhook's secret with [events.{refusal.source}] secret"
                )
                yield Problem(f"{refusal.source} signatures", text, rings=missed)

    def _of_host(self) -> Iterator[Problem]:
        state_dir = self._config.state_dir
        with suppress(OSError):  # then the database cannot be read either, which is told
            disk = os.statvfs(state_dir)
            free = disk.f_bavail * disk.f_frsize >> 20
            mend = "Make room on it, perhaps with: harnessd prune --days 90"
            if free < self._config.alerts.least_free_megabytes:
                yield Problem("disk", f"the disk of {state_dir} has {free:,} MB free. {mend}")
            elif disk.f_files and not disk.f_favail:
                yield Problem("disk", f"the disk of {state_dir} has no inode left. {mend}")
            if cause := last_backup.failure(state_dir):
                yield Problem("backup", f"the last backup failed: {cause}")
