"""Decides on events and stores them, a batch to a commit."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

from harnessd.config import Config
from harnessd.errors import StoreUnavailable
from harnessd.service import log
from harnessd.sources.decision import Policy
from harnessd.sources.sites import home_site, may_be_one_site
from harnessd.store.event import Event
from harnessd.store.event_batch import EventBatch
from harnessd.store.event_keys import keys_of
from harnessd.store.events import shown

_NOTED_IN_FULL = 5
_THROTTLE_SECONDS = 3600
_REFUSAL_SECONDS = 1


class DeliveryReceipt(msgspec.Struct, frozen=True):
    status: Literal["stored", "duplicate"]
    id: int
    action: str


class Inbox:
    """Nothing that `accept` returns holds until `commit` has returned true."""

    def __init__(self, batch: EventBatch, config: Config, wake: Callable[[], None]) -> None:
        self._batch = batch
        self._wake = wake
        self._policies = {name: Policy(name, config) for name in config.events.sources()}
        self._homes = {name: home_site(config, name) for name in self._policies}
        self._throttle = _Throttle()
        self._uncounted_refusals: Counter[tuple[str, int]] = Counter()
        self._causes: dict[tuple[str, int], str] = {}
        self._next_refusal_write = 0.0
        self._lines: list[log.Record] = []
        self._has_work = False
        self._failing = False

    def accept(self, event: Event) -> DeliveryReceipt:
        self._unify_site(event)
        keys = keys_of(event)
        if earlier := self._batch.find(keys):
            self._record("duplicate", {"event": earlier[0], "source": event.source, "digest": event.digest})
            return DeliveryReceipt("duplicate", *earlier)
        policy, home = self._policies[event.source], self._homes[event.source]
        account = self._batch.account(event.source, home) if policy.settings.token else None
        decision = policy.decide(event, account, self._batch.is_engaged)
        pending = policy.concerns_conductor(event, decision)
        event_id = self._batch.append(event, decision, keys, pending=pending)
        if policy.engages(event, decision, account):
            self._batch.engage(event, event_id)
        self._has_work |= pending
        self._record("stored", shown(event_id, event, decision))
        return DeliveryReceipt("stored", event_id, decision.action)

    def note_refusal(self, source: str, status: int, cause: str) -> None:
        """Count a refused delivery. Strangers can cause these, so they get few log lines and one write a second."""
        key = (source, status)
        self._uncounted_refusals[key] += 1
        self._causes[key] = cause
        if count := self._throttle.count(key):
            fields = {"source": source, "status": status, "cause": cause, "count": count}
            log.warning("delivery refused", **fields)
            self._write_refusals(fields)

    def refusals_due_in(self) -> float:
        """Seconds until `count_refusals` has something to write."""
        if self._failing or not self._uncounted_refusals:
            return math.inf
        return max(0, self._next_refusal_write - time.monotonic())

    def count_refusals(self, *, at_once: bool = False) -> None:
        if self._uncounted_refusals and (at_once or not self.refusals_due_in()):
            self._write_refusals()

    def probe(self) -> None:
        """After a failure, find out whether writing works again."""
        if self._failing:
            self._batch.record("receiver.resumed", {})
            self._lines.append(("storing again", {}))

    def commit(self) -> bool:
        try:
            self._batch.commit()
        except StoreUnavailable as error:
            self._lines.clear()
            self._failing = True
            if count := self._throttle.count(("", 503)):
                log.error(f"answering 503: {error}", count=count)
            return False
        self._failing = self._failing and not self._lines
        return True

    def announce(self) -> None:
        """After the answers have gone out: log the batch, checkpoint, and wake the conductor."""
        log.info_all(self._lines)
        self._lines.clear()
        self._batch.checkpoint()
        if self._has_work:
            self._has_work = False
            self._wake()

    def _write_refusals(self, noted: Mapping[str, object] | None = None) -> None:
        # Strangers must not make the loop wait for a database that is known to be locked.
        if self._failing:
            return
        self._next_refusal_write = time.monotonic() + _REFUSAL_SECONDS
        try:
            while self._uncounted_refusals:
                key, deliveries = self._uncounted_refusals.popitem()
                self._batch.count_refusals(*key, self._causes[key], deliveries)
            if noted:
                self._batch.record("event.refused", noted)
        except StoreUnavailable:
            self._failing = True

    def _unify_site(self, event: Event) -> None:
        """Call the configured site by its configured name, as polling does. Any other keeps its own."""
        home, site = self._homes[event.source], event.site
        if not home:
            return
        # A wrong guess would post answers on another site's subjects, so nothing is guessed once public_url is set.
        guessed = not self._policies[event.source].settings.public_url and may_be_one_site(site, home)
        if not site or (guessed and self._batch.alias(event.source, home, site) == site):
            event.site = home

    def _record(self, what: str, fields: Mapping[str, object]) -> None:
        self._batch.record(f"event.{what}", fields)
        self._lines.append((f"delivery {what}", fields))


class _Throttle:
    """Lets through the first few of each hour, and then the 10th, the 100th and so on."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()
        self._until = 0.0

    def count(self, key: tuple[str, int]) -> int:
        """How many there have been this hour; 0 if this one is to go unsaid."""
        if (now := time.monotonic()) >= self._until:
            self._counts.clear()
            self._until = now + _THROTTLE_SECONDS
        self._counts[key] += 1
        count = self._counts[key]
        return count if count <= _NOTED_IN_FULL or str(count).rstrip("0") == "1" else 0
