"""What a scenario runs on, and what all its steps have in common."""

import re
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from harnessd.config.values import BadValue, Section
from harnessd.testing.kit import FakeTelegram, Message, User
from harnessd.testing.kit.values import Text

MAX_WAIT_SECONDS = 3600
Seconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds.")]


@dataclass
class Stage:
    """A fake with a bot on it, and what the steps so far have left for later ones."""

    telegram: FakeTelegram
    user_id: int
    chat_id: int | None
    last_sent: dict[User, int] = field(default_factory=dict)
    faulted: set[str] = field(default_factory=set)

    def user(self, user_id: int | None = None, chat_id: int | None = None) -> User:
        """Another user stays in the scenario's group, but has a private chat of their own."""
        if chat_id is None and (user_id is None or (self.chat_id or 0) < 0):
            chat_id = self.chat_id
        if user_id is None:
            user_id = chat_id if chat_id and chat_id > 0 else self.user_id
        return self.telegram.user(user_id, chat_id)

    def report(self) -> str:
        return self.telegram.report()


class Step(Section, frozen=True, kw_only=True):
    """One [[step]]. A subclass has a key named for its verb, and raises AssertionError to fail."""

    def run(self, stage: Stage) -> None:
        raise NotImplementedError


class UserStep(Step, frozen=True, kw_only=True):
    user: Annotated[int | None, Meta(description="The id of the person who acts or looks.")] = None
    chat: Annotated[int | None, Meta(description="The chat's id; a negative one is a group.")] = None
    timeout: Seconds | None = None

    def actor(self, stage: Stage) -> User:
        return stage.user(self.user, self.chat)

    def bot_message(self, stage: Stage, text: str, kind: str | None = None) -> Message:
        """The bot's newest message that holds `text`, once there is one."""
        return self.actor(stage).expect_shown(text, kind=kind, timeout=self.timeout)[-1]


def wanted_text(text: str, regex: bool) -> Text:
    try:
        return re.compile(text) if regex else text
    except (re.error, RecursionError, OverflowError) as error:
        raise BadValue(f"not a regular expression: {error}", "Mend it, or leave regex out", "regex") from None
