"""A database that is lost is never replaced in silence, and its backups outlast a new one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harnessd.errors import ConfigError
from harnessd.store.migrate import migrate
from tests.admin.test_backup import fill, succeeds


def dated(harness):
    return Path(succeeds(harness, "backup").split()[1])


def test_a_missing_database_is_refused_until_it_is_restored(harness):
    harness.start("telegram-fake")
    succeeds(harness, "backup", "copy")
    harness.stop("telegram-fake")
    harness.database_path.unlink()
    for command in (["conductor"], ["telegram-fake"], ["migrate"], ["backup"], ["prune", "--days", 1]):
        done = harness.run("harnessd", *command)
        assert done.returncode == 2 and "harnessd restore" in done.stderr and "--afresh" in done.stderr
    assert not harness.database_path.exists()
    succeeds(harness, "restore", "copy")
    harness.start("conductor")


@pytest.mark.parametrize("trace", ["workers.lock", "harnessd.db.before-0006", "backups/harnessd-1.db"])
def test_what_an_earlier_release_left_shows_the_loss_too(harness, trace):
    fill(harness, trace)
    with pytest.raises(ConfigError, match="is gone"):
        migrate(harness.database_path)
    with closing(sqlite3.connect(harness.database_path)) as without_tables:
        without_tables.execute("PRAGMA journal_mode = WAL")
    with pytest.raises(ConfigError, match="is gone"):
        migrate(harness.database_path)


@pytest.mark.parametrize("loss", ["missing", "empty", "the whole state"])
def test_after_a_fresh_start_the_earlier_databases_backups_stay(harness, loss):
    harness.configure(backup={"keep": 1, "dir": "saved"})
    harness.forks.create_database(harness.database_path)
    earlier = dated(harness)
    if loss == "the whole state":
        shutil.rmtree(harness.state_dir)
        succeeds(harness, "migrate")
    else:
        assert "there is a database" in harness.run("harnessd", "migrate", "--afresh").stderr
        harness.database_path.unlink() if loss == "missing" else harness.database_path.write_bytes(b"")
        succeeds(harness, "migrate", "--afresh")
    _, newest = dated(harness), dated(harness)
    assert sorted(earlier.parent.iterdir()) == [earlier, newest]
