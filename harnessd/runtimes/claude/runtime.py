"""Keeps a pane for each conversation, for as long as it is of use."""

import asyncio
import shutil
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from harnessd.conductor.engine.budget import LimitReached
from harnessd.conductor.engine.context import TurnContext
from harnessd.conductor.engine.tool_use import ToolUses
from harnessd.config import Config, redact
from harnessd.errors import HarnessError
from harnessd.runtimes.base import Runtime
from harnessd.runtimes.claude.folders import Folders, sessions_dir
from harnessd.runtimes.claude.launch import Launch, credentials
from harnessd.runtimes.claude.session import Session
from harnessd.runtimes.claude.turn import Turn
from harnessd.sandbox.bounds import Bounds
from harnessd.service import log
from harnessd.service.changes import Changes
from harnessd.tools import files
from harnessd.tools.toolbox import MAX_INSTRUCTION_BYTES

_FRAME_SECONDS = 0.25


def prepare(config: Config) -> None:
    credentials(config)


class ClaudeRuntime(Runtime):
    def __init__(self, config: Config) -> None:
        self._config = config
        self._sessions: dict[str, Session] = {}
        self._idle: dict[str, asyncio.TimerHandle] = {}  # oldest first
        self._closing: set[asyncio.Task[None]] = set()
        self._drawn = Changes()
        self._is_wanted: Callable[[str], bool] = lambda _: True

    async def start(self, is_wanted: Callable[[str], bool]) -> None:
        """No pane outlives its process, so only files can be left."""
        self._is_wanted = is_wanted
        for folder in sessions_dir(self._config).glob("*"):
            if not is_wanted(folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    async def run(self, context: TurnContext, tools: ToolUses) -> str:
        session_id = context.turn.session_id
        if timer := self._idle.pop(session_id, None):
            timer.cancel()
        session, keep = None, False
        try:
            session = await self._session(session_id, self._launch(context))
            answer = await _unless_it_dies(session, Turn(session, context, tools).run())
            session.end_turn()
            keep = True
            return answer
        except (asyncio.CancelledError, LimitReached):
            # A stopping conductor just closes the pane: an interrupt would count as the user's refusal.
            if session and session.is_in_turn and not context.around.stopping:
                session.end_turn(interrupt=True)
                keep = True
            raise
        except HarnessError:
            await context.checkpoint()  # a pane that is stopped together with us has not failed
            raise
        except OSError as error:
            raise HarnessError(f"cannot run Claude Code: {error}") from None
        finally:
            if keep:
                self._rest(session_id)
            else:
                self._close(session_id)

    def end_session(self, session_id: str) -> None:
        folder = Folders(self._config, session_id).root
        self._close(session_id, then=partial(shutil.rmtree, folder, ignore_errors=True))

    def is_live(self, session_id: str) -> bool:
        return session_id in self._sessions and not self._sessions[session_id].pane.dead

    def screen(self, session_id: str) -> str:
        if session_id not in self._sessions:
            raise HarnessError("this conversation has no open pane", "Its next message opens one")
        return self._sessions[session_id].screen_text()

    async def watch_screen(self, session_id: str) -> AsyncGenerator[str, None]:
        shown = None
        async with aclosing(self._drawn.follow()) as changes:
            async for _ in changes:
                if not self._is_wanted(session_id):
                    raise HarnessError("there is no such conversation, or it has ended")
                if (text := self.screen(session_id) if session_id in self._sessions else "") != shown:
                    yield (shown := text)
                await asyncio.sleep(_FRAME_SECONDS)

    async def close(self) -> None:
        for session_id in list(self._sessions):
            self._close(session_id)
        await asyncio.gather(*self._closing)

    def _launch(self, context: TurnContext) -> Launch:
        directory = context.directory.resolve()
        # Opening a pane answers Claude's trust dialog, which only the config may do.
        trusted = (*self._config.turn.dirs, self._config.state_dir)
        if not any(directory.is_relative_to(path.resolve()) for path in trusted):
            raise HarnessError(f"{directory} is not a configured directory", "Add it to [turn] dirs")
        instructions = ""
        for name in ("AGENTS.md", "CLAUDE.md"):
            with suppress(HarnessError, OSError):
                text = files.load(Bounds(self._config, directory), name)[:MAX_INSTRUCTION_BYTES]
                instructions += (
                    f"The directory's {name} says:\n\n{redact(text.decode('utf-8-sig', 'replace'))}\n\n"
                )
        return Launch(directory, context.turn.model, instructions)

    async def _session(self, session_id: str, launch: Launch) -> Session:
        if self.is_live(session_id) and self._sessions[session_id].launch == launch:
            return self._sessions[session_id]
        self._close(session_id)
        await asyncio.shield(asyncio.gather(*self._closing))
        session = self._sessions[session_id] = Session(self._config, session_id, launch, self._drawn.notify)
        await session.open()
        log.info("pane opened", session=session_id)
        return session

    def _rest(self, session_id: str) -> None:
        settings = self._config.claude
        if session_id in self._sessions:
            loop = asyncio.get_running_loop()
            self._idle[session_id] = loop.call_later(settings.idle_seconds, self._close, session_id)
        if len(self._idle) > settings.max_idle_panes:
            self._close(next(iter(self._idle)))

    def _close(self, session_id: str, then: Callable[[], None] = lambda: None) -> None:
        if timer := self._idle.pop(session_id, None):
            timer.cancel()
        session = self._sessions.pop(session_id, None)

        async def close() -> None:
            if session:
                await session.close()
            then()
            self._drawn.notify()

        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def _unless_it_dies(session: Session, work: Coroutine[Any, Any, str]) -> str:
    """The work may be waiting for a person or a command, and would not notice."""
    turn, death = asyncio.create_task(work), asyncio.create_task(session.death())
    try:
        await asyncio.wait([turn, death], return_when=asyncio.FIRST_COMPLETED)
        if not turn.done():
            raise death.result()
        return turn.result()
    finally:
        turn.cancel()
        death.cancel()
        await asyncio.gather(turn, death, return_exceptions=True)
