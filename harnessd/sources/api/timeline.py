"""Turns an issue's timeline into the events that its webhooks would have given."""

import msgspec

from harnessd.sources.delivery import seconds
from harnessd.sources.event import Event, same_moment
from harnessd.sources.forge import (
    Branch,
    Comment,
    Issue,
    Label,
    Payload,
    Repository,
    Review,
    User,
    event_from,
)


class Entry(msgspec.Struct):
    action: str  # as that service's webhook spells it
    user: User | None
    time: str | None
    name: str = ""  # the event header, where it is not the subject's own
    assignee: User | None = None
    label: Label | None = None
    comment: Comment | None = None
    review: Review | None = None
    head: str = ""
    merged: bool = False


def events_from(source: str, repo: str, issue: Issue, entries: list[Entry], since: float) -> list[Event]:
    """Walks back from the present, undoing each entry, so that every event shows the subject as it was."""
    found = []
    for entry in reversed([Entry("opened", issue.user, issue.created_at), *_without_echoes(issue, entries)]):
        if (seconds(entry.time) or 0) >= since:
            found.append(_event(source, repo, issue, entry))
        issue = _before(issue, entry)
    return found[::-1]


def _without_echoes(issue: Issue, entries: list[Entry]) -> list[Entry]:
    """Keep only the newest push, if it came after the opening; and not the close that comes with a merge."""
    newest = next((entry for entry in reversed(entries) if entry.head), None)
    if newest and (seconds(newest.time) or 0) <= (seconds(issue.created_at) or 0):
        newest = None
    merge = next((seconds(entry.time) for entry in entries if entry.merged), None)

    def is_echo(entry: Entry) -> bool:
        closes = entry.action == "closed" and not entry.merged
        return entry is not newest if entry.head else closes and same_moment(seconds(entry.time), merge)

    return [entry for entry in entries if not is_echo(entry)]


def _event(source: str, repo: str, issue: Issue, entry: Entry) -> Event:
    is_pull = issue.head is not None
    head = Branch(sha=entry.head) if entry.head else issue.head
    subject = msgspec.structs.replace(issue, updated_at=entry.time, merged=entry.merged, head=head)
    payload = Payload(
        action=entry.action,
        issue=None if is_pull else subject,
        pull_request=subject if is_pull else None,
        comment=entry.comment,
        review=entry.review,
        assignee=entry.assignee,
        repository=Repository(repo),
        sender=entry.user,
    )
    return event_from(source, entry.name or ("pull_request" if is_pull else "issues"), payload)


def _before(issue: Issue, entry: Entry) -> Issue:
    if entry.assignee:
        others = [user for user in issue.assignees or () if user != entry.assignee]
        assignees = others if entry.action == "assigned" else [*others, entry.assignee]
        return msgspec.structs.replace(issue, assignees=assignees, assignee=None)
    if entry.label:
        return msgspec.structs.replace(
            issue, labels=[one for one in issue.labels or () if one != entry.label]
        )
    if entry.action in ("closed", "reopened"):
        return msgspec.structs.replace(issue, state="open" if entry.action == "closed" else "closed")
    return issue
