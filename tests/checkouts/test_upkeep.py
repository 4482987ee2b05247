"""The disk that checkouts take, and those that were made before they had a .git."""

import hashlib
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harnessd.store.migrate import migrate
from harnessd.testing.scenario.forge import GIT_ENVIRONMENT
from tests.support import wait_until
from tests.trackers.rig import run
from tests.trackers.test_github import assign, checkouts, files_in


def test_idle_checkouts_go_when_over_the_bound_but_unpublished_work_stays(idle_rig, hub):
    rig = idle_rig
    rig.configure(events={"max_checkout_megabytes": 1})
    rig.start("events", "conductor")
    rig.wait_for_account()
    bulk = "mkdir node_modules; head -c 2M /dev/urandom > node_modules/bulk"
    pushed = assign(rig, hub, run(f"touch pushed; {bulk}"))
    hub.faults[r"POST .*/git-receive-pack"] = (403, b"")
    refused = assign(rig, hub, run(f"touch refused; {bulk}"))
    hub.faults.clear()
    left = assign(rig, hub, run(f"echo notes > left.log; {bulk}"))
    wait_until(lambda: not list(rig.state_dir.glob("work/*/node_modules")) and not checkouts(rig, pushed))
    rig.handle(*(hub.comment(number, run("touch later")) for number in (pushed, refused)))
    rig.handle(hub.comment(left, run("git show unpublished/turn-3:left.log")))
    assert files_in(hub, hub.pulls_for(pushed)[0]) == ["README.md", "later", "pushed"]
    assert files_in(hub, hub.pulls_for(refused)[0]) == ["README.md", "later", "refused"]
    assert "Ran it: notes" in hub.answers(left)[1]
    assert hub.pulls_for(left) == []


def test_closing_an_issue_deletes_no_commit_that_waits_for_its_push(rig, hub):
    number, other = (assign(rig, hub, run("touch one")) for _ in range(2))
    (pull,) = hub.pulls_for(number)
    hub.faults[r"POST .*/git-receive-pack"] = (403, b"")
    rig.handle(hub.comment(pull["number"], run("touch refused")))
    rig.handle(hub.close(number))
    rig.handle(hub.close(other))
    wait_until(lambda: not checkouts(rig, other))
    hub.faults.clear()
    rig.handle(hub.comment(pull["number"], "Try again."))
    assert files_in(hub, pull) == ["README.md", "one", "refused"]


def test_closing_an_issue_keeps_the_work_of_a_stopped_turn_and_drops_the_rest(rig, hub):
    number, opened = hub.open_issue(
        "PAUSE echo half > work.py; mkdir venv; touch venv/x END", assignees=["agent-bot"]
    )
    rig.deliver(opened)
    rig.model.wait_for_hold()
    rig.ctl("stop", rig.turns(number)[0].id)
    rig.model.release()
    rig.handle(hub.close(number))
    wait_until(lambda: not list(rig.state_dir.glob("work/*/venv")))
    rig.handle(hub.comment(number, run("git show unpublished/turn-1:work.py")))
    assert "Ran it: half" in hub.answers(number)[-1]


def test_kept_work_outlasts_a_restore_to_before_its_checkout_was_shrunk(rig, hub, tmp_path):
    number = assign(rig, hub, run("echo notes > left.log; mkdir venv; head -c 2M /dev/urandom > venv/bulk"))
    assert rig.run("harnessd", "backup", tmp_path / "backup.db").returncode == 0
    rig.configure(events={"max_checkout_megabytes": 1})
    rig.restart("conductor")
    wait_until(lambda: rig.change("SELECT 1 FROM checkouts WHERE shrunk"))
    for daemon in ("events", "conductor"):
        rig.stop(daemon)
    assert rig.run("harnessd", "restore", tmp_path / "backup.db").returncode == 0
    rig.start("events", "conductor")
    rig.handle(hub.comment(number, run("git show unpublished/turn-1:left.log; git branch | grep -c unpub")))
    assert "Ran it: notes\n1" in hub.answers(number)[1]


def old_checkout(rig, hub, number, *, committed):
    """As the first release left one: a shallow repository apart from its files, with a change in them."""
    subject = f"github:{hub.url.removeprefix('http://')}/acme/widgets#{number}"
    name = f"{number}-{hashlib.sha256(subject.encode()).hexdigest()[:16]}"
    store, tree = rig.state_dir / "git" / name, rig.state_dir / "work" / f"checkout-{name}"
    migrate(rig.database_path, "0006")
    tree.mkdir(parents=True)
    start = hub.git("rev-parse", "main")
    commands = f"""
        git init -q --bare --template= {store}; export GIT_DIR={store} GIT_WORK_TREE={tree}
        git fetch -q --depth=1 file://{hub.git("rev-parse", "--absolute-git-dir")} +main:refs/fetched
        git read-tree -u --reset {start}; git update-ref --no-deref HEAD {start}; echo old work > old.txt
    """
    commit = "git add -A; git -c user.name=agent-bot -c user.email=agent-bot@noreply.invalid commit -qm Old"
    subprocess.run(["sh", "-ec", commands + commit * committed], cwd=tree, env=GIT_ENVIRONMENT, check=True)
    with closing(sqlite3.connect(rig.database_path)) as database, database:
        row = (subject, 9999, start, f"harnessd/{number}-abcdef", "main", "", False)
        database.execute("INSERT INTO checkouts VALUES (?, ?, ?, ?, ?, ?, ?)", row)


@pytest.mark.parametrize("committed", [True, False], ids=["its push was refused", "it was stopped"])
def test_a_checkout_of_the_first_release_gets_its_history_and_keeps_its_work(idle_rig, hub, committed):
    rig = idle_rig
    number, opened = hub.open_issue(
        run(
            "git rev-list --count origin/main; cat old.txt || git show unpublished/turn-9999:old.txt; touch new"
        ),
        assignees=["agent-bot"],
    )
    old_checkout(rig, hub, number, committed=committed)
    hub.commit("main", "since", "")
    rig.start("events", "conductor")
    rig.wait_for_account()
    rig.handle(opened)
    assert all(text in hub.answers(number)[0] for text in ("Ran it: 3", "old work"))
    (pull,) = hub.pulls_for(number)
    assert files_in(hub, pull) == ["README.md", "new", "old.txt" if committed else "since"]
    assert "invalid" not in hub.git("log", "--format=%ae", pull["head"]["ref"])
