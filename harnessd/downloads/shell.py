"""A turn's sandbox, with the proxy as its way out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import IO

from harnessd.agent.runtime import RunningTurn
from harnessd.agent.sandbox import Outcome
from harnessd.downloads.access import Downloads
from harnessd.sandbox.lasting import Sandbox

_LOST = "the turn had to pause, so /tmp, $HOME and background processes from before the pause are gone"


class SandboxWithDownloads(Sandbox):
    def __init__(self, turn: RunningTurn) -> None:
        self._downloads = Downloads(turn)
        self._news = _LOST if turn.lost_its_sandbox else ""
        super().__init__(turn.workspace, self._downloads)

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        read_only: bool = False,
        env: Mapping[str, str] | None = None,
        stdout: IO[bytes] | None = None,
    ) -> Outcome:
        async with self._downloads.watching() as notes:
            outcome = await super().run(command, timeout=timeout, read_only=read_only, env=env, stdout=stdout)
        news, self._news = self._news, ""
        return replace(outcome, note="\n".join(filter(None, (news, outcome.note, *notes))))

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            await self._downloads.close()
