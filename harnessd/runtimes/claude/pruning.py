"""Takes pruned turns out of the transcript of a conversation that goes on.

An open pane holds those turns in memory, and appends to the file. So `prune` leaves a request beside the
transcript, which is carried out by whoever next finds no pane open.
"""

import asyncio
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from harnessd.runtimes.claude.folders import Folders, write_private
from harnessd.runtimes.claude.transcript import rewind_bookmark
from harnessd.sandbox.scratch import lock

_RETRY_SECONDS = 0.05


def has_turns_before(folders: Folders, moment: float) -> bool:
    path = folders.transcript()
    return bool(path and next((_time(record) < moment for record in _messages(path)), False))


def request(folders: Folders, before: float) -> None:
    write_private(folders.prune_request, str(before))
    carry_out(folders)


def carry_out(folders: Folders) -> None:
    """Does nothing if there is no request, or while a pane is open."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, lock(folders.root, fcntl.LOCK_EX | fcntl.LOCK_NB))
            before = float(folders.prune_request.read_text() or 0)
        except (BlockingIOError, FileNotFoundError):
            return
        if path := folders.transcript():
            rewind_bookmark(folders)
            _rewrite(path, before)
        for saved in folders.projects.glob("*/*/tool-results/*"):
            if saved.is_file() and saved.stat().st_mtime < before:
                saved.unlink()
        folders.typed.unlink(missing_ok=True)
        folders.prune_request.unlink()


async def hold_off(folders: Folders) -> int:
    """For a pane that is about to open. The transcript is left alone until this descriptor is closed."""
    while True:
        if folders.prune_request.exists():
            await asyncio.to_thread(carry_out, folders)
        try:
            return lock(folders.root, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(_RETRY_SECONDS)


def _rewrite(path: Path, before: float) -> None:
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "w") as file:
        kept = set()
        for record in _from_first_prompt_since(path, before):
            if record.get("parentUuid") not in kept:
                record["parentUuid"] = None
            kept.add(record["uuid"])
            print(json.dumps(record, separators=(",", ":")), file=file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _from_first_prompt_since(path: Path, moment: float) -> Iterator[dict[str, Any]]:
    earlier = {None}
    records = _messages(path)
    for record in records:
        if _time(record) < moment:
            earlier.add(record.get("promptId"))
        elif record.get("promptId") not in earlier:
            yield record
            yield from records


def _messages(path: Path) -> Iterator[dict[str, Any]]:
    """The chain that Claude resumes from. Its other records, such as its log of requests, quote any turn."""
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(record, dict) and "uuid" in record:
                yield record


def _time(record: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(record["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return 0
