"""Chooses replies, records requests and paces streams, for all of the server's threads."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from harnessd.testing.model.answer import Answer, Hold, fill_in
from harnessd.testing.model.provider import PromptCache, enforce
from harnessd.testing.model.request import Refusal, Request
from harnessd.testing.model.script import Call, Reply, Script
from harnessd.text import one_line

_CHECK_TOOL = "harnessd_check"


class Director:
    def __init__(self, script: Script, keep: int | None) -> None:
        self.requests: list[Request] = []
        self.held: Counter[str] = Counter()  # streams that have reached each hold
        self._keep = keep
        self._cache = PromptCache()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._released: set[str] = set()
        self.start(script)

    def start(self, script: Script) -> None:
        with self._changed:
            self.script = script
            self._uses: Counter[tuple[int, int]] = Counter()
            self._released, self.held = set(), Counter()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def answer(self, request: Request) -> Answer:
        with self._changed:
            self.requests.append(request)
            if self._keep:
                del self.requests[: -self._keep]
            self._changed.notify_all()
            request.provider = self.script.enforce
            try:
                enforce(request)
                self._cache.read(request, self.script.context_tokens)
            except Refusal as refusal:
                request.refusal = str(refusal)
                raise
            reply, groups = (
                (self._check_reply(request), {}) if request.tools == [_CHECK_TOOL] else self._choose(request)
            )
        return fill_in(reply, request, groups)

    def _check_reply(self, request: Request) -> Reply:
        """`harnessd check` wants a tool call. Any script that would have answered it with text makes one."""
        if request.results:
            return Reply("{{result}}")
        reply, _ = self._choose(request)
        is_text = reply.text and not (reply.calls or reply.bash or reply.error)
        return replace(reply, text="", calls=[Call(_CHECK_TOOL)]) if is_text else reply

    def _choose(self, request: Request) -> tuple[Reply, dict[str, str]]:
        for number, rule in enumerate(self.script.rules):
            found = re.search(rule.regex, request.prompt)
            fits = found and rule.match.casefold() in request.prompt.casefold()
            if found and fits and (reply := self._take(number, rule.replies, request.step, times=None)):
                return reply, {str(index): text for index, text in enumerate(found.groups(""), 1)}
        if not self.script.replies:
            raise Refusal(f'No rule of the script answers "{one_line(request.prompt, 200)}"')
        return self._take(-1, self.script.replies, 0, times=1) or _as_reply(self.script.replies[-1]), {}

    def _take(self, owner: int, replies: Sequence[Reply | str], step: int, times: int | None) -> Reply | None:
        """The reply for this step, among those that are not used up."""
        left = [
            (index, reply)
            for index, reply in enumerate(map(_as_reply, replies))
            if self._uses[owner, index] != (reply.times or times)
        ]
        if not left:
            return None
        index, reply = left[min(step, len(left) - 1)]
        self._uses[owner, index] += 1
        return reply

    def words(self, answer: Answer) -> Iterator[str]:
        """The answer's text, at the pace that the script asks for."""
        pause = 0.0
        for piece in answer.pieces:
            if isinstance(piece, Hold):
                self._hold(piece.name)
            else:
                self.pause(pause)
                pause = answer.reply.chunk_delay
                yield piece

    def pause(self, seconds: float) -> None:
        if self._closed.is_set() or (seconds and self._closed.wait(seconds)):
            raise ConnectionAbortedError

    def _hold(self, name: str) -> None:
        with self._changed:
            self.held[name] += 1
            self._changed.notify_all()
            # A release counts even if the script is replaced before this thread wakes.
            earlier = self._released
            self._changed.wait_for(lambda: name in earlier | self._released or self._closed.is_set())
        self.pause(0)

    def release(self, name: str) -> None:
        with self._changed:
            self._released.add(name)
            self._changed.notify_all()

    def wait(self, condition: Callable[[], bool], timeout: float, what: str) -> None:
        with self._changed:
            if not self._changed.wait_for(condition, timeout):
                seen = [(one_line(request.prompt, 60), request.step) for request in self.requests[-10:]]
                raise TimeoutError(f"No {what} within {timeout:g} s. The last prompts and steps: {seen}")


def _as_reply(reply: Reply | str) -> Reply:
    return Reply(reply) if isinstance(reply, str) else reply
