"""Runs commands in a directory's sandbox as an ordinary user, and prints their results."""

import asyncio
import os
import sys
from pathlib import Path

from harnessd.config import load_config
from harnessd.tools.actions import Bash
from harnessd.tools.toolbox import Toolbox


async def main(directory, *commands):
    toolbox = Toolbox(load_config(), Path(directory))
    if os.geteuid() == 0:
        owner = os.stat(directory)
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
    for command in commands:
        print((await toolbox.run(Bash(command), "auto")).text, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
