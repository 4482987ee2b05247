import random
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harnessd.store import last_backup
from harnessd.store.migrate import known_revisions, migrate, stored_revision
from tests.conductor.conftest import agent  # noqa: F401
from tests.events.deliveries import forge_payload, gitea, stored
from tests.support import wait_until


def succeeds(harness, *words):
    done = harness.run("harnessd", *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_backup_under_load_is_consistent_and_restores_onto_an_empty_host(agent, harness):  # noqa: F811
    agent.start(events=True)
    delivery = gitea("issues", forge_payload("opened"))
    delivery.to(harness)
    agent.finished()
    report, acknowledged, ended = harness.ctl("report"), [], threading.Event()

    def load():
        while not ended.wait(0.002) and len(acknowledged) < 20_000:
            acknowledged.append(
                gitea("issues", forge_payload("opened", by="stranger")).to(harness).json["id"]
            )

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        before = wait_until(lambda: acknowledged[20:] and acknowledged[-1])
        done = harness.run("harnessd", "backup", "copy")
        ended.set()
        loading.result()
    assert done.returncode == 0 and (harness.root / "copy").stat().st_mode & 0o777 == 0o600
    assert "is in use. Stop the daemons" in harness.run("harnessd", "restore", "copy").stderr

    harness.stop("events"), harness.stop("conductor")
    shutil.rmtree(harness.state_dir)
    succeeds(harness, "restore", "copy")
    ids = [event.id for event in stored(harness)]
    assert ids == list(range(1, len(ids) + 1)) and len(ids) >= before
    with closing(sqlite3.connect(harness.database_path)) as db:
        assert db.execute("SELECT count(*) FROM audit WHERE action = 'event.stored'").fetchone() == (
            len(ids),
        )
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    agent.start(events=True)
    assert harness.ctl("report") == report and delivery.to(harness).json["status"] == "duplicate"
    assert [path.name for path in harness.root.glob("*copy*")] == ["copy"]


@pytest.mark.parametrize("damaged", [False, True])
def test_restoring_over_a_crashed_database_keeps_that_one_and_takes_nothing_from_its_log(harness, damaged):
    harness.start("telegram-fake")
    harness.fake.call("Send", text="before")
    succeeds(harness, "backup", "copy")
    harness.fake.call("Send", text="after")
    harness.kill("telegram-fake")
    if damaged:
        harness.database_path.write_bytes(b"junk" * 5000)
    kept = succeeds(harness, "restore", "copy").split()[-1]
    harness.start("telegram-fake")
    assert [message["text"] for message in harness.fake.call("State")["messages"]] == ["before"]
    with open(kept, "rb") as file:
        assert (b"junk" if damaged else b"after") in file.read()


def test_a_backup_replaces_only_an_earlier_backup(harness):
    assert "there is no database" in harness.run("harnessd", "backup", "copy").stderr
    harness.forks.create_database(harness.database_path)
    succeeds(harness, "backup", "copy"), succeeds(harness, "backup", "copy")
    for name in (harness.config_path, harness.database_path, harness.root):
        assert harness.run("harnessd", "backup", name).returncode == 2
    assert "No such file or directory" in harness.run("harnessd", "backup", "absent/copy").stderr


@pytest.mark.parametrize("damage", ["page", "row"])
def test_a_damaged_database_does_not_replace_the_last_good_backup(harness, damage):
    harness.forks.create_database(harness.database_path)
    with closing(sqlite3.connect(harness.database_path)) as db, db:
        db.executescript("CREATE TABLE jottings (text TEXT UNIQUE); INSERT INTO jottings VALUES ('precious')")
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'jottings'").fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    succeeds(harness, "backup", "copy")
    good, data = (harness.root / "copy").read_bytes(), bytearray(harness.database_path.read_bytes())
    place = slice((page - 1) * size, page * size)
    data[place] = b"\xff" * size if damage == "page" else data[place].replace(b"precious", b"PRECIOUS")
    harness.database_path.write_bytes(data)

    done = harness.run("harnessd", "backup", "copy")
    assert done.returncode != 0 and "harnessd restore" in done.stderr
    assert [path.read_bytes() for path in harness.root.glob("*copy*")] == [good]
    assert harness.run("harnessd", "backup").returncode
    assert "harnessd restore" in last_backup.failure(harness.state_dir)
    succeeds(harness, "restore", "copy")
    assert not last_backup.failure(harness.state_dir)


def test_what_is_no_whole_backup_is_not_restored(harness):
    migrate(harness.database_path)
    before = harness.database_path.read_bytes()
    for content in (b"", b"notes" * 100, before[: len(before) // 2]):
        (harness.root / "bad").write_bytes(content)
        done = harness.run("harnessd", "restore", "bad")
        assert done.returncode == 2 and "bad cannot be restored" in done.stderr
    assert [path.read_bytes() for path in harness.state_dir.iterdir() if path.suffix != ".made"] == [before]


def test_migrate_leaves_a_copy_that_can_be_restored(harness):
    migrate(harness.database_path, "0001")
    copy = succeeds(harness, "migrate").split()[-1]
    assert "up to date" in succeeds(harness, "migrate")
    assert stored_revision(harness.database_path) == known_revisions()[-1]
    succeeds(harness, "restore", copy)
    assert stored_revision(harness.database_path) == "0001"


def fill(harness, *names):
    for name in names:
        (harness.state_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (harness.state_dir / name).write_text(name)


def test_a_backup_holds_the_folders_that_cannot_be_made_again(harness):
    harness.forks.create_database(harness.database_path)
    kept = ("work/1/uploads/1-1-a b.txt", "work/1/-odd\nname", "mcp/notes/db", "telegram-files/1")
    kept += ("claude/sessions/s/projects/p/s.jsonl", "claude/sessions/s/bookmark")
    spare = ("caches/a/b", "git/mirror-1/HEAD", "claude/login/token", "claude/sessions/s/box/hook")
    fill(harness, *kept, *spare)
    (harness.root / "secret").write_text("not the agent's")
    (harness.state_dir / "work/1/link").symlink_to(harness.root / "secret")
    (harness.state_dir / "work/1/large").write_bytes(large := random.Random(1).randbytes(5 << 20))
    (harness.state_dir / "work/1/large").chmod(0o755)
    assert harness.run("harnessd", "backup", "copy").stderr == ""

    shutil.rmtree(harness.state_dir)
    fill(harness, "work/later/file")
    aside = Path(succeeds(harness, "restore", "copy").split()[-1])
    assert [(harness.state_dir / name).read_text() for name in kept] == list(kept)
    assert not any((harness.state_dir / name).exists() for name in (*spare, "work/later"))
    assert (aside / "work/later/file").exists() and (harness.state_dir / "work/1/link").is_symlink()
    restored = harness.state_dir / "work/1/large"
    assert restored.read_bytes() == large and restored.stat().st_mode & 0o777 == 0o755
    assert harness.database_path.stat().st_size < 1 << 20

    with closing(sqlite3.connect(harness.root / "copy")) as db, db:
        db.execute("UPDATE folders_tgz SET data = zeroblob(length(data)) WHERE id = 3")
    restored.write_text("newer")
    assert "Nothing was changed" in harness.run("harnessd", "restore", "copy").stderr
    assert restored.read_text() == "newer"


def test_dated_backups_keep_several_and_a_failure_removes_none_and_is_remembered(harness):
    harness.configure(backup={"keep": 2, "dir": "saved"})
    harness.forks.create_database(harness.database_path)
    written = [Path(succeeds(harness, "backup").split()[1]) for _ in range(3)]
    assert sorted((harness.root / "saved").iterdir()) == written[1:]
    harness.database_path.write_bytes(b"junk" * 5000)
    assert harness.run("harnessd", "backup").returncode
    assert sorted((harness.root / "saved").iterdir()) == written[1:]
    assert "not a database" in last_backup.failure(harness.state_dir)
    succeeds(harness, "restore", written[-1]), succeeds(harness, "backup")
    assert last_backup.failure(harness.state_dir) == ""


def test_a_backup_that_is_cut_off_has_failed(tmp_path):
    with pytest.raises(MemoryError), last_backup.recorded(last_backup.open_status(tmp_path)):
        assert last_backup.failure(tmp_path) == ""
        raise MemoryError
    assert last_backup.failure(tmp_path) == "it was cut off"


def test_backups_in_the_agents_directory_are_hidden_from_it(agent, harness):  # noqa: F811
    harness.configure(backup={"dir": agent.directory / "saved"})
    agent.replies({"bash": "cat saved/* | wc -c > size"}, "Done.")
    agent.start(mode="auto")
    succeeds(harness, "backup")
    agent.finished(agent.say("Read them"))
    assert agent.lines("size") == ["0"]
