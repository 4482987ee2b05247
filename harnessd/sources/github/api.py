"""The REST API of GitHub and GitHub Enterprise Server."""

import msgspec

from harnessd.config.sources import Forge
from harnessd.service.http import header_safe
from harnessd.sources.api.forge import ForgeApi
from harnessd.sources.api.http import Http
from harnessd.sources.api.timeline import Step
from harnessd.sources.forge import Comment, Issue, Label, Review, User
from harnessd.sources.github.pulls import GitHubPulls
from harnessd.sources.github.webhooks import GITHUB
from harnessd.sources.sites import site_of


class _Committer(msgspec.Struct):
    date: str | None = None


class _Item(msgspec.Struct):
    event: str = ""
    id: int | None = None
    actor: User | None = None
    user: User | None = None
    body: str | None = None
    state: str | None = None
    created_at: str | None = None
    submitted_at: str | None = None
    assignee: User | None = None
    assigner: User | None = None
    label: Label | None = None
    committer: _Committer | None = None


class GitHubApi(ForgeApi):
    source = GITHUB
    page_size = ("per_page", 100)

    def __init__(self, settings: Forge) -> None:
        assert settings.url and settings.token
        token = header_safe(settings.token)
        url = "https://api.github.com" if site_of(settings.url) == "github.com" else settings.url
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        super().__init__(Http(url, headers, settings.token.where), token, settings.repos)
        self.pulls = GitHubPulls(self.http)

    async def _timeline(self, path: str, issue: Issue, since: float) -> list[Step]:
        return [step for item in await self._pages(path, _Item) if (step := _step(item, issue))]


def _step(item: _Item, issue: Issue) -> Step | None:
    by = (item.assigner or item.user or item.actor, item.submitted_at or item.created_at)
    match item.event:
        case "commented":
            comment = Comment(item.id or 0, item.body, created_at=item.created_at)
            return Step("created", *by, name="issue_comment", comment=comment)
        case "reviewed" if item.state != "pending":
            return Step("submitted", *by, name="pull_request_review", review=Review(item.id or 0, item.body))
        case "assigned" | "unassigned" if item.assignee:
            return Step(item.event, *by, assignee=item.assignee)
        case "labeled" | "closed" | "reopened":
            return Step(item.event, *by, label=item.label)
        case "merged":
            return Step("closed", *by, merged=True)
        case "head_ref_force_pushed" if issue.head:
            return Step("synchronize", *by, head=issue.head.sha)
        case "committed" if issue.head and item.committer:
            # The timeline does not say who pushed, or when. The pull request's author answers for its branch.
            return Step("synchronize", issue.user, item.committer.date, head=issue.head.sha)
    return None
