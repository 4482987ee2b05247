"""What an operator meets, and does, when the state directory's disk is really full."""

import os

import pytest

from harnessd.testing.model import Reply, Rule
from tests.real.soak.site import PATIENCE_SECONDS, USERS, running_site
from tests.real.soak.traffic import SCRIPT
from tests.support import wait_until


@pytest.fixture
def site():
    with running_site(SCRIPT) as site:
        site.wait_for_account()
        yield site


def alerts(site):
    return [text.partition(":")[0] for text in site.shown(USERS[-1]) if text.startswith(("⚠️", "✅"))]


def test_a_conductor_that_starts_on_a_full_disk_tells_of_it_once(site):
    site.stop("events"), site.stop("conductor")
    site.change("SELECT 1 FROM turns")  # the last to close removes SQLite's other files
    for _ in range(2):
        site.disk.fill()
        site.start("conductor")
        wait_until(lambda: alerts(site), "the alert")
        assert "0 MB free" in site.run("harnessctl", "status").stdout
        site.stop("conductor")
    site.disk.make_room()
    site.start("conductor")
    wait_until(lambda: alerts(site)[-1] == "✅ Cleared", "its end")
    assert alerts(site) == ["⚠️ Needs attention", "✅ Cleared"]


def test_a_backup_that_finds_no_room_is_told_and_one_to_another_disk_works(site):
    site.disk.fill()
    assert site.run("harnessd", "backup").returncode == 1
    assert "backup" in site.causes()
    assert site.run("harnessd", "backup", site.root / "saved").returncode == 0
    assert "backup" in site.causes()
    site.disk.make_room()
    assert site.run("harnessd", "backup").returncode == 0
    assert "backup" not in site.causes()


def test_a_backup_does_not_take_the_last_room_from_the_daemons(site):
    (folder := site.state_dir / "work/1").mkdir(parents=True)
    (folder / "photos").write_bytes(os.urandom(10 << 20))
    site.disk.fill(left=13 << 20)
    done = site.run("harnessd", "backup")
    assert done.returncode == 1 and "too little room" in done.stderr
    assert list(site.state_dir.glob("backups/*")) == []


def test_prune_makes_room_as_the_alert_says(site):
    issue = site.redmine.new_issue()
    site.handle(site.redmine.write(issue, "@agent-bot JOB run 1"))
    (log,) = site.state_dir.glob("work/*/ran")
    log.write_bytes(bytes(50 << 20))
    site.disk.fill()
    done = site.run("harnessd", "prune", "--days", 0)
    assert done.returncode == 0 and "turns: 1" in done.stdout and "folders: 1" in done.stdout, done
    wait_until(lambda: not site.causes(), "all to be well")


def test_turns_that_begin_or_end_on_a_full_disk_wait_for_room(site):
    site.model.script = [
        Rule(regex="HOLD", replies=[Reply("{{hold}}", bash="echo new > new"), "Done."]),
        *SCRIPT,
    ]
    ending, delivery = site.hub.open_issue("HOLD", assignees=["agent-bot"])
    site.deliver(delivery)
    site.model.wait_for_hold(timeout=60)
    site.disk.fill(left=(4 << 20) - 100_000)  # which the database can still use
    site.model.release()
    beginning, delivery = site.hub.open_issue("JOB run 1", assignees=["agent-bot"])
    site.deliver(delivery)
    wait_until(lambda: all(any(t.postponements for t in site.turns(n)) for n in (ending, beginning)))
    assert "will be tried again: No space left" in site.problems() and site.causes() == {"disk"}
    site.disk.make_room()
    site.settle(PATIENCE_SECONDS)
    assert len(site.hub.pulls_for(ending)) == len(site.hub.pulls_for(beginning)) == 1


def test_a_disk_without_inodes_is_a_problem(site):
    site.disk.take_inodes()
    assert "inodes left" in site.problems()
