"""Says in `status` that no command can run, before a turn finds it out."""

import asyncio

from harnessd.config import Config
from harnessd.errors import HarnessError
from harnessd.sandbox.lasting import probe
from harnessd.sandbox.scratch import sweep
from harnessd.service import log

_RETRY_SECONDS = 60


class SandboxWatch:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._problem = ""

    async def run(self) -> None:
        if any(self._config.scratch_dir.glob("*")):
            await asyncio.to_thread(sweep, self._config.scratch_dir)
        while await self.look():  # noqa: ASYNC110 (nothing announces a mended host)
            await asyncio.sleep(_RETRY_SECONDS)

    async def look(self) -> bool:
        """Try the sandbox, and log a new problem. True if it does not work."""
        try:
            await probe(self._config)
            self._problem = ""
        except (HarnessError, OSError) as error:
            if (problem := f"no command can run: {error}") != self._problem:
                log.error(problem)
            self._problem = problem
        return bool(self._problem)

    def busy(self) -> bool:
        return False

    def status(self) -> list[str]:
        return [self._problem] if self._problem else []
