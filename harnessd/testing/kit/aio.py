"""Awaitable forms of the calls that wait. Each runs in a thread, which leaves the loop to the bot."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from harnessd.testing.kit.values import ExpectationFailed

if TYPE_CHECKING:
    from harnessd.testing.kit.telegram import FakeTelegram
    from harnessd.testing.kit.user import User

P = ParamSpec("P")
T = TypeVar("T")


def _threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def run(*arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return await asyncio.to_thread(function, *arguments, **options)
        except ExpectationFailed as failure:
            # The thread pool's frames would bury the test's own line.
            raise failure.with_traceback(None) from None

    return run


class AsyncUser:
    def __init__(self, user: User) -> None:
        self.send = _threaded(user.send)
        self.tap = _threaded(user.tap)
        self.press = _threaded(user.press)
        self.open_app = _threaded(user.open_app)
        self.pay = _threaded(user.pay)
        self.inline_query = _threaded(user.inline_query)
        self.expect = _threaded(user.expect)
        self.expect_answer = _threaded(user.expect_answer)
        self.expect_shown = _threaded(user.expect_shown)
        self.expect_silence = _threaded(user.expect_silence)
        self.wait_until = _threaded(user.wait_until)


class AsyncTelegram(AsyncUser):
    def __init__(self, telegram: FakeTelegram) -> None:
        super().__init__(telegram)
        self.expect_call = _threaded(telegram.expect_call)
        self.run_bot = _threaded(telegram.run_bot)
        self.wait_for_bot = _threaded(telegram.wait_for_bot)
