"""Health follows the dated backups: their outcome, their gaps and their age."""

import os
import time

import pytest

from harnessd import places
from harnessd.conductor.health.backups import Backups
from harnessd.config import load_config
from harnessd.removal import remove_tree
from tests.admin.test_backup import succeeds
from tests.admin.test_odd_folders import nest
from tests.conductor.conftest import agent  # noqa: F401

# ruff: noqa: F811

HOUR, DAY = 3600, 86_400


def fail_a_backup(harness):
    (in_the_way := harness.state_dir / "backups").touch()
    assert harness.run("harnessd", "backup").returncode
    in_the_way.unlink()


def problems(agent):
    return " ".join(text for text in agent.call("Status")["problems"] if "backup" in text)


def look(harness, *moments):
    """What the last of several conductors finds, each started at one of these times."""
    harness.configure(state_dir=harness.state_dir, runtime_dir=harness.runtime_dir)
    config = load_config(harness.config_path)
    return [" ".join(text for _, text in Backups(config).problems(now)) for now in moments][-1]


def hourly(start, hours):
    return [start + hour * HOUR for hour in range(hours + 1)]


def test_a_backup_to_a_named_file_neither_raises_nor_clears_anything(agent, harness):
    agent.start()
    assert harness.run("harnessd", "backup", "absent/copy").returncode and not problems(agent)
    fail_a_backup(harness)
    succeeds(harness, "backup", "copy")
    assert "the last backup failed" in problems(agent)
    succeeds(harness, "backup")
    assert not problems(agent)


def test_what_a_dated_backup_left_out_is_a_problem_until_one_is_whole(agent, harness):
    agent.start()
    os.close(nest(harness.state_dir / "work/1", "0" * 200, 25))
    succeeds(harness, "backup")
    remove_tree(harness.state_dir / "work/1")
    assert "left out 1 path, such as work/1/000" in problems(agent)
    succeeds(harness, "backup")
    assert not problems(agent)


def test_an_old_backup_is_a_remark_and_then_a_problem_that_says_what_to_do(agent, harness):
    agent.start()
    then = time.time() - 40 * DAY - HOUR
    os.utime(succeeds(harness, "backup").split()[1], (then, then))
    assert "40 days old" in agent.call("Status")["remarks"][0] and not problems(agent)
    harness.stop("conductor")
    look(harness, then, *hourly(time.time() - 3 * HOUR, 2))
    harness.start("conductor")
    assert "the newest backup is 40 days old" in problems(agent) and "from cron" in problems(agent)
    succeeds(harness, "backup")
    assert not problems(agent)


@pytest.mark.parametrize("folder", [None, "saved"])
def test_a_host_that_was_off_rings_only_once_its_timer_has_had_its_chance(harness, monkeypatch, folder):
    monkeypatch.setenv(places.MANAGER_VARIABLE, "user")
    harness.configure(backup={"dir": folder})
    harness.forks.create_database(harness.database_path)
    succeeds(harness, "backup")
    now = time.time()
    assert not look(harness, now, now + 7 * DAY, *hourly(now + 14 * DAY, 1))
    assert "14 days old. See: systemctl --user status" in look(harness, now + 14 * DAY + 2 * HOUR)


def test_a_new_install_has_a_night_for_its_first_backup_and_keep_0_wants_none(harness):
    harness.configure(backup={"keep": 7})
    harness.forks.create_database(harness.database_path)
    now = int(time.time())
    assert not look(harness, *hourly(now, 37))
    assert "no backup has been made" in look(harness, now + 38 * HOUR + 1)
    fail_a_backup(harness)
    harness.configure(backup={"keep": 0})
    assert not look(harness, now + 39 * HOUR)
