"""What an agent can leave in its folder stops no backup, restore or prune."""

import os
import sqlite3
import stat
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harnessd.removal import remove_tree
from tests.admin.test_backup import fill, succeeds


def nest(folder, name, depth):
    """Returns a descriptor of the innermost folder."""
    folder.mkdir(parents=True, exist_ok=True)
    inner = os.open(folder, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=inner)
        inner, outer = os.open(name, os.O_RDONLY, dir_fd=inner), inner
        os.close(outer)
    return inner


@pytest.fixture
def work(harness):
    """A folder with a path of 5,000 bytes, at the end of which is a second name for `notes`."""
    harness.forks.create_database(harness.database_path)
    fill(harness, "work/1/notes", "work/2/notes")
    folder = harness.state_dir / "work/1"
    inner = nest(folder / "long", "0" * 200, 25)
    os.link(folder / "notes", "link", dst_dir_fd=inner)
    os.close(inner)
    yield folder
    remove_tree(harness.state_dir)


def test_a_path_that_could_not_be_unpacked_is_left_out_and_named(harness, work):
    done = harness.run("harnessd", "backup", "copy")
    (warning,) = done.stderr.splitlines()
    assert (
        done.returncode == 0 and "work/1/long/000" in warning and warning.endswith("too long to be restored")
    )
    (work / "notes").unlink()
    done = harness.run("harnessd", "restore", "copy")
    assert (done.returncode, done.stderr) == (0, "") and (work / "notes").read_text() == "work/1/notes"


def test_a_device_is_left_out_and_named(harness, work):
    try:
        os.mknod(work / "[a]*", stat.S_IFCHR, os.makedev(0, 0))
    except PermissionError:
        pytest.skip("this user cannot make a device")
    fill(harness, "work/1/alike")
    assert "work/1/[a]*: a device" in harness.run("harnessd", "backup", "copy").stderr
    succeeds(harness, "restore", "copy")
    assert sorted(os.listdir(work)) == ["alike", "long", "notes"]


def test_a_backup_that_holds_such_a_path_restores_all_the_rest(harness, work):
    succeeds(harness, "backup", "copy")
    whole = subprocess.check_output(["tar", "-czf-", "work/1/notes", "work"], cwd=harness.state_dir)
    with closing(sqlite3.connect(harness.root / "copy")) as db, db:
        db.execute("UPDATE folders_tgz SET data = ?", [whole])
    remove_tree(harness.state_dir)
    done = harness.run("harnessd", "restore", "copy")
    assert done.returncode == 0 and "left out: work/1/long/" in done.stderr and "name too long" in done.stderr
    assert harness.database_path.exists() and (harness.state_dir / "work/2/notes").exists()


def test_a_refused_restore_of_a_deep_tree_says_why_and_leaves_nothing(harness, work):
    os.close(nest(work / "deep", "d", 1100))
    succeeds(harness, "backup", "copy")
    harness.start("telegram-fake")
    (line,) = harness.run("harnessd", "restore", "copy").stderr.splitlines()
    assert "is in use" in line and not list(harness.state_dir.glob(".restoring-*"))


def test_odd_folders_are_swapped_on_another_disk_too(harness, work):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        if os.stat(name).st_dev == work.stat().st_dev:
            pytest.skip("there is no other disk")
        (harness.state_dir / "git").symlink_to(name)
        os.close(nest(Path(name, "long"), "0" * 200, 25))
        fill(harness, "git/plain/file")
        os.mkfifo(Path(name, "plain/pipe"))
        succeeds(harness, "backup", "copy")
        kept = succeeds(harness, "restore", "copy").splitlines()[1:]
        assert Path(name, "plain/pipe").is_fifo() and Path(name, "long").is_dir()
        assert any(Path(each, "git/plain/pipe").is_fifo() for each in kept)
        assert any(Path(each, below, "0" * 200).is_dir() for each in kept for below in ("", "git/long"))


def test_prune_removes_odd_folders(harness, work):
    os.close(nest(harness.state_dir / "mcp/gone/long", "0" * 200, 25))
    os.close(nest(harness.state_dir / "mcp/gone-too/deep", "d", 1100))
    succeeds(harness, "prune", "--days", 0)
    assert os.listdir(harness.state_dir / "work") == os.listdir(harness.state_dir / "mcp") == []
