"""[backup] and [alerts]."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harnessd.config.values import Section


class Backup(Section, frozen=True, kw_only=True):
    dir: Annotated[
        Path | None, Meta(description="Where the daily backups go. Default: backups, in the state directory.")
    ] = None
    keep: Annotated[int, Meta(ge=0, le=1000, description="How many of them stay; 0 makes none.")] = 7
