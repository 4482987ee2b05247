"""Sends alerts straight to the bot's users, for when the database cannot store them."""

from collections.abc import Sequence

from harnessd.conductor.telegram.api import BotApi, TelegramError
from harnessd.service import log


class DirectAlerts:
    def __init__(self, api: BotApi, users: Sequence[int]) -> None:
        self._api = api
        self._users = users
        self._last_alert: dict[int, str] = {}  # by user

    async def send(self, text: str, alert_id: str) -> None:
        """Raises if it is worth another try."""
        for user in self._users:
            if self._last_alert.get(user) != alert_id:
                try:
                    await self._api.call("sendMessage", object, chat_id=user, text=text)
                except TelegramError as error:
                    if not error.permanent:
                        raise
                    log.warning(f"cannot send an alert: {error}")
                self._last_alert[user] = alert_id
