"""A session's files, as the conductor and as the pane see them."""

import os
import shutil
from pathlib import Path

from harnessd.config import Config

PANE_HOME = "/run/claude"
PANE_LOGIN = f"{PANE_HOME}/login"
PANE_BOX = "/run/pane"


def claude_dir(config: Config) -> Path:
    return config.state_dir / "claude"


def login_dir(config: Config) -> Path:
    return claude_dir(config) / "login"


def sessions_dir(config: Config) -> Path:
    return claude_dir(config) / "sessions"


def write_private(path: Path, text: str, mode: int = 0o600) -> Path:
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
        file.write(text.encode(errors="surrogateescape"))
    return draft.replace(path)


class Folders:
    def __init__(self, config: Config, session_id: str) -> None:
        self._session_id = session_id
        self.login = login_dir(config)
        self.root = sessions_dir(config) / session_id
        self.box = self.root / "box"  # the hook, its settings and its socket; read-only in the pane
        self.copies = self.root / "copies"  # the pane sees this in place of the working directory
        self.tmp = self.root / "tmp"  # and this in place of the turn's /tmp
        self.projects = self.root / "projects"  # Claude's transcript
        self.bookmark = self.root / "bookmark"  # where in the transcript the latest turn begins
        self.typed = self.root / "typed"  # Claude's history of prompts
        self.prune_request = self.root / "prune"  # turns begun before this time are yet to be removed
        self._tree = (config.state_dir, claude_dir(config), self.login, sessions_dir(config), self.root)

    def create(self) -> None:
        for folder in (*self._tree, self.box, self.copies, self.tmp, self.projects):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def clear(self) -> None:
        """Drop what only an open pane needs."""
        for folder in (self.box, self.copies, self.tmp):
            shutil.rmtree(folder, ignore_errors=True)

    def transcript(self) -> Path | None:
        return next(self.projects.glob(f"*/{self._session_id}.jsonl"), None)

    def has_history(self) -> bool:
        """Claude can neither resume a transcript without a message, nor start anew while it exists."""
        if not (path := self.transcript()):
            return False
        with path.open("rb") as file:
            if any(b'"type":"user"' in line for line in file):
                return True
        path.unlink()
        self.bookmark.unlink(missing_ok=True)
        return False
