import os
import sqlite3
from contextlib import closing

from harnessd.mcp_servers.instances import folder_name
from tests.admin.test_backup import fill, succeeds
from tests.conductor.conftest import agent  # noqa: F401
from tests.events.deliveries import comment_payload, forge_payload, gitea
from tests.support import wait_until
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import SOURCE, rigged

# ruff: noqa: F811


def prune(harness, *options):
    done = harness.run("harnessd", "prune", "--days", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def dump(harness):
    with closing(sqlite3.connect(harness.database_path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return repr([db.execute(f"SELECT * FROM {name}").fetchall() for name in tables])


def test_old_history_goes_with_its_text_and_a_repeat_is_still_a_duplicate(agent, harness):
    agent.start(events=True)
    deliveries = [
        gitea("issues", forge_payload("opened", by=by, title="Old words")) for by in ("alice", "nobody")
    ]
    ids = [delivery.to(harness).json["id"] for delivery in deliveries]
    agent.finished(1), agent.finished(agent.say("Old words"))
    assert "turns: 0, events: 0" in prune(harness, 1)
    counted = prune(harness, 0, "--dry-run")
    assert "turns: 2, events: 2" in counted and len(agent.reports()) == 1

    assert prune(harness, 0).split(", ")[1:5] == counted.split(", ")[1:5]
    assert agent.turns() == harness.ctl("events") == list(harness.state_dir.glob("reports/*")) == []
    assert "Old words" not in dump(harness)
    assert [entry["action"] for entry in harness.ctl("log")] == ["history.pruned"]
    assert "there is no event" in harness.run("harnessctl", "replay", ids[0]).stderr
    for delivery, event_id in zip(deliveries, ids, strict=True):
        assert delivery.to(harness).json | {"action": ""} == {
            "status": "duplicate",
            "id": event_id,
            "action": "",
        }

    assert agent.open_issue(9) == 3 and agent.finished(3)["state"] == "done"
    assert agent.finished(agent.say("New words"))["state"] == "done"


def test_the_same_act_in_other_bytes_starts_no_second_turn_after_pruning(agent, harness):
    agent.start(events=True)
    payload = comment_payload("Please look.", 1)
    gitea("issue_comment", payload).to(harness)
    agent.finished()
    prune(harness, 0)
    assert gitea("issue_comment", payload | {"sent": "again"}).to(harness).json["status"] == "stored"
    wait_until(lambda: "the same action" in harness.ctl("events")[-1]["reason"], "the conductor's decision")
    agent.comment("Another thing.", 1)
    assert agent.finished(2)["event"] == 3


def test_unfinished_work_is_kept_with_its_conversation(agent, harness):
    agent.start(events=True)
    agent.open_issue(1)
    agent.finished()
    agent.replies({"bash": "touch file"}, "Done.")
    agent.comment("Go on.", 1)
    prompt = agent.prompt()
    assert "turns: 0, events: 0" in prune(harness, 0)
    harness.ctl("approve", prompt["id"])
    assert agent.finished(2)["state"] == "done"


def test_what_a_poll_may_find_again_is_kept(tmp_path):
    with (
        GitHub(tmp_path) as hub,
        rigged(github=SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}"}) as rig,
    ):

        def poll():
            polls = hub.count("GET /user/repos")
            wait_until(lambda: hub.count("GET /user/repos") >= polls + 2, "a poll")
            rig.settle()

        rig.configure(events={"github": {"poll_seconds": 0.05}})
        rig.start("events", "conductor")
        poll()
        number, opened = hub.open_issue("Brought.", assignees=["agent-bot"])
        rig.handle(opened)
        assert "turns: 1, events: 0" in prune(rig, 0)
        poll()
        assert len(hub.answers(number)) == 1


def test_the_folders_of_what_goes_are_freed_and_an_open_chat_keeps_its_own(agent, harness):
    agent.start(events=True, dirs=[])
    agent.open_issue(1), agent.finished(1), agent.finished(agent.say("Hello"))
    with closing(sqlite3.connect(harness.database_path)) as db:
        subject, chat = db.execute("SELECT folder, session_id FROM conversations ORDER BY id")
    going = [f"work/{subject[0]}/file", f"claude/sessions/{subject[1]}/bookmark", "caches/stale/file"]
    staying = [f"work/{chat[0]}/file", f"claude/sessions/{chat[1]}/bookmark", "work/somebodys/file"]
    fill(harness, *going, *staying, "caches/used/file")
    os.utime(harness.state_dir / "caches/stale", (0, 0))
    assert "folders: 0, checkouts: 0, transcripts: 0, package caches: 1" in prune(harness, 1)
    assert [path.name for path in harness.state_dir.glob("caches/*") if "stale" in path.name] == []
    assert "folders: 1, checkouts: 0, transcripts: 1" in prune(harness, 0, "--dry-run")
    assert (harness.state_dir / going[0]).exists()
    assert "folders: 1, checkouts: 0, transcripts: 1" in prune(harness, 0)
    left = {
        str(path.relative_to(harness.state_dir))
        for folder in ("work", "claude", "caches", "reports")
        for path in harness.state_dir.glob(f"{folder}/**/*")
        if path.is_file()
    }
    assert left == set(staying)
    agent.comment("Again.", 1)
    assert agent.finished(3)["state"] == "done"


def test_the_mcp_folders_of_a_removed_server_repository_group_and_user_go_once_they_are_old(agent, harness):
    agent.start(events=True)
    agent.open_issue(1), agent.finished(1)
    harness.stop("conductor")
    with closing(sqlite3.connect(harness.database_path)) as db, db:
        ((subject, repo),) = db.execute("SELECT subject, repo FROM events")
        for number, key, user in ((1, "telegram:-1", 1), (2, "telegram:-2", 2), (3, "own:telegram:2", 2)):
            db.execute("INSERT INTO chats (id, key) VALUES (?, ?)", (number, key))
            db.execute("INSERT INTO members VALUES (?, ?)", (number, f"telegram:{user}"))
    harness.configure(
        mcp={name: {"command": ["true"]} for name in ("wiki", "moved")},
        projects={
            "here": {"repos": [repo], "mcp": ["wiki"]},
            "far": {"repos": ["o/r"], "mcp": ["moved"]},
        },
        telegram={"token": "literal:1:test", "users": [1], "api_url": harness.fake_url},
    )
    repository = f"tracker:{subject.partition('#')[0]}"
    going = [("moved", repository), ("wiki", "group:2"), ("wiki", "own:telegram:2"), ("gone", "group:1")]
    staying = [("wiki", repository), ("wiki", "group:1"), ("wiki", "reports")]
    going, staying = ([f"mcp/{name}/{folder_name(of)}/db" for name, of in each] for each in (going, staying))
    fill(harness, *going, *staying, "mcp/gone.json", "mcp/wiki.json")
    assert "folders: 0" in prune(harness, 1)
    prune(harness, 0)
    left = {
        str(path.relative_to(harness.state_dir))
        for path in harness.state_dir.glob("mcp/**/*")
        if path.is_file()
    }
    assert left == {*staying, "mcp/wiki.json"}


def test_the_copies_that_restores_and_migrations_left_are_named_with_their_size(harness):
    harness.forks.create_database(harness.database_path)
    assert len(prune(harness, 0).splitlines()) == 1
    fill(harness, "harnessd.db.before-0007", "work/1/file")
    (harness.state_dir / "work/1/file").write_bytes(os.urandom(2_000_000))
    succeeds(harness, "backup", "copy")
    folders, database = succeeds(harness, "restore", "copy").splitlines()[1:]
    for said in (prune(harness, 0), prune(harness, 0, "--dry-run")):
        assert f"{folders} (2.0 MB)" in said and database in said and "harnessd.db.before-0007 (" in said
