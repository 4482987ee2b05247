"""The parts that know nothing of turns."""

import asyncio

import pytest

from harnessd.agent.workspace import Workspace
from harnessd.conductor.checkouts.git import Access, Author, GitError, check_version
from harnessd.conductor.checkouts.leftovers import Change, sort_out
from harnessd.conductor.checkouts.publishing import Publisher, Source, Target
from harnessd.conductor.checkouts.stores import Stores
from harnessd.config import load_config
from harnessd.sources.api.forge import GIT_USER
from harnessd.sources.api.pulls import PullText
from harnessd.sources.github.api import GitHubApi
from tests.trackers.github import TOKEN
from tests.trackers.test_github import files_in


def test_a_persons_own_clone_becomes_a_pull_request_and_is_left_as_it_was(
    idle_rig, hub, tmp_path, monkeypatch
):
    for name, value in idle_rig.environment.items():
        monkeypatch.setenv(name, value)
    clone, config = tmp_path / "project", load_config(str(idle_rig.config_path))
    config.state_dir.mkdir()
    hub.git("clone", ".", clone)
    hub.commit("main", "unknown-to-the-clone", "")
    for name in ("README.md", "new.py", "run.log"):
        (clone / name).write_text("changed\n")
    before = hub.git("status", "--porcelain", cwd=clone), hub.git("count-objects", cwd=clone)

    async def publish():
        api, stores = GitHubApi(config.events.github), Stores(config)
        store, access = stores.of("chat#1"), Access(hub.repository["clone_url"], GIT_USER, TOKEN)
        tips = await stores.fetch(store, access, "main", {"base": "refs/heads/main"})
        source = Source(Workspace.of(config, clone), "main", list(tips.values()))
        target = Target(api.pulls, "acme/widgets", access, "main", "harnessd/chat-1", "main")
        publisher = Publisher(store, Author("agent-bot", "bot@example.org"), ())
        pull, collected = await publisher.publish(source, target, PullText("A change", "Why.", False))
        await api.http.aclose()
        return hub.issues[pull.number], list(collected.doubts)

    pull, doubts = asyncio.run(publish())
    assert (files_in(hub, pull), doubts) == (["README.md", "new.py"], ["run.log"])
    assert (hub.git("status", "--porcelain", cwd=clone), hub.git("count-objects", cwd=clone)) == before


@pytest.mark.parametrize(
    ("name", "command", "belongs"),
    [
        ("src/logging.py", "", True),
        ("tests/test_output.py", "pytest -q 2>&1 | tail", True),
        ("fix.py", "cat > fix.py <<'X'\nif a > b: pass\nX", True),
        ("notes.md", "cd docs && echo 'a; b > c' >> notes.md", True),
        ("report.txt", "npm test > report.txt 2>&1", False),
        ("report.txt", "cd sub && make 2>&1 | tee ../report.txt", False),
        ("report.txt", 'pytest -k "a or b" > "report.txt"', False),
        *(
            (name, "", False)
            for name in ("review.log", "repro.py", "a.py.orig", ".env", "dist/a.js", "uv.lock")
        ),
    ],
)
def test_a_new_file_belongs_unless_something_speaks_against_it(tmp_path, name, command, belongs):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("text")
    assert sort_out(tmp_path, [Change("??", name)], 10, [command]).new == [name] * belongs


@pytest.mark.parametrize(
    ("changes", "committed"),
    [
        ([" M package-lock.json"], False),
        ([" M package-lock.json", " M package.json"], True),
        ([" D a"], True),
        ([" D a", " D b", " D c"], False),
    ],
)
def test_changes_to_tracked_files_are_committed_unless_they_look_like_an_accident(
    tmp_path, changes, committed
):
    assert sort_out(tmp_path, [Change(line[:2], line[3:]) for line in changes], 4, []).tracked == committed


def test_check_names_a_git_that_is_too_old(tmp_path, monkeypatch):
    asyncio.run(check_version())
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.34.1")
    (tmp_path / "git").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitError, match=r"2\.38 or later"):
        asyncio.run(check_version())
