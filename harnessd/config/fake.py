"""[telegram_fake]: the fake Bot API."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.values import Address, Section


class TelegramFake(Section, frozen=True, kw_only=True):
    listen: Annotated[Address, Meta(description="Where bots reach the fake.")] = Address("127.0.0.1:8091")
    throttle: Annotated[bool, Meta(description="Apply Telegram's flood limits and polling delays.")] = False
