"""One configured server: started on first use, shared by the turns that call it, and ended when idle."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harnessd.agent.tools import ToolError, ToolResult
from harnessd.config import Config
from harnessd.errors import HarnessError
from harnessd.mcp_servers.catalog import Catalog, CatalogFile, ServerTool, catalog_of
from harnessd.service import log

if TYPE_CHECKING:
    from harnessd.mcp_servers.connection import Connection

_CONNECTION = "harnessd.mcp_servers.connection"
_FIRST_WAIT_SECONDS = 20


class ToolChanged(ToolError):
    """The tool is no longer what the model was shown, so it was not called."""


class SessionLost(ToolError):
    """A remote server has forgotten the session, and has refused the request unread."""


class Server:
    def __init__(self, config: Config, name: str, state_dir: Path) -> None:
        self.name = name
        self.settings = config.mcp[name]
        self._config = config
        self._state_dir = state_dir
        self._file = CatalogFile(state_dir / "mcp" / f"{name}.json", self.settings)
        self.catalog: Catalog | None = self._file.load()
        self._connection: Connection | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._users = 0
        self._idle: asyncio.TimerHandle | None = None
        self._learning: asyncio.Task[None] | None = None

    async def learn(self) -> None:
        """Read the catalog in the background if it is missing or old.

        Only the very first try is waited for, or a server that hangs would delay a turn after every restart.
        """
        is_first = not self._file.exists
        if is_first:
            self._file.save(None)
        if not self._file.is_fresh and (self._learning is None or self._learning.done()):
            self._learning = asyncio.create_task(self._learn())
        if is_first and self._learning:
            await asyncio.wait([self._learning], timeout=_FIRST_WAIT_SECONDS)

    async def list_tools(self) -> Catalog:
        async with self._used() as connection:
            return await self._current(connection)

    async def call(self, name: str, shown: ServerTool, arguments: dict[str, Any], limit: int) -> ToolResult:
        """`limit` is the most bytes of text that the result may have."""
        with suppress(SessionLost):
            return await self._call(name, shown, arguments, limit)
        return await self._call(name, shown, arguments, limit)

    async def aclose(self) -> None:
        if self._learning:
            self._learning.cancel()
            await asyncio.wait([self._learning])
        self._drop()
        await asyncio.gather(*self._closing)

    async def _call(self, name: str, shown: ServerTool, arguments: dict[str, Any], limit: int) -> ToolResult:
        async with self._used() as connection:
            now = (await self._current(connection)).get(name)
            if now != shown:
                what = "has changed" if now else "no longer has"
                raise ToolChanged(f"the server {self.name} {what} the tool {name}, so it was not called")
            return await connection.call(shown.name, arguments, limit)

    async def _learn(self) -> None:
        try:
            await self.list_tools()
        except HarnessError as error:
            log.warning(str(error), server=self.name)

    async def _current(self, connection: "Connection") -> Catalog:
        if (tools := await connection.changed_tools()) is not None:
            catalog = catalog_of(self.name, tools)
            if catalog != self.catalog or not self._file.is_fresh:
                self.catalog = catalog
                await asyncio.to_thread(self._file.save, catalog)
        return self.catalog or {}

    @asynccontextmanager
    async def _used(self) -> AsyncIterator["Connection"]:
        self._users += 1
        if self._idle:
            self._idle.cancel()
        try:
            connection = await self._connect()
            await connection.ready()
            yield connection
        finally:
            self._users -= 1
            if self._connection and not self._users:
                if self._connection.is_suspect:
                    self._drop()
                else:
                    self._idle = asyncio.get_running_loop().call_later(self.settings.idle_seconds, self._drop)

    async def _connect(self) -> "Connection":
        if self._connection and self._connection.has_ended:
            self._drop()
        if not self._connection:
            try:
                # On a thread, as it takes half a second.
                module = await asyncio.to_thread(importlib.import_module, _CONNECTION)
            except ModuleNotFoundError:
                mend = "In harnessd's source folder: pip install '.[mcp]'"
                raise ToolError("the mcp extra is not installed", mend) from None
            # A server may lock its files, so the last one must have gone.
            while self._closing:
                await asyncio.wait(self._closing)
            self._connection = self._connection or module.Connection(self._config, self.name, self._state_dir)
        assert self._connection
        return self._connection

    def _drop(self) -> None:
        if self._idle:
            self._idle.cancel()
        if connection := self._connection:
            self._connection = None
            self._closing.add(task := asyncio.create_task(connection.close()))
            task.add_done_callback(self._closing.discard)
