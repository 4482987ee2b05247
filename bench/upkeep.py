"""Backup, restore, prune, health, status and metrics, on a new harness and on one with a long history."""

import os
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from functools import partial

from bench.report import Row
from bench.timing import elapsed_ms, median_ms
from tests.trackers.redmine import KEY, Redmine
from tests.trackers.rig import SOURCE, Rig, rigged
from tests.trackers.rig import run as command

_SAMPLES = 5
_FOLDERS = 500
_FILE_BYTES = 100_000


def run() -> Iterator[Row]:
    for turns in (10, 20_000):
        with redirect_stdout(None), Redmine() as redmine:  # the rig prints the daemons' logs as it closes
            settings = {"url": redmine.url, "token": f"literal:{KEY}", "actors": [5], "poll_seconds": 0}
            with rigged(redmine=SOURCE | settings) as rig:
                rig.begin()
                rig.handle(redmine.write(redmine.new_issue(), f"@agent-bot {command('seq 300')}"))
                rig.stop("events"), rig.stop("conductor")
                _repeat_turn(rig, turns - 1)
                rows = [*_looking(rig, f"{turns:,} turns"), *_keeping(rig, f"{turns:,} turns")]
        yield from rows


def _repeat_turn(rig: Rig, count: int) -> None:
    """Each copy has its event, conversation and messages. The first few hundred have a folder and a report too."""
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n LIMIT {count})"
    own = dict.fromkeys(("turn_id", "event_id", "conversation_id", "folder"), "i")
    own |= {name: f"{name} || i" for name in ("subject", "key", "session_id")} | {"report": "i || '.md'"}
    for table in ("events", "event_outcomes", "conversations", "turns", "messages", "tool_uses", "audit"):
        values = own | {"id": "i" if table in ("events", "conversations", "turns") else "NULL"}
        names = [row[1] for row in rig.change(f"PRAGMA table_info({table})")]
        copied = ", ".join(values.get(name, name) for name in names)
        rig.change(f"{numbers} INSERT INTO {table} SELECT {copied} FROM n, {table}")
    for number in range(1000, 1000 + min(count, _FOLDERS)):
        (folder := rig.state_dir / "work" / str(number)).mkdir()
        (folder / "notes.txt").write_text(os.urandom(_FILE_BYTES // 4).hex())
        (folder / "photo.jpg").write_bytes(os.urandom(_FILE_BYTES // 2))
        (rig.state_dir / "reports" / f"{number}.md").write_text("A line of the report.\n" * 100)


def _looking(rig: Rig, size: str) -> Iterator[Row]:
    rig.start("conductor", "events")
    yield Row(f"reading for damage, {size}", elapsed_ms(partial(rig.conductor.call, "Problems")), "ms")
    for name, method in (("health", "Problems"), ("status", "Status"), ("metrics", "Metrics")):
        yield Row(f"harnessctl {name}, {size}", median_ms(partial(rig.ctl, name), _SAMPLES), "ms")
        yield Row(f"  its call, {method}", median_ms(partial(rig.conductor.call, method), _SAMPLES), "ms")
    rig.stop("conductor"), rig.stop("events")


def _keeping(rig: Rig, size: str) -> Iterator[Row]:
    def harnessd(*arguments: object) -> float:
        return elapsed_ms(lambda: rig.run("harnessd", *arguments).check_returncode())

    def by_hand() -> None:
        with (
            closing(sqlite3.connect(rig.database_path)) as db,
            closing(sqlite3.connect(rig.root / "copy")) as copy,
        ):
            db.backup(copy)
            copy.execute("PRAGMA integrity_check").fetchall()
        subprocess.run(
            ["tar", "-czf", rig.root / "copy.tgz", "work", "reports"], cwd=rig.state_dir, check=True
        )

    saved = rig.root / "saved"
    ours = harnessd("backup", saved)
    name = f"backup, {size}, {saved.stat().st_size / 1e6:.0f} MB"
    yield Row(name, ours, "ms", elapsed_ms(by_hand), "SQLite's backup and check, and tar")
    yield Row(f"restore, {size}", harnessd("restore", saved), "ms")
    yield Row(f"prune of all, {size}", harnessd("prune", "--days", 0), "ms")
