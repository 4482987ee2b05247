"""Puts the files that a person sent where the agent can read them."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from harnessd.agent.messages import Attachment
from harnessd.agent.workspace import Workspace
from harnessd.errors import HarnessError


def place(workspace: Workspace, turn_id: int, files: Sequence[Attachment]) -> list[str]:
    """Write them, and give their paths. The agent may have left links there: none is followed."""
    if not files:
        return []
    names = [f"{turn_id}-{number}-{_safe(file.name)}" for number, file in enumerate(files, 1)]
    try:
        with suppress(FileExistsError):
            workspace.uploads.mkdir()
        folder = os.open(workspace.uploads, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name, file in zip(names, files, strict=True):
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                with open(
                    os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb"
                ) as out:
                    out.write(file.data)
        finally:
            os.close(folder)
    except OSError as error:
        raise HarnessError(f"cannot put the file in {workspace.uploads}: {error.strerror}") from None
    shown = workspace.uploads.name if workspace.uploads.parent == workspace.directory else workspace.uploads
    return [f"{shown}/{name}" for name in names]


def _safe(name: str) -> str:
    # 50 characters fit a file name even at four bytes each.
    return re.sub(r"[^\w.-]+", "_", name)[-50:] or "file"
