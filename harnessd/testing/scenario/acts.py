"""Steps in which a person does something, or Telegram is made to misbehave."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from harnessd.config.values import BadValue
from harnessd.errors import HarnessError
from harnessd.testing.kit import ExpectationFailed
from harnessd.testing.scenario.stage import Stage, Step, UserStep

Words = Annotated[str, Meta(min_length=1, description="It may not be empty.")]
Count = Annotated[int, Meta(ge=0)]


class Send(UserStep, frozen=True, kw_only=True):
    send: Words
    reply_to: str | None = None
    parse_mode: str | None = None

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        replied = None if self.reply_to is None else self.bot_message(stage, self.reply_to)
        stage.last_sent[user] = user.send(self.send, reply_to=replied, parse_mode=self.parse_mode)


class SendFile(UserStep, frozen=True, kw_only=True):
    send_file: Path
    kind: Literal["document", "photo", "video", "audio", "voice", "video_note", "animation", "sticker"] = (
        "document"
    )
    caption: str | None = None

    def __post_init__(self) -> None:
        if not self.send_file.is_file():
            raise BadValue(
                f"{self.send_file} is not a file", "Paths start at the scenario's folder", "send_file"
            )

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        stage.last_sent[user] = user.send_file(self.send_file, kind=self.kind, caption=self.caption)


class SendLocation(UserStep, frozen=True, kw_only=True):
    send_location: Annotated[tuple[float, float], Meta(description="Write [latitude, longitude].")]

    def run(self, stage: Stage) -> None:
        self.actor(stage).send_location(*self.send_location)


class SendContact(UserStep, frozen=True, kw_only=True):
    send_contact: Words
    first_name: Words = "Contact"

    def run(self, stage: Stage) -> None:
        self.actor(stage).send_contact(self.send_contact, self.first_name)


class Edit(UserStep, frozen=True, kw_only=True):
    edit: Words

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        if user not in stage.last_sent:
            raise HarnessError("this user has sent nothing to edit", "Put a send step first")
        user.edit(stage.last_sent[user], self.edit)


class Tap(UserStep, frozen=True, kw_only=True):
    tap: Words
    on: str = ""

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        user.tap(self.tap, user.expect_shown(self.on, buttons=[self.tap], timeout=self.timeout)[-1])


class Press(UserStep, frozen=True, kw_only=True):
    press: Words

    def run(self, stage: Stage) -> None:
        self.actor(stage).press(self.press, timeout=self.timeout)


class React(UserStep, frozen=True, kw_only=True):
    react: str
    on: str = ""

    def run(self, stage: Stage) -> None:
        self.actor(stage).react(self.bot_message(stage, self.on), self.react or None)


class Vote(UserStep, frozen=True, kw_only=True):
    vote: Annotated[list[Count], Meta(description="List the options' numbers, counting from 0.")]

    def run(self, stage: Stage) -> None:
        self.actor(stage).vote(self.bot_message(stage, "", "poll"), *self.vote)


class Inline(UserStep, frozen=True, kw_only=True):
    inline: str
    results: list[str] | None = None
    choose: str | None = None

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        results = user.inline_query(self.inline, timeout=self.timeout)
        titles = [result.get("title", result["id"]) for result in results]
        if self.results not in (None, titles):
            raise ExpectationFailed(f"expected the results {self.results}, but they were {titles}")
        if self.choose is not None:
            user.choose(results[titles.index(self.choose)]["id"] if self.choose in titles else self.choose)


class Pay(UserStep, frozen=True, kw_only=True):
    pay: Literal["accepted", "declined"]
    shipping_option: str | None = None

    def run(self, stage: Stage) -> None:
        invoice = self.bot_message(stage, "", "invoice")
        reason = self.actor(stage).pay(invoice, shipping_option=self.shipping_option, timeout=self.timeout)
        if (reason is None) != (self.pay == "accepted"):
            raise ExpectationFailed(f"the bot declined: {reason}" if reason else "the bot took the payment")


class Member(UserStep, frozen=True, kw_only=True):
    member: Annotated[bool, Meta(description="true joins the group, and false leaves it.")]

    def run(self, stage: Stage) -> None:
        user = self.actor(stage)
        (user.join if self.member else user.leave)()


class Block(UserStep, frozen=True, kw_only=True):
    block: bool

    def run(self, stage: Stage) -> None:
        self.actor(stage).block(self.block)


class Fault(Step, frozen=True, kw_only=True):
    fault: Words
    delay_ms: Count | None = None
    status: Count | None = None
    retry_after: Count | None = None
    description: str | None = None
    drop: Literal["before", "after"] | None = None
    result: Any = None
    times: Count | None = None

    def run(self, stage: Stage) -> None:
        settings = structs.asdict(self)
        stage.telegram.fault(settings.pop("fault"), **settings)
        stage.faulted.add(self.fault)


class ClearFault(Step, frozen=True, kw_only=True):
    clear_fault: Words

    def run(self, stage: Stage) -> None:
        stage.telegram.clear_faults(self.clear_fault)


class Advance(Step, frozen=True, kw_only=True):
    advance: Annotated[float, Meta(ge=0, le=1e9, description="Seconds to move Telegram's clock by.")]

    def run(self, stage: Stage) -> None:
        stage.telegram.advance(self.advance)
