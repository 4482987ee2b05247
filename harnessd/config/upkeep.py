"""[backup] and [alerts]."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Section


class Backup(Section, frozen=True, kw_only=True):
    dir: Annotated[
        Path | None, Meta(description="Where the daily backups go. Default: backups, in the state directory.")
    ] = None
    keep: Annotated[int, Meta(ge=0, le=1000, description="How many of them stay; 0 makes none.")] = 7


class Alerts(Section, frozen=True, kw_only=True):
    webhook: Annotated[
        SecretRef | None, Meta(description="A secret that holds a URL, to which each alert is posted.")
    ] = None
    after_seconds: Annotated[
        float, Meta(ge=0.05, le=86400, description="How long a problem, or its end, must last to be told.")
    ] = 30
    least_free_megabytes: Annotated[
        int, Meta(ge=0, description="Less room than this for the state is a problem.")
    ] = 500
