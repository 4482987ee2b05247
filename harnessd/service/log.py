"""Log lines: structured journal fields under systemd, plain lines elsewhere.

`log.info("stored", event=7)` can be selected with `journalctl HARNESSD_EVENT=7`.
"""

import logging
import os
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from logging_journald import JournaldTransport, check_journal_stream

from harnessd.config.secrets import redact
from harnessd.text import one_line, printable

_ERROR, _WARNING, _INFO = 3, 4, 6
_LABELS = {_ERROR: "error: ", _WARNING: "warning: ", _INFO: ""}
_LONGEST_FIELD = 500

Record = tuple[str, Mapping[str, object]]  # a message and its fields

_identifier = "harnessd"
_journal: JournaldTransport | None = None
_least_priority = _INFO


def configure(identifier: str, *, quiet: bool = False) -> None:
    """Call once, from an entry point. `quiet` keeps only warnings and errors off the journal."""
    global _identifier, _journal, _least_priority
    _identifier = identifier
    _journal = JournaldTransport(connected=False) if check_journal_stream() else None
    _least_priority = _WARNING if quiet and not _journal else _INFO
    # Below WARNING, HTTP libraries log URLs, and Telegram's hold the token.
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()], force=True)


def error_prefix() -> str:
    """The prefix that makes the journal treat a line of standard error as an error; else empty."""
    return f"<{_ERROR}>" if check_journal_stream() else ""


def info(message: str, **fields: object) -> None:
    _emit(_INFO, message, fields)


def info_all(records: Sequence[Record]) -> None:
    """As `info` for each, but in one write."""
    _emit_all(_INFO, records)


def warning(message: str, **fields: object) -> None:
    _emit(_WARNING, message, fields)


def error(message: str, **fields: object) -> None:
    _emit(_ERROR, message, fields)


def exception(message: str, **fields: object) -> None:
    """An error, with the traceback of the exception being handled."""
    _emit(_ERROR, message, fields, traceback.format_exc())


def _emit(priority: int, message: str, fields: Mapping[str, object], trace: str = "") -> None:
    _emit_all(priority, [(message, fields)], trace)


def _emit_all(priority: int, records: Sequence[Record], trace: str = "") -> None:
    if priority > _least_priority or not records:
        return
    if trace:
        trace = "\n  " + printable(redact(trace)).rstrip().replace("\n", "\n  ")
    cleaned = [_cleaned(*record) for record in records]
    # A full disk or a closed pipe must not fail the work that is being logged.
    if _journal:
        about = (("PRIORITY", priority), ("SYSLOG_IDENTIFIER", _identifier))
        for line, shown in cleaned:
            extra = ((f"HARNESSD_{name}", value) for name, value in shown.items())
            with suppress(OSError):
                _journal.send((("MESSAGE", line + trace), *about, *extra))
        return
    start = f"{_stamp(int(time.time()))} {_identifier}: {_LABELS[priority]}"
    with suppress(OSError):
        os.write(sys.stderr.fileno(), "".join([f"{start}{line}{trace}\n" for line, _ in cleaned]).encode())


def _cleaned(message: str, fields: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The whole line, and its fields."""
    shown = {name: str(value) for name, value in fields.items() if value is not None}
    # Most lines need no cleaning, and one look at the whole finds that out.
    whole = "".join([message, *shown.values()])
    if len(whole) > _LONGEST_FIELD or not whole.isprintable() or redact(whole) != whole:
        # Redacted before it is cut, or half a secret would get through.
        shown = {name: one_line(redact(value), _LONGEST_FIELD) for name, value in shown.items()}
        message = one_line(redact(message))
    pairs = [f"{name}={value!r}" if " " in value else f"{name}={value}" for name, value in shown.items()]
    return " ".join([message, *pairs]), shown


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        trace = "".join(traceback.format_exception(*record.exc_info)) if record.exc_info else ""
        priority = _ERROR if record.levelno >= logging.ERROR else _WARNING
        _emit(priority, record.getMessage(), {"library": record.name}, trace)
