"""One entry on its way to Telegram: what its messages show now, and the calls that are still needed."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from harnessd.conductor.telegram.pages import Page, pages_of
from harnessd.store.chats import Entry
from harnessd.store.telegram import Posted
from harnessd.waiting import backoff

_MOST_FINAL_EDITS = 3
# An edit makes no sound, so text that follows a longer wait comes as a new message.
_ATTENTION_SECONDS = 10
# A growing reply is rendered anew at most this often, and for at most this share of the time.
_LOOK_SECONDS = 0.1
_RENDERING_SHARE = 0.1


@dataclass
class Tries:
    """How the calls about one message are going."""

    in_flight: bool = False
    failures: int = 0
    not_before: float = 0.0

    def failed(self) -> None:
        self.failures += 1
        self.not_before = time.monotonic() + backoff(self.failures)


@dataclass(eq=False)
class Message:
    posted: Posted
    tries: Tries
    # A call about it went unanswered, or the conductor died while it grew. That call may still land.
    unsure: bool = False


@dataclass(frozen=True)
class Step:
    kind: Literal["send", "edit", "delete"]
    delivery: "Delivery"
    tries: Tries
    number: int = 0  # of the page
    message: Message | None = None
    page: Page | None = None
    draft: bool = False  # the page is of a growing reply
    holds_the_rest: bool = False  # later entries wait for it, to keep the chat in order

    @property
    def optional(self) -> bool:
        """It is dropped if it cannot be made now, since a later edit says more."""
        return self.draft and self.kind == "edit"


class Delivery:
    def __init__(self, entry: Entry, posted: list[Posted]) -> None:
        self.entry = entry
        self.messages = [Message(each, Tries(), unsure=each.draft or each.page is None) for each in posted]
        self._begun_at = time.monotonic()
        self.sending = Tries()
        self.refusals = 0
        # Once later entries no longer wait for it: how many messages the chat had taken by then.
        self.passed_over_at: int | None = None
        self.shown_at = 0.0  # when the last call for it began
        self.shown_activity = ""
        self.next_look_at = 0.0
        self.unsaved: list[Posted] = []
        self._view: Entry | None = None
        self._pages: list[Page] = []
        # Nobody knows what a draft of an earlier run shows.
        self._discard_from(self._first_untrusted())

    def look(self, view: Entry) -> None:
        """Take this as what is to be shown."""
        if view != self._view:
            began = time.monotonic()
            has_first_text = view.text and self._view and not self._view.text
            if has_first_text and began > self._begun_at + _ATTENTION_SECONDS:
                self._discard_from(0)
            self._view, self._pages = view, pages_of(view)
            self.next_look_at = began + max(_LOOK_SECONDS, (time.monotonic() - began) / _RENDERING_SHARE)

    @property
    def is_behind(self) -> bool:
        """Whether the last look was at an earlier revision."""
        return self._view is None or self._view.revision != self.entry.revision

    @property
    def activity(self) -> str:
        return self._view.activity if self._view else ""

    def steps(self) -> Iterator[Step]:
        """In the order in which to take them. None is left once the entry is shown as it should be."""
        live = self.entry.state == "live"
        self._discard_from(len(self._pages) if live else min(len(self._pages), self._first_untrusted()))
        kept = {message.posted.page: message for message in self.messages}
        for message in self.messages:
            if message.posted.page is None:
                yield Step("delete", self, message.tries, message=message)
        for number, page in enumerate(self._pages):
            if (shown := kept.get(number)) is None:
                yield Step(
                    "send",
                    self,
                    self.sending,
                    number,
                    None,
                    page,
                    live,
                    holds_the_rest=self.passed_over_at is None,
                )
                return
            if shown.tries.in_flight or shown.posted.digest != page.digest:
                finishing = shown.posted.draft and not live
                yield Step("edit", self, shown.tries, number, shown, page, live, holds_the_rest=finishing)
            elif shown.posted.draft and not live:
                shown.posted.draft = False
                self.unsaved.append(shown.posted)

    def _first_untrusted(self) -> int:
        """A late edit could overwrite the final text, so from this page on the reply gets new messages."""
        untrusted = (
            message.posted.page
            for message in self.messages
            if message.posted.draft and (message.unsure or message.tries.failures >= _MOST_FINAL_EDITS)
        )
        return min((page for page in untrusted if page is not None), default=sys.maxsize)

    def _discard_from(self, first: int) -> None:
        for message in self.messages:
            if message.posted.page is not None and message.posted.page >= first:
                message.posted.page = None
                message.tries.failures, message.tries.not_before = 0, 0.0
                self.unsaved.append(message.posted)
