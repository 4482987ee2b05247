"""Issue to pull request, against a local server that follows GitHub's documentation."""

import signal

import pytest

from tests.support import wait_until
from tests.trackers.github import REPO, TOKEN, GitHub
from tests.trackers.rig import SOURCE, rigged, run


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with GitHub(tmp_path_factory.mktemp("github")) as hub:
        yield hub


@pytest.fixture(scope="module")
def rig(hub):
    settings = {"actors": ["*", "bob"], "url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}
    with rigged(github=SOURCE | settings) as rig:
        rig.start("events", "conductor")
        rig.wait_for_account()
        yield rig


@pytest.fixture(autouse=True)
def mend_faults(hub):
    yield
    hub.faults.clear()
    hub.after.clear()


def assign(rig, hub, text):
    number, opened = hub.open_issue(text, assignees=["agent-bot"])
    rig.handle(opened)
    return number


def files_in(hub, pull):
    return hub.git("ls-tree", "-r", "--name-only", pull["head"]["ref"]).split()


def checkouts(rig, number):
    return [*rig.state_dir.glob(f"work/checkout-{number}-*"), *rig.state_dir.glob(f"git/{number}-*")]


def test_a_change_becomes_a_pull_request_and_the_default_branch_is_untouched(rig, hub):
    before = hub.git("rev-parse", "main")
    number = assign(rig, hub, run("echo fixed > fix.txt"))
    (pull,) = hub.pulls_for(number)
    assert hub.git("show", f"{pull['head']['ref']}:fix.txt") == "fixed"
    assert (pull["base"]["ref"], hub.git("rev-parse", "main")) == ("main", before)
    assert f"pull request #{pull['number']}" in hub.answers(number)[0]


def test_comments_on_the_issue_and_on_the_pull_request_update_it(rig, hub):
    number = assign(rig, hub, run("touch one"))
    (pull,) = hub.pulls_for(number)
    rig.handle(hub.comment(number, run("touch two")), hub.comment(pull["number"], run("touch three")))
    assert hub.pulls_for(number) == [pull]
    assert {"one", "two", "three"} <= set(files_in(hub, pull))
    assert (len(hub.answers(number)), len(hub.answers(pull["number"]))) == (2, 1)


def test_a_turn_that_changes_nothing_opens_nothing(rig, hub):
    number = assign(rig, hub, run("cat README.md"))
    assert "Widgets" in hub.answers(number)[0]
    assert hub.pulls_for(number) == []


def test_commits_that_people_add_to_the_branch_are_kept(rig, hub):
    number = assign(rig, hub, run("touch one"))
    (pull,) = hub.pulls_for(number)
    branch = pull["head"]["ref"]
    hub.commit(branch, "between-turns", "", start=branch)

    def push_meanwhile():
        if rig.turns(number)[-1].outcome:
            hub.after.clear()
            hub.commit(branch, "during-the-turn", "", start=branch)

    hub.after[f"GET {REPO}"] = push_meanwhile
    rig.handle(hub.comment(number, run("cp between-turns seen")))
    assert {"one", "between-turns", "during-the-turn", "seen"} <= set(files_in(hub, pull))


def test_after_its_pull_request_is_closed_the_agent_starts_afresh(rig, hub):
    number = assign(rig, hub, run("touch rejected"))
    rig.handle(hub.close(hub.pulls_for(number)[0]["number"]), hub.comment(number, run("touch better")))
    assert files_in(hub, hub.pulls_for(number)[1]) == ["README.md", "better"]


def test_a_review_sees_the_pull_request_and_its_diff(rig, hub):
    hub.commit("feature", "feature.txt", "a new line\n")
    number, opened = hub.open_pull("@agent-bot " + run("cat .harnessd-pull.diff"), "feature")
    rig.handle(opened)
    assert "+a new line" in hub.answers(number)[0]
    assert hub.pulls_for(number) == []


def test_changes_to_somebody_elses_pull_request_are_proposed_to_its_branch(rig, hub):
    hub.commit("theirs", "theirs.txt", "")
    before = hub.git("rev-parse", "theirs")
    number, _ = hub.open_pull("Mine.", "theirs")
    rig.handle(hub.comment(number, "@agent-bot " + run("touch ours.txt")))
    (pull,) = hub.pulls_for(number)
    assert (pull["base"]["ref"], hub.git("rev-parse", "theirs")) == ("theirs", before)
    assert files_in(hub, pull) == ["README.md", "ours.txt", "theirs.txt"]


def test_a_strangers_fork_is_never_pushed_and_the_changes_go_in_the_answer(rig, hub):
    number, branches = hub.open_pull_from_fork("carol"), hub.git("branch")
    rig.handle(hub.comment(number, "@agent-bot " + run("echo mended >> from-fork.txt; touch .hidden")))
    rig.handle(hub.comment(number, run("ls")))
    changed, looked = hub.answers(number)
    assert all(text in changed for text in ("comes from a fork", "+mended", "b/.hidden"))
    assert ("from-fork.txt" in looked, "comes from a fork" in looked) == (True, False)
    assert hub.git("branch") == branches


def test_changes_to_the_fork_of_a_named_actor_are_proposed_to_the_base(rig, hub):
    number = hub.open_pull_from_fork("bob")
    rig.handle(hub.comment(number, "@agent-bot " + run("touch ours.txt")))
    (pull,) = hub.pulls_for(number)
    assert (pull["base"]["ref"], files_in(hub, pull)) == ("main", ["README.md", "from-fork.txt", "ours.txt"])


def test_a_workflow_that_the_agent_writes_is_shown_and_never_pushed(rig, hub):
    workflow = "mkdir -p .github/workflows; echo 'on: push' | tee .github/workflows/new.yml .github/NOTES"
    number = assign(rig, hub, run(workflow))
    rig.handle(hub.comment(number, run("touch more")))
    assert files_in(hub, hub.pulls_for(number)[0]) == [".github/NOTES", "README.md", "more"]
    assert ["+on: push" in answer for answer in hub.answers(number)] == [True, False]


def test_an_approval_is_told_as_one(rig, hub):
    (pull,) = hub.pulls_for(assign(rig, hub, run("touch one")))
    rig.handle(*hub.review(pull["number"], "Good.", [], state="approved"))
    assert "alice approved it:\nGood." in rig.turns(pull["number"])[0].prompt


def test_a_subject_that_the_service_fails_on_keeps_its_order_and_holds_up_no_other(rig, hub):
    hub.commit("poisoned", "poisoned.txt", "")
    number, _ = hub.open_pull("Mine.", "poisoned")
    hub.faults[f"GET .*/pulls/{number}/reviews"] = (500, {})
    other, opened = hub.open_issue("@agent-bot hello")
    rig.deliver(*hub.review(number, "@agent-bot first", []), hub.comment(number, "@agent-bot second"), opened)
    wait_until(lambda: hub.answers(other))
    assert rig.turns(number) == []
    hub.faults.clear()
    rig.settle()
    assert ["second" in turn.prompt for turn in rig.turns(number)] == [False, True]


def test_a_review_with_inline_comments_is_one_turn_that_has_them_all(rig, hub):
    (pull,) = hub.pulls_for(assign(rig, hub, run("touch one")))
    rig.handle(*hub.review(pull["number"], "Two things.", ["Rename this.", "And test it."]))
    (turn,) = rig.turns(pull["number"])
    assert all(text in turn.prompt for text in ("Two things.", "README.md:1: Rename this.", "And test it."))


def test_the_agents_own_comment_starts_nothing_even_when_anyone_may(rig, hub):
    number = assign(rig, hub, "Hello.")
    event = rig.handle(hub.comment(number, "@agent-bot carry on", by="agent-bot"))
    assert (event.action, event.reason) == ("ignore", "from the agent's own account")


def test_the_agent_does_not_find_the_token(rig, hub):
    number = assign(
        rig, hub, run(f"env; ls -A; cat .git/config {rig.state_dir}/git/*/config; cat {rig.config_path}")
    )
    seen = rig.model.requests[-1].results[0]
    assert "README.md" in seen
    assert not any(text in seen for text in (TOKEN, "***", "Authorization"))
    assert not any(
        TOKEN in path.read_text() for folder in checkouts(rig, number) for path in folder.glob("config")
    )


def test_git_settings_that_the_agent_writes_are_never_run(rig, hub):
    sign = rig.root / "ran-outside"
    plant = (
        f"git init -q && git config core.fsmonitor 'touch {sign}' && git config filter.x.clean 'touch {sign}' && "
        f"printf '#!/bin/sh\\ntouch {sign}' | tee .git/hooks/pre-commit .git/hooks/pre-push && "
        "chmod +x .git/hooks/* && "
        "echo '* filter=x' > .gitattributes && git add . && git -c user.name=a -c user.email=a@b commit -qnm x"
    )
    number = assign(rig, hub, run(f"mkdir sub; {plant}; cd sub; {plant}; mkfifo .gitignore"))
    rig.handle(hub.comment(number, run("touch more")))
    assert files_in(hub, hub.pulls_for(number)[0]) == [".gitattributes", "README.md", "more"]
    assert not sign.exists()


def test_a_link_in_place_of_the_diff_is_not_written_through(rig, hub):
    (precious := rig.root / "precious").write_text("kept")
    hub.commit("linked", "linked.txt", "text\n")
    number, opened = hub.open_pull("@agent-bot " + run(f"ln -sf {precious} .harnessd-pull.diff"), "linked")
    rig.handle(opened, hub.comment(number, "Look again."))
    assert (len(hub.answers(number)), precious.read_text()) == (2, "kept")


def test_the_checkout_of_a_closed_subject_is_removed(rig, hub):
    number = assign(rig, hub, run("mkdir locked; touch locked/file; chmod 0 locked"))
    assert len(checkouts(rig, number)) == 2
    rig.handle(hub.close(number))
    wait_until(lambda: not checkouts(rig, number), "the checkout to go")


def test_a_failure_is_reported_briefly_and_without_its_internals(rig, hub):
    (answer,) = hub.answers(assign(rig, hub, "BREAK"))
    assert "could not finish" in answer
    assert "internal-host-name" not in answer


def test_changes_that_could_not_be_pushed_are_reported_and_go_with_the_next_turn(rig, hub):
    hub.faults[r"POST .*/git-receive-pack"] = (403, b"")
    number = assign(rig, hub, run("touch first"))
    assert "could not be published" in hub.answers(number)[0]
    hub.faults.clear()
    rig.handle(hub.comment(number, run("touch second")))
    assert files_in(hub, hub.pulls_for(number)[0]) == ["README.md", "first", "second"]


def test_an_image_in_an_answer_is_loaded_neither_by_the_comment_nor_by_the_pull_request(rig, hub):
    number = assign(rig, hub, run("echo '![x](http://host.invalid/data)' | tee file"))
    for text in (hub.answers(number)[0], hub.pulls_for(number)[0]["body"]):
        assert "&#33;[x](http://host.invalid/data)" in text


def test_an_answer_too_long_for_a_comment_names_the_report_that_has_it_all(rig, hub):
    number = assign(rig, hub, "RAMBLE")
    (turn,), (answer,) = rig.turns(number), hub.answers(number)
    assert f"middle is cut. An operator has all of it in `harnessctl report {turn.id}`" in answer
    assert "x" * 70_000 in rig.run("harnessctl", "report", turn.id).stdout


def test_an_answer_that_is_cut_still_says_that_its_changes_were_not_published(rig, hub):
    hub.faults[r"POST .*/git-receive-pack"] = (403, b"")
    assert "could not be published" in hub.answers(assign(rig, hub, "TOIL"))[0]


def test_a_stuck_reply_shows_in_status_and_goes_out_when_the_service_is_back(rig, hub):
    hub.faults[r"POST .*/comments"] = (503, {"message": "Down"})
    number, opened = hub.open_issue("@agent-bot hello")
    rig.deliver(opened)
    wait_until(lambda: f"#{number} is stuck" in rig.problems())
    hub.faults.clear()
    rig.settle()
    assert (len(hub.answers(number)), rig.problems()) == (1, "")


def test_a_reply_that_was_stored_but_answered_with_an_error_is_not_posted_again(rig, hub):
    hub.after[r"POST .*/comments"] = lambda: (502, {"message": "Bad gateway"})
    number, _ = hub.open_issue("Hello.")
    for n in range(7):
        hub.comment(number, f"filler {n}")
    rig.handle(hub.comment(number, "@agent-bot hello"))
    assert len(hub.answers(number)) == 1


@pytest.mark.parametrize("call", ["comments", "pulls"])
def test_a_conductor_killed_between_posting_and_recording_posts_once(rig, hub, call):
    hub.after[f"POST .*/{call}"] = lambda: rig.daemons["conductor"].send_signal(signal.SIGKILL)
    number, opened = hub.open_issue("@agent-bot " + run("touch once"))
    rig.deliver(opened)
    rig.daemons["conductor"].wait(60)
    hub.after.clear()
    rig.restart("conductor")
    rig.settle()
    assert (len(hub.answers(number)), len(hub.pulls_for(number))) == (1, 1)
