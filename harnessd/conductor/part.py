"""A part of the conductor that runs beside the engine, such as the trackers or the Telegram connector."""

from typing import Protocol


class HasStatus(Protocol):
    def status(self) -> list[str]:
        """One line for each thing that is wrong or stuck."""


class Part(HasStatus, Protocol):
    async def run(self) -> None:
        """Work until cancelled."""

    def busy(self) -> bool:
        """Whether the conductor must stay up for it."""
