"""Everything that people do to the stand-in for GitHub, and every call that harnessd makes to it, once."""

import time
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from harnessd.config import SecretRef
from harnessd.config.sources import GitHub
from harnessd.sources.api.http import ServiceError
from harnessd.sources.api.pulls import PullText
from harnessd.sources.api.writes import LineRemark, NewIssue, NewReview, Reply, Update
from harnessd.sources.github.api import GitHubApi
from tests.trackers.github_app import APP_ID

REPO = "acme/widgets"


async def tour(hub):
    api = GitHubApi(GitHub(url=hub.url, token=SecretRef(f"literal:{hub.token}")))
    async with aclosing(api.http):
        api.http.account = await api.account()
        assert await api.try_repository(REPO) == ""
        issue, pull = _people_act(hub)
        events = [event async for found in api.changes(0, ()) for event in found]
        hub.push(pull, "old.txt", dated="2020-01-01T00:00:00Z")
        assert [found async for found in api.changes(time.time() - 60, ())]
        await _on_an_issue(api, _last(events, issue, "commented"))
        await _on_a_review(api, await api.complete(_last(events, pull, "reviewed")))
        await _on_checks(api, hub, pull)
        await _on_its_own_pull(api, hub, _last(events, pull, "opened"))
    app = GitHubApi(
        GitHub(url=hub.url, token=SecretRef(f"literal:{hub.create_app().decode()}"), app_id=APP_ID)
    )
    async with aclosing(app.http):
        await app.account()
        assert await app.polled_repos() == [REPO]
        await app.git_authorization(REPO)


def _last(events, number, verb):
    return [event for event in events if (event.number, event.verb) == (number, verb)][-1]


def _people_act(hub):
    issue, _ = hub.open_issue(hub.attach(b"A log."), assignees=["agent-bot"], labels=[{"name": "needs info"}])
    hub.comment(issue, "Please.")
    hub.close(issue)
    hub.push_to_main("more.md", "")
    hub.commit("feature", "README.md", "Gadgets\n")
    pull, _ = hub.open_pull("Mine.", "feature", draft=True)
    hub.push(pull, "more.txt")
    hub.mark_ready(pull)
    hub.assign(pull, "agent-bot")
    hub.request_review(pull, "agent-bot")
    hub.comment(pull, "Please.")
    hub.review(pull, "No.", ["Why?"], "changes_requested")
    hub.reply(pull, hub.line_comments[pull][0], "Yes, why?", by="bob")
    hub.close(hub.open_pull_from_fork("carol"))
    return issue, pull


async def _on_an_issue(api, event):
    await api.subjects.read(event, event.number)
    with pytest.raises(ServiceError):
        await api.subjects.read(event, 999)
    for seen in (event, replace(event, comment_id=0)):
        await api.subjects.react(seen)
    await api.post(status := Reply(event, "Queued.", "0" * 12, mark="status"))
    (comment,) = await api.subjects.find(status)
    for text in ("Working.", ""):
        await api.subjects.edit(replace(status, text=text), comment)
    update = Update(("bug",), ("needs info",), "closed")
    for change in (update, update, NewIssue("Later", 0)):
        await api.make_change(Reply(event, "Text.", "1" * 12, change))


async def _on_a_review(api, event):
    await api.subjects.read(event, event.number)
    await api.subjects.react(event)
    await api.post(answer := Reply(event, "Because.", "2" * 12))
    assert await api.has_posted(answer)
    remarks = (LineRemark("README.md", 1, "Here."), LineRemark("README.md", 99, "Far away."))
    await api.make_change(Reply(replace(event, threads=()), "Summary.", "3" * 12, NewReview(remarks, True)))
    await api.make_change(Reply(event, "Mended.", "5" * 12, NewReview((), False, withdraws=True)))


async def _on_checks(api, hub, pull):
    hub.set_status(pull, "lint", "error", "3 problems")
    hub.run_job(pull, "slow", None)
    hub.run_job(pull, "unit", "failure", "It broke.")
    head = (await api.pull(REPO, pull)).head.sha
    await api.checks.of_commit(REPO, head)
    hub.faults["GET .*/check-runs"] = (403, {"message": "Resource not accessible by personal access token"})
    *_, job = await api.checks.of_commit(REPO, head)
    assert await api.checks.log(REPO, head, job, ()) == "It broke."


async def _on_its_own_pull(api, hub, event):
    hub.commit("harnessd/1", "fix.txt", "")
    await api.pulls.no_reply_address(hub.login)
    for _ in range(2):  # the second is refused, and finds the first
        pull = await api.pulls.open(REPO, "harnessd/1", "main", PullText("Fix", "Why.", True))
    assert await api.pulls.base_tip(REPO, pull.base) == hub.tip("main")
    await api.pulls.edit(REPO, pull, PullText("Fix it", "Why.", False))
    await api.make_change(Reply(replace(event, number=pull.number), "No.", "4" * 12, NewReview((), True)))
