"""[telegram]: the conductor's bot."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Section, Url


class Telegram(Section, frozen=True, kw_only=True):
    token: Annotated[SecretRef, Meta(description="The bot's token, from BotFather.")]
    api_url: Annotated[Url, Meta(description="The Bot API server.")] = Url("https://api.telegram.org")
    users: Annotated[tuple[int, ...], Meta(description="Telegram user ids to serve; nobody else is.")] = ()
