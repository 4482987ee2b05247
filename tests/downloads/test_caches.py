"""Who shares a package cache, and when one is removed."""

import os
import time

import pytest

from harnessd.downloads.caches import Cache, trim
from tests.support import wait_until
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import SOURCE, rigged, run

DAY = 24 * 3600


def test_a_package_cache_lasts_for_its_place_alone(agent, harness):
    (harness.root / "shop").mkdir()
    harness.configure(turn={"dirs": ["site", "shop"]})
    agent.start()
    agent.run("mkdir -p ~/.cache/pip; echo kept > ~/.cache/pip/a; echo kept > ~/.npm/a; echo gone > ~/.npmrc")
    look = "cat ~/.cache/pip/a ~/.npm/a ~/.npmrc 2>/dev/null; true"
    assert agent.results(agent.begin(look, participant="bob")) == ["kept\nkept\n"]
    agent.say("/dir shop", "carol")
    assert agent.results(agent.begin(look, participant="carol")) == ["[no output]"]


@pytest.mark.parametrize(("actors", "shared"), [(["alice"], True), (["*", "alice"], False)])
def test_a_stranger_leaves_nothing_in_the_cache_of_another_subject(tmp_path, actors, shared):
    with GitHub(tmp_path) as hub:
        settings = {"actors": actors, "url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}
        with rigged(github=SOURCE | settings) as rig:
            rig.configure(turn={"mode": "auto"})
            rig.begin()

            def seen_after_adding(word, number):
                command = f"mkdir -p ~/.npm; echo {word} >> ~/.npm/words; paste -s ~/.npm/words"
                rig.handle(hub.comment(number, f"@agent-bot {run(command)}"))
                return hub.answers(number)[-1].partition("\n")[0].split()[2:]

            first, second = (hub.open_issue("A question.")[0] for _ in range(2))
            pull = hub.open_pull_from_fork("carol")
            assert seen_after_adding("good", first) == ["good"]
            assert seen_after_adding("poison", pull) == seen_after_adding("poison", pull) == ["poison"]
            assert seen_after_adding("more", first) == ["good", "more"]
            assert seen_after_adding("last", second) == ["good", "more"] * shared + ["last"]


def filled(parent, key, kilobytes, days_ago):
    cache = Cache(parent, key)
    file = cache.extras().mounts[0].source / "file"
    file.write_bytes(os.urandom(kilobytes * 1024))
    file.parent.chmod(0o500)  # as Go leaves its modules
    os.utime(file.parent.parent, (time.time() - days_ago * DAY,) * 2)
    return cache, file


def test_the_caches_used_longest_ago_go_first_but_none_that_is_in_use(tmp_path):
    caches, files = zip(*(filled(tmp_path, str(days), 400, days) for days in range(4)), strict=True)
    for cache in caches[:3]:
        cache.release()
    trim(tmp_path, 1000 * 1024)
    caches[3].release()
    assert [file.exists() for file in files] == [True, True, False, True]
    assert len(list(tmp_path.iterdir())) == 3


def test_the_end_of_a_turn_removes_a_cache_that_nobody_has_used_for_a_month(agent, harness):
    agent.start()
    (old, stale), (new, fresh) = (filled(harness.state_dir / "caches", str(n), 1, n) for n in (31, 29))
    old.release()
    new.release()
    agent.run("true")
    wait_until(lambda: not stale.exists(), "the cache to go")
    assert fresh.exists()
