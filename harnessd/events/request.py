"""Reads a request within bounds of memory and disk, whoever sends it."""

import io
import tempfile
from typing import IO, Any

from waitress.parser import HTTPRequestParser, ParsingError

MOST_HEAD_BYTES = 16 * 1024
IN_MEMORY_BYTES = 24 * 1024
_HEADER_BYTES = b"\t\r\n" + bytes(range(0x20, 0x7F)) + bytes(range(0x80, 0x100))


class Body:
    """Keeps up to `limit` bytes, and only counts the rest.

    An oversized body is read to its end, because a sender that is cut off sees a reset instead of the 413.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._length = 0
        self._file: IO[bytes] = io.BytesIO()

    def __len__(self) -> int:
        return self._length

    def append(self, data: bytes) -> None:
        self._length += len(data)
        if self._length > self._limit:
            return self._discard()
        try:
            self._file.write(data)
        except OSError:
            self._discard()  # the application finds the body short, and answers 503
        return None

    def set_aside(self) -> None:
        """Call before turning to another sender, so that only one large body is ever in memory."""
        if IN_MEMORY_BYTES < self._length <= self._limit and isinstance(self._file, io.BytesIO):
            so_far = self._file.getvalue()
            try:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed with the request
                self._file.write(so_far)
            except OSError:
                self._discard()

    def getfile(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        self._file.close()

    def _discard(self) -> None:
        self.close()
        self._limit, self._file = 0, io.BytesIO()


class Parser(HTTPRequestParser):  # type: ignore[misc]
    def __init__(self, adjustments: Any) -> None:
        super().__init__(adjustments)
        self._limit: int = adjustments.inbuf_overflow

    def parse_header(self, header_plus: bytes) -> None:
        # On a control character, waitress's pattern for a header backtracks in quadratic time.
        if header_plus.translate(None, _HEADER_BYTES):
            raise ParsingError("Invalid header")
        try:
            super().parse_header(header_plus)
        except ValueError:
            raise ParsingError("Invalid request") from None
        if self.body_rcv is not None:
            self.body_rcv.buf = Body(self._limit if self.content_length <= self._limit else 0)

    def missing_bytes(self) -> int:
        """How much is yet to come of a body that has announced its length, and is within the cap."""
        is_wanted = self.body_rcv is not None and 0 < self.content_length <= self._limit
        return self.body_rcv.remain if is_wanted else 0

    def is_large(self) -> bool:
        return bool(self.body_bytes_received > IN_MEMORY_BYTES)

    def set_aside(self) -> None:
        if self.body_rcv is not None:
            self.body_rcv.buf.set_aside()
