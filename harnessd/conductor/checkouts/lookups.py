"""What a turn's start needs to know from the store, and can look up before the forge has answered."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from harnessd.conductor.checkouts.git import Repository
from harnessd.conductor.checkouts.inside import Layout

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


class Lookups:
    """Answers are kept by commit, so a wrong guess is merely not used."""

    def __init__(self, store: Repository) -> None:
        self._store = store
        self._counts: dict[tuple[str, str], int] = {}
        self._files: dict[str, dict[str, bytes]] = {}

    async def lacking(self, commit: str, other: str) -> int:
        if (commit, other) not in self._counts:
            self._counts[commit, other] = await self._store.lacking(commit, other)
        return self._counts[commit, other]

    async def instruction_files(self, commit: str) -> dict[str, bytes]:
        if commit not in self._files:
            self._files[commit] = await self._store.read(commit, _INSTRUCTION_FILES)
        return self._files[commit]

    @asynccontextmanager
    async def ahead(self, likely: Layout | None) -> AsyncIterator[None]:
        """While the block waits for the forge, look up what will `likely` be asked. A failure is not kept."""
        looking = asyncio.ensure_future(self._look_up(likely))
        try:
            yield
        finally:
            await asyncio.gather(looking, return_exceptions=True)

    async def _look_up(self, likely: Layout | None) -> None:
        if likely and likely.start != (base := likely.forge[likely.base]):
            # Counting comes first, as it fails if the store lacks the commit, where reading would find no files.
            await self.lacking(likely.start, base)
            await self.instruction_files(base)
