"""Chooses a turn's directory. Turns share one only where the config says that their readers may."""

import secrets
from pathlib import Path

from harnessd.agent.workspace import Workspace
from harnessd.config import Config
from harnessd.errors import ConfigError
from harnessd.store.conversations import Conversation


def chosen_directory(config: Config, chosen: str = "") -> Path | None:
    """A conversation's choice among the configured directories, else the first of `[turn] dirs`."""
    return Path(chosen) if Path(chosen) in config.dirs else next(iter(config.turn.dirs), None)


def settings_for(config: Config, chosen: str = "") -> Config:
    """The config as it holds in a conversation's directory."""
    return config.within(config.project_in(chosen_directory(config, chosen)))


def own_folder(config: Config, conversation: Conversation) -> Path:
    return config.work_dir / conversation.folder


def workspace_of(config: Config, conversation: Conversation) -> Workspace:
    return workspace_in(config, conversation, chosen_directory(config, conversation.directory))


def workspace_in(
    config: Config, conversation: Conversation, directory: Path | None, project: str = ""
) -> Workspace:
    """In that configured directory, or else in the conversation's own folder, which holds its uploads either way."""
    if directory and not directory.is_dir():
        raise ConfigError(f"the configured {directory} is not a directory", "Create it, or correct the path")
    own = own_folder(config, conversation)
    for folder in (config.work_dir, own):
        folder.mkdir(mode=0o700, exist_ok=True)
    uploads = own / "uploads"
    if directory:
        _make_real_folder(uploads)
    return Workspace.of(config, directory or own, project or config.project_in(directory), uploads=uploads)


def _make_real_folder(path: Path) -> None:
    """The sandbox will show it, so it must not be a link that the agent left while it worked in its own folder."""
    if path.is_symlink() or (path.exists() and not path.is_dir()):
        path.rename(path.with_name(f"{path.name}-{secrets.token_hex(4)}"))
    path.mkdir(mode=0o700, exist_ok=True)
