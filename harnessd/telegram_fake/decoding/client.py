"""Decodes uploads in a process of its own, started on first use.

The libraries would add 40 MB to the fake, and a damaged file that crashes one takes only that process down.
"""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import msgspec

from harnessd.service import log
from harnessd.telegram_fake.decoding.facts import Facts, container_of
from harnessd.telegram_fake.wire.multipart import Upload, windows


class _Decoder:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def decode(self, data: memoryview) -> Facts:
        with self._lock:
            if self._process and self._process.poll() is None:
                if facts := _exchange(self._process, data):
                    return facts
                # One that was killed, as for lack of memory, may have been dying before this file came.
                if self._process.wait() != -signal.SIGKILL:
                    return _undecoded(self._process)
            command = [sys.executable, "-P", "-m", "harnessd.telegram_fake.decoding.worker"]
            # It ends with its input. Its own session keeps a terminal's Ctrl-C away from it.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            return _exchange(self._process, data) or _undecoded(self._process)


def _exchange(process: "subprocess.Popen[bytes]", data: memoryview) -> Facts | None:
    """None if the decoder has ended."""
    source, target = process.stdout, process.stdin
    assert source and target
    with suppress(OSError, msgspec.DecodeError):
        target.write(len(data).to_bytes(4))
        target.writelines(data[window] for window in windows(data))
        target.flush()
        return msgspec.msgpack.decode(source.read(int.from_bytes(source.read(4))), type=Facts)
    return None


def _undecoded(process: "subprocess.Popen[bytes]") -> Facts:
    log.warning(f"an upload is kept undecoded: the decoder ended with status {process.wait()}")
    return Facts()


_DECODER = _Decoder()


async def decode(upload: Upload) -> None:
    """Fill in the upload's facts. This comes before a handler runs, since a handler never waits."""
    if container_of(upload.data):
        upload.facts = await asyncio.to_thread(_DECODER.decode, upload.data)
