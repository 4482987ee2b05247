"""What `backup` and `prune` do with checkouts."""

import shutil

from tests.admin.test_backup import succeeds
from tests.trackers.rig import run
from tests.trackers.test_github import assign, checkouts, files_in


def test_unpublished_work_outlasts_prune_and_a_new_host_and_the_rest_is_fetched_again(rig, hub):
    pushed = assign(rig, hub, run("touch pushed"))
    stashed = assign(rig, hub, run("echo more >> README.md; git stash -q"))
    hub.faults[r"POST .*/git-receive-pack"] = (403, b"")
    refused = assign(rig, hub, run("touch refused"))
    hub.faults.clear()
    succeeds(rig, "backup", "copy")
    assert "checkouts: 1," in succeeds(rig, "prune", "--days", 0)
    assert [bool(checkouts(rig, number)) for number in (pushed, stashed, refused)] == [False, True, True]
    assert not list(rig.state_dir.glob(f"git/{pushed}-*")) and not list(rig.state_dir.glob("*/.pruned*"))
    rig.handle(hub.comment(pushed, run("touch pruned")))

    rig.stop("events"), rig.stop("conductor")
    shutil.rmtree(rig.state_dir)
    succeeds(rig, "restore", "copy")
    assert not checkouts(rig, pushed)
    rig.start("events", "conductor")
    rig.handle(*(hub.comment(number, run("touch later")) for number in (pushed, refused)))
    rig.handle(hub.comment(stashed, run("git stash show -p")))
    assert files_in(hub, hub.pulls_for(pushed)[0]) == ["README.md", "later", "pruned", "pushed"]
    assert files_in(hub, hub.pulls_for(refused)[0]) == ["README.md", "later", "refused"]
    assert "+more" in hub.answers(stashed)[-1]
