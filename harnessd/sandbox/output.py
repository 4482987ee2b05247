"""Keeps the start and the end of a stream of any length."""

import asyncio
import os

_READ_BYTES = 1 << 20
_FLOOD_PAUSE_SECONDS = 0.005


class Output:
    def __init__(self, limit_bytes: int) -> None:
        self._half = limit_bytes // 2
        self._head = b""
        self._tail = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[max(room, len(data) - self._half) :])[-self._half :]

    def text(self) -> str:
        left_out = self.size - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out} bytes left out ...]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).replace(b"\0", b"\xff").decode(errors="replace")

    async def collect(self, pipe: int) -> None:
        """Read a pipe to its end."""
        while data := await read_pipe(pipe, _READ_BYTES):
            self.add(data)
            if self.size > _READ_BYTES:
                # The pipe fills meanwhile, so `yes` is slowed down rather than the harness.
                await asyncio.sleep(_FLOOD_PAUSE_SECONDS)


async def read_pipe(pipe: int, size: int) -> bytes:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(pipe, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(pipe)
    return os.read(pipe, size)
