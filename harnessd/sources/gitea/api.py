"""The API of Gitea and Forgejo."""

import msgspec

from harnessd.config.sources import Forge
from harnessd.service.http import header_safe
from harnessd.sources.api.base import iso
from harnessd.sources.api.forge import ForgeApi
from harnessd.sources.api.http import Http
from harnessd.sources.api.timeline import Step
from harnessd.sources.delivery import seconds
from harnessd.sources.forge import Comment, Issue, Label, Review, User
from harnessd.sources.gitea.pulls import GiteaPulls
from harnessd.sources.gitea.webhooks import GITEA
from harnessd.store.event import Event

_STATE_CHANGES = {"close": "closed", "merge_pull": "closed", "reopen": "reopened"}
_REVIEW_NAMES = {"APPROVED": "pull_request_approved", "REQUEST_CHANGES": "pull_request_rejected"}


class _Item(msgspec.Struct):
    id: int = 0
    type: str = ""
    user: User | None = None
    body: str = ""
    created_at: str | None = None
    assignee: User | None = None
    removed_assignee: bool = False
    label: Label | None = None
    review_id: int = 0


class GiteaApi(ForgeApi):
    source = GITEA
    page_size = ("limit", 50)

    def __init__(self, settings: Forge) -> None:
        assert settings.url and settings.token
        token = header_safe(settings.token)
        root = settings.url.removesuffix("/api/v1")
        http = Http(f"{root}/api/v1", {"Authorization": f"token {token}"}, settings.token.where)
        super().__init__(http, token, settings.repos)
        self.pulls = GiteaPulls(self.http)

    async def _timeline(self, path: str, issue: Issue, since: float) -> list[Step]:
        items = await self._pages(path, _Item, {"since": iso(since)}, linked=False)
        timeline = [step for item in items if (step := _step(item))]
        for step in timeline:
            if step.review:
                pull = path.removesuffix(f"/issues/{issue.number}/timeline") + f"/pulls/{issue.number}"
                reviews = await self._pages(f"{pull}/reviews", Review)
                state = next((review.state for review in reviews if review.id == step.review.id), "")
                step.name = _REVIEW_NAMES.get(state, step.name)
        return timeline

    def _find_review(self, reviews: list[Review], event: Event) -> Review | None:
        """The webhook has no id, so take its author's review with that text that is nearest in time."""
        if event.serial:
            return super()._find_review(reviews, event)
        alike = [
            review
            for review in reversed(reviews)
            if review.state not in ("PENDING", "REQUEST_REVIEW")
            and (review.user, review.body or "") == (User(event.login), event.text)
        ]
        moment = event.occurred_at or 0
        return min(alike, key=lambda review: abs((seconds(review.submitted_at) or 0) - moment), default=None)


def _step(item: _Item) -> Step | None:
    by = (item.user, item.created_at)
    match item.type:
        case "comment":
            comment = Comment(item.id, item.body, created_at=item.created_at)
            return Step("created", *by, name="issue_comment", comment=comment)
        case "review":
            return Step(
                "reviewed", *by, name="pull_request_comment", review=Review(item.review_id, item.body)
            )
        case "assignees" if item.assignee:
            return Step("unassigned" if item.removed_assignee else "assigned", *by, assignee=item.assignee)
        case "label" if item.body == "1":  # added, not removed
            return Step("label_updated", *by, label=item.label)
        case "pull_push" if head := _newest_commit(item.body):
            return Step("synchronized", *by, head=head)
        case name if name in _STATE_CHANGES:
            return Step(_STATE_CHANGES[name], *by, merged=name == "merge_pull")
    return None


def _newest_commit(body: str) -> str:
    try:
        return str(msgspec.json.decode(body)["commit_ids"][-1])
    except (ValueError, LookupError, TypeError):
        return ""
