"""The tracker as the agent's tools: read_issue, update_issue, open_issue and review."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from harnessd.agent.tools import Tool, ToolError, ToolResult, Verdict
from harnessd.agent.workspace import Workspace
from harnessd.conductor.trackers import reading, wording
from harnessd.conductor.trackers.links import Link
from harnessd.conductor.trackers.reading import Number, ReadIssue, ReadOnForge
from harnessd.conductor.trackers.replies import Sender
from harnessd.config import clean
from harnessd.config.tools import Mode
from harnessd.sources.api.forge import ForgeApi
from harnessd.sources.api.writes import KEY_DIGITS, Change, LineRemark, NewIssue, NewReview, Reply, Update
from harnessd.store import Database, checkouts, history
from harnessd.store.event import Thread
from harnessd.store.turns import Turn
from harnessd.text import counted, one_line
from harnessd.tools.typed import TypedTool

_WRITING = ("update_issue", "open_issue", "review")
_LISTING = " list_open lists the newest open issues and pull requests instead."
_LONGEST_REMARK = 10_000
_CLOCK_SLACK_SECONDS = 3600
_Labels = Annotated[tuple[Annotated[str, Meta(pattern=r"\S", max_length=100)], ...], Meta(max_length=20)]


class UpdateIssue(Struct, frozen=True):
    add_labels: _Labels = ()
    remove_labels: _Labels = ()
    state: Literal["open", "closed"] | None = None


class OpenIssue(Struct, frozen=True):
    title: Annotated[str, Meta(pattern=r"\S", max_length=200)]
    body: str


class Comment(Struct, frozen=True):
    path: Annotated[str, Meta(pattern=r"\S", max_length=1000)]
    line: Number
    text: Annotated[str, Meta(pattern=r"\S")]
    thread: Number = 0


class Review(Struct, frozen=True):
    summary: str = ""
    comments: Annotated[tuple[Comment, ...], Meta(max_length=50)] = ()
    verdict: Literal["comment", "request_changes", "withdraw"] = "comment"


class TrackerCall(Struct, frozen=True):
    text: str
    work: Callable[[], Awaitable[ToolResult]]
    changes_tracker: bool = False  # beyond answering, which every turn does

    @property
    def scope(self) -> str:
        return self.text

    def judge(self, mode: Mode) -> Verdict:
        if not self.changes_tracker:
            return Verdict("allow", "it only reads the tracker, or answers there")
        if mode == "plan":
            return Verdict("deny", "nothing is changed in plan mode")
        return Verdict("allow" if mode == "auto" else "ask", "it changes the tracker")

    async def run(self, mode: Mode) -> ToolResult:
        return await self.work()


class TrackerTools:
    def __init__(
        self, db: Database, link: Link, sender: Sender, turn: Turn, key: str, workspace: Workspace
    ) -> None:
        """`key` is that of the turn's answer."""
        assert turn.work and link.api
        self._db = db
        self._link = link
        self._api = link.api
        self._sender = sender
        self._turn = turn
        self._work = turn.work
        self._event = turn.work.event
        self._key = key
        self._workspace = workspace

    def offered(self) -> list[Tool]:
        noun, own = self._link.kind.noun, wording.name_of(self._event)
        read = (
            f"Read the whole thread of {own}, or give the number of another {noun} of the same project. "
            "Give attachment, a number that the thread shows, to see a screenshot or to save a file."
        )
        tools: list[Tool] = [
            TypedTool("read_issue", read + _LISTING, ReadOnForge, partial(self._read_on_forge, self._api))
            if isinstance(self._api, ForgeApi)
            else TypedTool("read_issue", read, ReadIssue, self._read)
        ]
        if not self._link.settings.max_writes_per_turn:
            return tools
        update = (
            f"Label, close or reopen {own}. Do not close what your pull request will close when it is merged."
        )
        tools.append(TypedTool("update_issue", update, UpdateIssue, self._update))
        if not self._event.private:  # or what was said in private would be repeated in public
            new = f"Open a new {noun} in the same project, for work that does not belong in this one."
            tools.append(TypedTool("open_issue", new, OpenIssue, self._open))
        if self._event.is_pull:
            review = (
                f"Post a review of {own}, with all your line comments in one call. line counts in the new version "
                "of the file. If the last message has several threads, answer each by its number as thread. "
                "request_changes can block the merge until you review with the verdict withdraw, so do that once "
                "it is met."
            )
            tools.append(TypedTool("review", review, Review, self._review))
        return tools

    def _read(self, asked: ReadIssue) -> TrackerCall:
        number = asked.number or self._event.number or 0
        read = partial(reading.show, self._link, self._event, number, asked, self._workspace)
        return TrackerCall(
            f"#{number}" + (f", attachment {asked.attachment}" if asked.attachment else ""), read
        )

    def _read_on_forge(self, api: ForgeApi, asked: ReadOnForge) -> TrackerCall:
        if asked.list_open:
            return TrackerCall("those that are open", partial(reading.open_beside, api, self._event))
        return self._read(asked)

    def _update(self, asked: UpdateIssue) -> TrackerCall:
        parts = {
            "add": ", ".join(asked.add_labels),
            "remove": ", ".join(asked.remove_labels),
            "state": asked.state,
        }
        if not (text := "; ".join(f"{name}: {value}" for name, value in parts.items() if value)):
            raise ToolError("this changes nothing", "Give add_labels, remove_labels or state")
        update = Update(asked.add_labels, asked.remove_labels, asked.state)
        # Labels may be set, unset and set again, and a repeat does no harm, so the key need not tell them apart.
        return TrackerCall(text, lambda: self._write(asked, "", update), changes_tracker=True)

    def _open(self, asked: OpenIssue) -> TrackerCall:
        began = min(self._event.occurred_at or self._turn.created_at, self._turn.created_at)
        issue = NewIssue(one_line(clean(asked.title)), began - _CLOCK_SLACK_SECONDS)
        return TrackerCall(
            f"{asked.title}\n\n{asked.body}", lambda: self._write(asked, asked.body, issue), True
        )

    def _review(self, asked: Review) -> TrackerCall:
        if not (asked.summary.strip() or asked.comments or asked.verdict == "withdraw"):
            raise ToolError("the review is empty", "Give a summary, comments or both")
        remarks = tuple(map(self._remark, asked.comments))
        # The remarks on lines outside the diff join the summary.
        if (
            len(asked.summary) + sum(len(one.path) + len(one.text) + 20 for one in remarks)
            > self._api.longest_text
        ):
            raise ToolError(f"the review is over {self._api.longest_text} characters", "Keep to what matters")

        async def post() -> ToolResult:
            with self._db.read() as connection:
                checkout = checkouts.get(connection, self._work.thread)
            seen = (checkout.start, *checkout.forge.values()) if checkout and checkout.start else ()
            review = NewReview(remarks, asked.verdict == "request_changes", seen, asked.verdict == "withdraw")
            result = await self._write(asked, asked.summary, review)
            return ToolResult(f"{result.text} {_after_review(remarks, self._event.threads)}")

        lines = (f"{one.path}:{one.line}: {one.text}" for one in asked.comments)
        return TrackerCall("\n".join([f"{asked.verdict}: {asked.summary}", *lines]), post)

    def _remark(self, asked: Comment) -> LineRemark:
        text, threads = self._postable(asked.text, _LONGEST_REMARK), self._event.threads
        remark = LineRemark(self._in_repository(asked.path), asked.line, text, asked.thread)
        if asked.thread > len(threads):
            raise ToolError(f"there is no thread {asked.thread}", f"The last message has {len(threads)}")
        if len(remark.answers(threads)) > 1:
            raise ToolError(f"several threads are on {remark.path}:{remark.line}", "Give thread, its number")
        return remark

    async def _write(self, asked: Struct, text: str, change: Change) -> ToolResult:
        with self._db.read() as connection:
            uses = history.tool_uses_of(connection, self._turn.id)
        most = self._link.settings.max_writes_per_turn
        # This call is among them, as it is recorded before it runs.
        if sum(use.tool in _WRITING and use.state not in ("failed", "denied") for use in uses) > most:
            raise ToolError(
                f"a turn may write to the tracker {counted(most, 'time')}", "Say in your answer what is left"
            )
        # The same call has the same key, so a model that repeats it after an interruption doubles nothing.
        key = hashlib.sha256(self._key.encode() + msgspec.json.encode(asked)).hexdigest()[:KEY_DIGITS]
        # An answer in a thread may say that something is done, which is not so until the push.
        waits = isinstance(change, NewReview) and self._event.threads
        send = self._sender.hold if waits else self._sender.carry_out
        return ToolResult(await send(self._turn, Reply(self._event, clean(text), key, change)))

    def _in_repository(self, path: str) -> str:
        relative = path.strip().removeprefix(f"{self._workspace.directory}/").removeprefix("./")
        return one_line(clean(relative)).replace("`", "'")  # it may be shown in a code span

    def _postable(self, text: str, longest: int) -> str:
        return wording.postable(clean(text), self._link.name, longest)


def _after_review(remarks: Sequence[LineRemark], threads: Sequence[Thread]) -> str:
    if len(threads) == 1:
        return "Your final message is posted in the thread, so do not repeat this there."
    answered = [thread for remark in remarks for thread in remark.answers(threads)]
    others = ", ".join(str(number) for number, thread in enumerate(threads, 1) if thread not in answered)
    missed = f"It does not answer these threads: {others}. " if others else ""
    return f"{missed}Your final message is posted apart from it, so keep that to a line."
