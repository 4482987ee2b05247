"""Commands."""

from harnessd.ctl.commands import Commands


def register(commands: Commands) -> None:
    pass
