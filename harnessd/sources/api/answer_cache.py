"""The latest answers that came with an ETag. GitHub does not count a request that it answers with 304."""

from collections.abc import Hashable

import httpx2

_MOST_BYTES = 4 * 1024 * 1024
_OVERHEAD_BYTES = 4096  # of a response's objects and headers


class AnswerCache:
    def __init__(self) -> None:
        self._answers: dict[Hashable, httpx2.Response] = {}  # the least recently used first
        self._bytes = 0

    def get(self, key: Hashable) -> httpx2.Response | None:
        if answer := self._answers.pop(key, None):
            self._answers[key] = answer
        return answer

    def put(self, key: Hashable, answer: httpx2.Response) -> None:
        self._remove(key)
        if "ETag" in answer.headers:
            self._answers[key] = answer
            self._bytes += len(answer.content) + _OVERHEAD_BYTES
        while self._bytes > _MOST_BYTES:
            self._remove(next(iter(self._answers)))

    def _remove(self, key: Hashable) -> None:
        if answer := self._answers.pop(key, None):
            self._bytes -= len(answer.content) + _OVERHEAD_BYTES
