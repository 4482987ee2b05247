"""What `prune` does to Claude Code's transcripts of the conversations that stay."""

from harnessd.config import Config
from harnessd.runtimes.claude import pruning
from harnessd.runtimes.claude.folders import Folders, sessions_dir
from harnessd.store import Database, prune


def shorten(config: Config, database: Database, before: float) -> None:
    for path in sessions_dir(config).glob("[!.]*"):
        with database.read() as connection:
            since = prune.kept_since(connection, path.name, before)
        if pruning.has_turns_before(folders := Folders(config, path.name), since):
            pruning.request(folders, since)
