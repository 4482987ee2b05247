"""What the APIs of Gitea, Forgejo and GitHub have in common."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import nullcontext
from itertools import count
from typing import TypeVar

import msgspec

from harnessd.sources.api.base import Reply, ServiceApi, iso
from harnessd.sources.api.http import Http, unless_refused
from harnessd.sources.api.polls import DeferredErrors
from harnessd.sources.api.pulls import Pulls, repo_path
from harnessd.sources.api.timeline import Step, events_from
from harnessd.sources.delivery import seconds
from harnessd.sources.forge import VERDICTS, Comment, Issue, Review
from harnessd.sources.kind import SourceKind
from harnessd.store.event import Account, Event

T = TypeVar("T")
_GONE = (301, 403, 404, 410)  # renamed, closed to us, deleted, or without issues


class Repo(msgspec.Struct):
    full_name: str = ""
    archived: bool = False


class ForgeApi(ServiceApi):
    longest_text = 60_000  # GitHub takes 65,536
    source: SourceKind
    page_size: tuple[str, int]
    pulls: Pulls

    def __init__(self, http: Http, token: str, repos: Collection[str]) -> None:
        super().__init__(http)
        self.token = token
        self._repos = repos

    async def account(self) -> Account:
        return Account(await self.http.get("/user", str, under="login"))

    async def changes(self, since: float, known_repos: Collection[str]) -> AsyncIterator[list[Event]]:
        query, errors = {"state": "all", "since": iso(since)}, DeferredErrors()
        self._read.begin_poll(since)
        for repo in self._repos or sorted({*await self._own_repos(), *known_repos}):
            yield []
            with errors.deferred():
                for issue in reversed(await self._unless_gone(f"{repo_path(repo)}/issues", Issue, query)):
                    name, updated_at = f"{repo}#{issue.number}", seconds(issue.updated_at)
                    if self._read.has(name, updated_at):
                        continue
                    with errors.deferred():
                        yield await self._changes_of(repo, issue, since)
                        self._read.note(name, updated_at)
        errors.raise_first()

    async def post(self, reply: Reply) -> None:
        body = f"{reply.text}\n\n<!-- {reply.signature} -->"
        await self.http.send("POST", _comments_path(reply.to), body={"body": body})

    async def has_posted(self, reply: Reply) -> bool:
        comments = await self._pages(_comments_path(reply.to), Comment)
        return any(reply.signature in (comment.body or "") for comment in comments)

    async def complete(self, event: Event) -> Event:
        """A review is one act, whose inline comments come apart from it or not at all."""
        if event.verb != "reviewed":
            return event
        path = f"{repo_path(event.repo)}/pulls/{event.number}/reviews"
        review = self._find_review(await self._pages(path, Review), event)
        if review is None:
            return event
        inline = await self._pages(f"{path}/{review.id}/comments", Comment)
        text = "\n\n".join(filter(None, [review.body, *(comment.located for comment in inline)]))
        verdict = VERDICTS.get(review.state.lower(), "")
        return msgspec.structs.replace(
            event, deed=f"review:{review.id}", text=text or event.text, verdict=verdict
        )

    async def pull(self, repo: str, number: int) -> Issue:
        return await self.http.get(f"{repo_path(repo)}/pulls/{number}", Issue)

    @abstractmethod
    async def _timeline(self, path: str, issue: Issue, since: float) -> list[Step]:
        """Oldest first. It may begin earlier than `since`."""

    def _find_review(self, reviews: list[Review], event: Event) -> Review | None:
        return next((review for review in reviews if review.id == event.serial), None)

    async def _own_repos(self) -> list[str]:
        found = await self._unless_gone("/user/repos", Repo)
        return [repo.full_name.lower() for repo in found if not repo.archived]

    async def _changes_of(self, repo: str, issue: Issue, since: float) -> list[Event]:
        timeline = []
        with unless_refused(404, 410):
            if issue.pull_request:
                issue = await self.pull(repo, issue.number or 0)
            timeline = await self._timeline(f"{repo_path(repo)}/issues/{issue.number}/timeline", issue, since)
        return events_from(self.source, repo, issue, timeline, since)

    async def _unless_gone(self, path: str, kind: type[T], query: dict[str, str] | None = None) -> list[T]:
        """A repository that the operator did not name may go without that being a fault."""
        with nullcontext() if self._repos else unless_refused(*_GONE):
            return await self._pages(path, kind, query)
        return []

    async def _pages(
        self, path: str, kind: type[T], query: dict[str, str] | None = None, *, linked: bool = True
    ) -> list[T]:
        """A list that is not `linked` gives no sign of a further page, so it is read until nothing is new."""
        items: list[T] = []
        previous = None
        for page in count(1):
            response = await self.http.send(
                "GET", path, dict([self.page_size, ("page", page)], **(query or {}))
            )
            batch = self.http.decode(response, list[kind] | None)  # type: ignore[valid-type, arg-type]
            if not batch or batch == previous:
                break
            items += batch
            if linked and "next" not in response.links:
                break
            previous = batch
        return items


def _comments_path(event: Event) -> str:
    return f"{repo_path(event.repo)}/issues/{event.number}/comments"
