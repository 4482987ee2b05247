"""Duplicates are found wherever their keys are: in memory, in the log, or in the index."""

import random
import sqlite3
from contextlib import closing

import pytest

from harnessd.errors import StoreUnavailable
from harnessd.store import event_keys, open_database
from harnessd.store.event import Decision, Event
from harnessd.store.event_batch import EventBatch


@pytest.mark.parametrize("seed", range(3))
def test_two_receivers_that_restart_and_fail_at_random_agree_on_what_is_stored(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(event_keys, "MOST_IN_MEMORY", 60)
    chance, database = random.Random(seed), open_database(tmp_path / "db", synced=False)
    receivers, committed = [EventBatch(database), EventBatch(database)], {}
    for _ in range(400):
        chance.shuffle(receivers)
        batch, known = receivers[0], dict(committed)
        for number in chance.choices(range(1500), k=5):
            event = Event(
                source="gitea", kind="push", digest=str(number), delivery=str(number) * (number % 2)
            )
            keys = event_keys.keys_of(event)
            assert batch.find(keys[-1:]) == batch.find(keys) == known.get(number)
            if number not in known:
                known[number] = (
                    batch.append(event, Decision("respond_turn"), keys, pending=False),
                    "respond_turn",
                )
        match chance.choices(["commit", "fail", "die"], [20, 1, 1])[0]:
            case "commit":
                batch.commit()
                committed = known
            case "fail":
                with pytest.raises(StoreUnavailable):
                    batch.append(Event(source="gitea", kind=None), Decision("ignore"), keys, pending=False)
                with pytest.raises(StoreUnavailable):
                    batch.commit()
            case "die":
                batch.close()
                receivers[0] = EventBatch(database)
    for batch in receivers:
        batch.close()
    with closing(sqlite3.connect(database.path)) as raw:
        assert raw.execute("SELECT count(*) FROM new_event_keys").fetchone()[0] < 200 < len(committed)


def test_the_log_stays_short_when_each_run_stores_one_event(tmp_path, monkeypatch):
    monkeypatch.setattr(event_keys, "MOST_IN_MEMORY", 20)
    database = open_database(tmp_path / "db", synced=False)
    for number in range(50):
        event = Event(source="gitea", kind="push", digest=str(number))
        with closing(EventBatch(database)) as batch:
            batch.append(event, Decision("ignore"), event_keys.keys_of(event), pending=False)
            batch.commit()
    with closing(sqlite3.connect(database.path)) as raw:
        assert raw.execute("SELECT count(*) FROM new_event_keys").fetchone()[0] < 20
